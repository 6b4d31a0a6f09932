use std::{
    fmt,
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use pin_project::pin_project;

use super::{
    Attachment, BoxError, Choices, CredentialKind, Error, ErrorClass, ModelRef, Opaque, ToolCall,
    ToolResult,
};

/// An answer, as a stream of [`Event`]s. An `Err` item ends it, and dropping it cancels it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
/// use tower_reply::{Reply, message::Event};
///
/// let reply = Reply::from_events([Event::text("Hel"), Event::text("lo")]);
/// assert_eq!(reply.into_text().await?, "Hello");
/// # Ok(()) }
/// ```
#[must_use = "a reply does nothing unless it is polled"]
pub struct Reply {
    events: Option<stream::BoxStream<'static, Result<Event, Error>>>,
    restarts: Option<Restarts>,
}

/// Tells a [restartable](Reply::restartable) reply whether its reader handles [`Event::Restart`].
#[derive(Clone, Debug)]
pub struct Restarts(Arc<Acceptance>);

#[derive(Debug, Default)]
struct Acceptance {
    by_reader: AtomicBool,
    /// That of the reply which this one is passed on in.
    outer: OnceLock<Restarts>,
}

impl Restarts {
    /// Whether the reader would now forget the current part of the reply. What it was given before
    /// it called [`Reply::accept_restarts`] cannot be taken back.
    pub fn are_accepted(&self) -> bool {
        self.0.by_reader.load(Relaxed) || self.0.outer.get().is_some_and(Self::are_accepted)
    }

    /// Lets `inner` start over whenever this reply may, for a layer that passes on the events of
    /// several replies. It must pass on [`Event::Restart`] too, and put an [`Event::EndOfPart`]
    /// between two replies.
    pub fn extend_to(&self, inner: &mut Reply) {
        if let Some(restarts) = inner.restarts.as_ref() {
            restarts.0.outer.get_or_init(|| self.clone());
        }
    }
}

/// One step of a [`Reply`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// Who is answering. It comes before their content.
    Model(Box<Answerer>),
    /// More of the answer, in Markdown.
    Text(String),
    /// More of the model's reasoning, which a chat sees only on request.
    Reasoning(String),
    /// A complete request to run a tool.
    ToolCall(ToolCall),
    /// What a tool gave, which a chat sees only on request.
    ToolResult(ToolResult),
    /// Data to send back with the results of this reply's tool calls.
    Opaque(Opaque),
    /// A file to post.
    Attachment(Attachment),
    /// A word from the bot itself, in Markdown: shown apart from the answer, and kept out of the
    /// history.
    Note(String),
    /// A message with buttons. Like a note, it is shown apart from the answer, and kept out of the
    /// history.
    Buttons(Box<Choices>),
    /// What one model call used. A reply made of several calls has one for each.
    Usage(Usage),
    /// Why the model stopped writing.
    Finish(FinishReason),
    /// Ends a part of the reply, such as the words before a slow tool. Chunk sends what it holds,
    /// unless it sends replies whole. What follows is a new message.
    EndOfPart,
    /// Forget everything since the last [`EndOfPart`](Self::EndOfPart), usage aside: the answer
    /// starts over from there. Only a reader that has called [`Reply::accept_restarts`] gets it.
    Restart,
}

impl Event {
    /// More of the answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }
}

impl Reply {
    /// A reply that streams.
    pub fn new<S, E>(events: S) -> Self
    where
        S: Stream<Item = Result<Event, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self {
            events: Some(WithOurError(events).boxed()),
            restarts: None,
        }
    }

    /// A reply that streams, and may start over if its reader allows that.
    pub fn restartable<S, E>(events: impl FnOnce(Restarts) -> S) -> Self
    where
        S: Stream<Item = Result<Event, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let restarts = Restarts(Arc::default());
        Self {
            restarts: Some(restarts.clone()),
            ..Self::new(events(restarts))
        }
    }

    /// Says that the reader forgets what it has read when it gets [`Event::Restart`]. For any other
    /// reader, an answer that breaks off ends in an error.
    pub fn accept_restarts(&mut self) {
        self.set_restarts(true);
    }

    /// Says that the reader is about to show some of the current part, and so can no longer forget
    /// it. It may [accept](Self::accept_restarts) again after an [`Event::EndOfPart`].
    pub fn refuse_restarts(&mut self) {
        self.set_restarts(false);
    }

    fn set_restarts(&mut self, accepted: bool) {
        if let Some(restarts) = &self.restarts {
            restarts.0.by_reader.store(accepted, Relaxed);
        }
    }

    /// Passes the events through a stream of your own, for a layer between a model and its reader.
    ///
    /// Unlike `Reply::new(adapt(reply))`, the result can still start over if its reader allows
    /// that. So `adapt` must pass on [`Event::Restart`], and drop what it holds back when it does.
    /// To change the text, [`map_text`](Self::map_text) is simpler.
    ///
    /// ```
    /// use futures::TryStreamExt;
    /// use tower_reply::{Reply, message::Event};
    ///
    /// fn shouting(reply: Reply) -> Reply {
    ///     reply.wrap(|events| {
    ///         events.map_ok(|event| match event {
    ///             Event::Text(text) => Event::Text(text.to_uppercase()),
    ///             other => other,
    ///         })
    ///     })
    /// }
    /// ```
    pub fn wrap<S, E>(self, adapt: impl FnOnce(Self) -> S) -> Self
    where
        S: Stream<Item = Result<Event, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self {
            restarts: self.restarts.clone(),
            ..Self::new(adapt(self))
        }
    }

    /// The same reply, with a note before it, unless that is empty.
    pub fn after_note(self, note: impl Into<String>) -> Self {
        match note.into() {
            note if note.is_empty() => self,
            note => self.wrap(|events| stream::iter([Ok(Event::Note(note))]).chain(events)),
        }
    }

    /// A reply whose events are all known.
    pub fn from_events<I>(events: I) -> Self
    where
        I: IntoIterator<Item = Event, IntoIter: Send + 'static>,
    {
        Self {
            events: Some(stream::iter(events).map(Ok).boxed()),
            restarts: None,
        }
    }

    /// A reply of one Markdown text.
    pub fn text(markdown: impl Into<String>) -> Self {
        Self::from_events([Event::text(markdown)])
    }

    /// A reply that says nothing.
    pub fn empty() -> Self {
        Self {
            events: None,
            restarts: None,
        }
    }

    /// Reads the reply to its end and returns its text, with a blank line between two parts.
    pub async fn into_text(mut self) -> Result<String, Error> {
        self.accept_restarts();
        let (mut text, mut part_start) = (String::new(), 0);
        while let Some(event) = self.try_next().await? {
            match event {
                Event::Text(delta) if !delta.is_empty() => {
                    if part_start > 0 && text.len() == part_start {
                        text.push_str("\n\n");
                    }
                    text.push_str(&delta);
                }
                Event::EndOfPart => part_start = text.len(),
                Event::Restart => text.truncate(part_start),
                _ => {}
            }
        }
        Ok(text)
    }
}

impl Stream for Reply {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(events) = &mut self.events else {
            return Poll::Ready(None);
        };
        let next = events.poll_next_unpin(cx);
        if matches!(next, Poll::Ready(None | Some(Err(_)))) {
            // Frees the model's connection while the last pieces are still being sent.
            self.events = None;
        }
        next
    }
}

/// `map_err`, without its three nested streams, which each delta would pass in every layer.
#[pin_project]
struct WithOurError<S>(#[pin] S);

impl<S, E> Stream for WithOurError<S>
where
    S: Stream<Item = Result<Event, E>>,
    E: Into<BoxError> + 'static,
{
    type Item = Result<Event, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.project().0.poll_next(cx).map_err(Error::new)
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("ended", &self.events.is_none())
            .finish()
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// It was done.
    Stop,
    /// It reached its token limit or the end of its context.
    Length,
    /// It waits for the results of its tool calls.
    ToolCalls,
    /// It refused, or the provider's filter cut it off.
    Filtered,
    /// A reason that this crate does not know.
    Other,
}

impl FinishReason {
    /// Whether the model said all that it meant to. After any other reason, the chat is told that
    /// the reply is incomplete.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Stop | Self::ToolCalls)
    }
}

/// What one model call used, counted alike for every provider.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens in the whole prompt, cached ones included.
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
    /// How many of the input tokens were read from the provider's cache.
    pub cached_tokens: u64,
    /// How many of the input tokens were written to the provider's cache.
    pub cache_write_tokens: u64,
    /// How many of the output tokens were reasoning.
    pub reasoning_tokens: u64,
    /// The price in dollars, where the model's prices are configured.
    pub cost: Option<f64>,
    /// The call was dropped before the server had counted, so the figures come from the length of
    /// the text.
    pub is_estimate: bool,
}

impl Usage {
    /// A call that read and wrote this many tokens.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..Self::default()
        }
    }
}

/// The model that is answering, and how the turn came to it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answerer {
    /// The model.
    pub model: ModelRef,
    /// Its context size in tokens, if it is configured or known.
    pub context_size: Option<u64>,
    /// The id and kind of the profile in use.
    pub profile: Option<(Arc<str>, CredentialKind)>,
    /// The model that was wanted, if this one is a fallback.
    pub fallback_from: Option<ModelRef>,
    /// The attempts that failed first.
    pub failed: Vec<Attempt>,
}

impl Answerer {
    /// The model answers, at the first attempt.
    pub fn new(model: ModelRef) -> Self {
        Self {
            model,
            context_size: None,
            profile: None,
            fallback_from: None,
            failed: Vec::new(),
        }
    }
}

/// A model call that failed. It has none of the provider's words, so a chat may see it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// The model.
    pub model: ModelRef,
    /// The id of the profile.
    pub profile: Arc<str>,
    /// How it failed.
    pub class: ErrorClass,
}

impl Attempt {
    /// A call of `model` with `profile` that failed.
    pub fn new(model: ModelRef, profile: impl Into<Arc<str>>, class: ErrorClass) -> Self {
        Self {
            model,
            profile: profile.into(),
            class,
        }
    }
}
