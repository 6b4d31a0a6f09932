use std::{
    mem,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::{Duration, SystemTime},
};

use futures::{FutureExt, Stream, StreamExt};

use super::{
    LOG, SessionKey, SessionState,
    history::{Exchange, Source},
    reply_text::ReplyText,
    shared::Shared,
    truncation::{PromptSize, Truncation},
};
use crate::{
    message::{Answerer, Error, Event, Message, ModelRef, Reply, Think},
    state::{FormatError, StoreError},
    turn::{Ending, Journal, Presentation, StandingNotes, Totals, Turn},
    util::{Backoff, RunToEnd, lock},
};

/// The standing notes of one turn are kept as one text, with this between them, up to about this size.
const NOTE_SEPARATOR: &str = "\u{1e}";
const LONGEST_NOTES: usize = 4 << 10;
/// How often the exchange of a message from an inbox is written, while the store fails. The pauses
/// add up to about two minutes. An outage of the inbox's store, however long, costs one try.
const WRITE_TRIES: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What is known so far of a running turn.
#[derive(Default)]
pub(super) struct TurnProgress {
    pub(super) totals: Totals,
    /// The message can never be answered, so it must not burden later prompts.
    pub(super) discard: bool,
    /// The model was chosen for this turn only, so its figures do not apply to the next turn.
    pub(super) is_one_off: bool,
    /// The session as the turn found it.
    pub(super) loaded: Option<SessionState>,
    /// The size of the prompt, and the tokens that the first call counted for it.
    pub(super) asked: PromptSize,
    /// The question as the model got it, if its files had to be shortened.
    pub(super) shortened: Option<Message>,
    input_tokens: Option<u64>,
    context_tokens: Option<u64>,
    answerer: Option<Answerer>,
    note: Option<String>,
}

impl TurnProgress {
    fn add_note(&mut self, note: &str) {
        match &mut self.note {
            Some(notes) if notes.len() < LONGEST_NOTES => notes.extend([NOTE_SEPARATOR, note]),
            notes => *notes = Some(note.to_owned()),
        }
    }
}

/// A turn that is written to its session when it ends.
pub(super) struct PendingExchange {
    pub(super) shared: Arc<Shared>,
    pub(super) key: SessionKey,
    pub(super) resets: u64,
    pub(super) cache_key: Arc<str>,
    pub(super) question: Message,
    pub(super) sources: Vec<Source>,
    /// Only for a message from an inbox. It is random if the platform gave none.
    pub(super) message_id: Option<Arc<str>>,
    pub(super) journal: Option<Arc<dyn Journal>>,
    pub(super) asked_at: SystemTime,
    pub(super) progress: Arc<Mutex<TurnProgress>>,
}

impl PendingExchange {
    /// Writes the exchange when the turn's delivery ends, with what the chat saw.
    pub(super) fn write_at_end_of(self, turn: &Turn) {
        turn.on_end_without_timeout(async move |ended| {
            let seen = match ended.how() {
                Ending::Finished | Ending::Stopped => true,
                // The chat may be another process's by now.
                Ending::Dropped if self.journal.is_some() => return,
                Ending::Suspended => false,
                _ => ended.is_visible(),
            };
            self.write(seen.then(|| ended.delivered().to_owned())).await;
        });
    }

    /// With `None`, only what the turn used is written.
    pub(super) async fn write(self, answer: Option<String>) {
        let mut progress = mem::take(&mut *lock(&self.progress));
        let answer = answer.filter(|_| !progress.discard);
        if answer.is_none() && progress.totals == Totals::default() {
            return;
        }
        let journal = self.journal.as_ref();
        // A save that failed may have taken effect. Only the message's id makes a repeat safe.
        let repeats = journal.filter(|_| answer.is_some());
        for tries in 1..=WRITE_TRIES {
            let loaded = progress.loaded.take();
            let apply = |state: &mut _| self.apply(state, &progress, answer.as_deref(), tries > 1);
            let Err(error) = self.shared.update(&self.key, journal, loaded, apply).await else {
                return;
            };
            let is_transient =
                error.find::<StoreError>().is_some() && error.find::<FormatError>().is_none();
            if let Some(journal) = repeats.filter(|_| is_transient && tries < WRITE_TRIES) {
                let pause = Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE).delay(tries, 0.5);
                tokio::time::sleep(pause).await;
                // The commit waits until the store is available again, and fails if the chat is lost.
                if journal.commit().await.is_ok() {
                    continue;
                }
            }
            let error = format_args!("{error:#}");
            return tracing::error!(target: LOG, error, "could not write the turn to its session");
        }
    }

    /// Adds the exchange and its usage to `state`, and says whether that changed anything.
    fn apply(
        &self,
        state: &mut SessionState,
        progress: &TurnProgress,
        answer: Option<&str>,
        is_repeat: bool,
    ) -> bool {
        let is_new = self.message_id.is_none() || self.message_id != state.last_message_id;
        if state.resets != self.resets || (is_repeat && !is_new) {
            return false;
        }
        state.totals.add(progress.totals);
        state
            .cache_key
            .get_or_insert_with(|| self.cache_key.clone());
        if let Some(answer) = answer.filter(|_| is_new) {
            let answer = Some(answer.trim_end()).filter(|answer| !answer.is_empty());
            state.history.exchanges.push(Exchange {
                question: progress
                    .shortened
                    .as_ref()
                    .unwrap_or(&self.question)
                    .clone(),
                answer: answer.map(Message::assistant),
                sources: self.sources.clone(),
            });
            state.last_message_id.clone_from(&self.message_id);
            state.last_message_at = Some(self.asked_at);
            state.context_tokens = progress.context_tokens.or(state.context_tokens);
            if let Some(tokens) = progress.input_tokens.filter(|_| !progress.is_one_off) {
                let models = [&state.last_answerer, &progress.answerer]
                    .map(|it| it.as_ref().map(|it| &it.model));
                let known = state.truncation.filter(|_| models[0] == models[1]);
                state.truncation = Some(Truncation::after(known, tokens, progress.asked));
            }
            let answerer = progress.answerer.clone().filter(|_| !progress.is_one_off);
            state.last_answerer = answerer.or(state.last_answerer.take());
            state.last_note.clone_from(&progress.note);
        }
        true
    }
}

/// The reply prefix of one turn.
pub(super) struct Prefix {
    pub(super) template: Arc<str>,
    pub(super) think: Option<Think>,
}

impl Prefix {
    /// Fills in the template for `model`, and puts it in the turn's [`Presentation`].
    pub(super) fn show(&self, turn: &Turn, model: Option<&ModelRef>) {
        let text = self
            .template
            .replace("{think}", self.think.map_or("default", Think::as_str))
            .replace("{provider}", model.map_or("", ModelRef::provider))
            .replace("{model}", model.map_or("", ModelRef::model));
        let prefix = Some(text.trim()).filter(|text| !text.is_empty());
        turn.update(|shown: &mut Presentation| shown.prefix = prefix.map(Into::into));
    }
}

/// Passes a reply on, and notes what the session needs of it.
pub(super) struct RecordingStream {
    pub(super) reply: Reply,
    pub(super) progress: Arc<Mutex<TurnProgress>>,
    pub(super) prefix: Option<Prefix>,
    pub(super) turn: Turn,
    /// The standing notes of the previous turn.
    pub(super) last_note: Option<String>,
    /// Where no delivery ends the turn, this stream writes the exchange.
    pub(super) unmanaged: Option<Box<(PendingExchange, ReplyText)>>,
    /// The write that must finish before the stream ends, and the error that ends it.
    pub(super) closing: Option<(RunToEnd, Option<Error>)>,
}

impl RecordingStream {
    /// Says whether the event is passed on.
    fn observe(&mut self, event: &Event) -> bool {
        if let Some((_, text)) = self.unmanaged.as_deref_mut() {
            text.push(event);
        }
        match event {
            Event::Usage(usage) => {
                let mut progress = lock(&self.progress);
                progress.totals.add(usage.into());
                progress.input_tokens.get_or_insert(usage.input_tokens);
                progress.context_tokens =
                    Some(usage.input_tokens.saturating_add(usage.output_tokens));
            }
            Event::Model(answerer) => {
                lock(&self.progress).answerer = Some(Answerer {
                    failed: Vec::new(),
                    ..(**answerer).clone()
                });
                if let Some(prefix) = &self.prefix {
                    prefix.show(&self.turn, Some(&answerer.model));
                }
            }
            Event::Note(note) if StandingNotes::contains(&self.turn, note) => {
                lock(&self.progress).add_note(note);
                let last = self.last_note.as_deref();
                return !last
                    .is_some_and(|last| last.split(NOTE_SEPARATOR).any(|last| last == note));
            }
            _ => {}
        }
        true
    }
}

impl Stream for RecordingStream {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some((write, error)) = &mut self.closing {
                ready!(write.poll_unpin(cx));
                return Poll::Ready(error.take().map(Err));
            }
            let error = match ready!(self.reply.poll_next_unpin(cx)) {
                Some(Ok(event)) if self.observe(&event) => return Poll::Ready(Some(Ok(event))),
                Some(Ok(_)) => continue,
                Some(Err(error)) => Some(error),
                None => None,
            };
            let write = match self.unmanaged.take().map(|boxed| *boxed) {
                Some((exchange, text)) => {
                    RunToEnd::new(exchange.write(error.is_none().then(|| text.finish())))
                }
                None => RunToEnd::done(),
            };
            self.closing = Some((write, error));
        }
    }
}
