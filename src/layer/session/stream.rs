//! Watches a reply on its way to the chat.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, StreamExt};
use http::Extensions;

use super::{
    context::tokens_of,
    record::{NOTE_SEPARATOR, PendingExchange, TurnProgress},
    reply_text::ReplyText,
};
use crate::{
    message::{Answerer, Error, Event, ModelRef, Reply, Think},
    turn::{OfferedTools, Presentation, StandingNotes, Turn},
    util::{RunToEnd, lock},
};

/// The exchange of a turn that no delivery ends. Its calls are written even if it is dropped.
pub(super) struct Unmanaged(Option<Box<(PendingExchange, ReplyText)>>);

impl Unmanaged {
    /// With `None`, there is nothing to write.
    pub(super) fn new(exchange: Option<PendingExchange>, extensions: &Extensions) -> Self {
        Self(exchange.map(|exchange| Box::new((exchange, ReplyText::new(extensions)))))
    }

    /// Writes the turn, whose reply was read to its end or has failed.
    fn write(&mut self, is_whole: bool) -> RunToEnd {
        let Some((exchange, text)) = self.0.take().map(|boxed| *boxed) else {
            return RunToEnd::done();
        };
        let delivered = match is_whole {
            true => Some(text.finish()),
            false => exchange.has_calls().then(String::new),
        };
        RunToEnd::new(exchange.write(delivered))
    }
}

impl Drop for Unmanaged {
    fn drop(&mut self) {
        if self.0.as_ref().is_some_and(|it| it.0.has_calls()) {
            drop(self.write(false));
        }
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
    pub(super) unmanaged: Unmanaged,
    /// The write that must finish before the stream ends, and the error that ends it.
    pub(super) closing: Option<(RunToEnd, Option<Error>)>,
}

impl RecordingStream {
    /// Says whether the event is passed on.
    fn observe(&mut self, event: &Event) -> bool {
        if let Some((_, text)) = self.unmanaged.0.as_deref_mut() {
            text.push(event);
        }
        match event {
            Event::Usage(usage) => {
                let OfferedTools(tools) = self.turn.get().unwrap_or_default();
                let mut progress = lock(&self.progress);
                progress.totals.add(usage.into());
                if progress.input_tokens.is_none() && !progress.has_results {
                    progress.input_tokens = Some(usage.input_tokens);
                    progress.asked.tools = tools as u64;
                }
                progress.context_tokens =
                    Some(usage.input_tokens.saturating_add(usage.output_tokens));
            }
            Event::ToolResult(result) => {
                let mut progress = lock(&self.progress);
                progress.has_results = true;
                // The next call counts it, if there is one.
                let with_result = |tokens: u64| tokens.saturating_add(tokens_of(&result.output));
                progress.context_tokens = progress.context_tokens.map(with_result);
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
            let write = self.unmanaged.write(error.is_none());
            self.closing = Some((write, error));
        }
    }
}
