use std::{
    mem,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::SystemTime,
};

use futures::{FutureExt, Stream, StreamExt};

use super::{
    LOG, SessionKey, SessionState,
    context::{PromptSize, Truncation},
    edit::Source,
    layer::Config,
    state::Exchange,
};
use crate::{
    chunker::ReplyFilter,
    message::{Answerer, Error, Event, Message, ModelRef, Reply, Think},
    state::{FormatError, StoreError},
    turn::{Ending, Journal, Presentation, Totals, Turn},
    util::{RunToEnd, lock},
};

/// As much of an answer as is kept where no delivery records it.
const LONGEST_ANSWER: usize = 1 << 20;
/// The notes of one turn are kept as one text, with this between them, up to about this size.
const NOTE_SEPARATOR: &str = "\u{1e}";
const LONGEST_NOTES: usize = 4 << 10;
/// How often a stored message's exchange is offered to a store that fails.
const WRITE_TRIES: usize = 3;

/// What a turn has used, as far as it has got.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) totals: Totals,
    /// The message can never be answered, so it must not burden later prompts.
    pub(super) discard: bool,
    /// The model was chosen for this turn only, and says nothing of the next one's.
    pub(super) is_one_off: bool,
    /// The session as the turn found it.
    pub(super) loaded: Option<SessionState>,
    /// The size of the prompt, and the tokens that the first call counted for it.
    pub(super) asked: PromptSize,
    input_tokens: Option<u64>,
    context_tokens: Option<u64>,
    answerer: Option<Answerer>,
    note: Option<String>,
}

impl Tally {
    fn add_note(&mut self, note: &str) {
        match &mut self.note {
            Some(notes) if notes.len() < LONGEST_NOTES => notes.extend([NOTE_SEPARATOR, note]),
            notes => *notes = Some(note.to_owned()),
        }
    }
}

/// A turn that is written to its session when it ends.
pub(super) struct Entry {
    pub(super) config: Arc<Config>,
    pub(super) key: SessionKey,
    pub(super) resets: u64,
    pub(super) cache_key: Arc<str>,
    pub(super) question: Message,
    pub(super) sources: Vec<Source>,
    /// Only for a message from an inbox.
    pub(super) message_id: Option<Arc<str>>,
    pub(super) journal: Option<Arc<Journal>>,
    pub(super) asked_at: SystemTime,
    pub(super) tally: Arc<Mutex<Tally>>,
}

impl Entry {
    /// Writes it when the turn's delivery ends, with what the chat saw.
    pub(super) fn write_at_end_of(self, turn: &Turn) {
        turn.on_end(async move |ended| {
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
        let mut tally = mem::take(&mut *lock(&self.tally));
        let answer = answer.filter(|_| !tally.discard);
        if answer.is_none() && tally.totals == Totals::default() {
            return;
        }
        let journal = self.journal.as_ref();
        // A save that failed may have been made, which only the message's id can tell.
        let repeats = journal.filter(|_| answer.is_some() && self.message_id.is_some());
        for tries in 1..=WRITE_TRIES {
            let loaded = tally.loaded.take();
            let enter = |state: &mut _| self.enter(state, &tally, answer.as_deref(), tries > 1);
            let Err(error) = self.config.update(&self.key, journal, loaded, enter).await else {
                return;
            };
            let may_pass =
                error.find::<StoreError>().is_some() && error.find::<FormatError>().is_none();
            // The inbox waits for a store that is away.
            if let Some(journal) = repeats.filter(|_| may_pass && tries < WRITE_TRIES)
                && journal.commit().await.is_ok()
            {
                continue;
            }
            let error = format_args!("{error:#}");
            return tracing::error!(target: LOG, error, "could not write the turn to its session");
        }
    }

    /// Says whether it changed `state`.
    fn enter(
        &self,
        state: &mut SessionState,
        tally: &Tally,
        answer: Option<&str>,
        is_repeat: bool,
    ) -> bool {
        let is_new = self.message_id.is_none() || self.message_id != state.last_message_id;
        if state.resets != self.resets || (is_repeat && !is_new) {
            return false;
        }
        state.totals.add(tally.totals);
        state
            .cache_key
            .get_or_insert_with(|| self.cache_key.clone());
        if let Some(answer) = answer.filter(|_| is_new) {
            let answer = Some(answer.trim_end()).filter(|answer| !answer.is_empty());
            state.history.exchanges.push(Exchange {
                question: self.question.clone(),
                answer: answer.map(Message::assistant),
                sources: self.sources.clone(),
            });
            state.last_message_id.clone_from(&self.message_id);
            state.last_message_at = Some(self.asked_at);
            state.context_tokens = tally.context_tokens.or(state.context_tokens);
            if let Some(tokens) = tally.input_tokens.filter(|_| !tally.is_one_off) {
                let models = [&state.last_answerer, &tally.answerer]
                    .map(|it| it.as_ref().map(|it| &it.model));
                let known = state.truncation.filter(|_| models[0] == models[1]);
                state.truncation = Some(Truncation::after(known, tokens, tally.asked));
            }
            let answerer = tally.answerer.clone().filter(|_| !tally.is_one_off);
            state.last_answerer = answerer.or(state.last_answerer.take());
            state.last_note.clone_from(&tally.note);
        }
        true
    }
}

/// The reply prefix of one turn.
pub(super) struct Prefix {
    pub(super) template: Arc<str>,
    pub(super) think: Option<Think>,
    pub(super) turn: Turn,
}

impl Prefix {
    pub(super) fn show_for(&self, model: Option<&ModelRef>) {
        let text = self
            .template
            .replace("{think}", self.think.map_or("default", Think::as_str))
            .replace("{provider}", model.map_or("", ModelRef::provider))
            .replace("{model}", model.map_or("", ModelRef::model));
        let prefix = Some(text.trim()).filter(|text| !text.is_empty());
        self.turn
            .update(|shown: &mut Presentation| shown.prefix = prefix.map(Into::into));
    }
}

/// Passes a reply on, and notes what the session needs of it.
pub(super) struct Observed {
    pub(super) reply: Reply,
    pub(super) tally: Arc<Mutex<Tally>>,
    pub(super) prefix: Option<Prefix>,
    pub(super) last_note: Option<String>,
    /// Where no delivery ends the turn: the entry, the answer so far, and its filter.
    pub(super) unmanaged: Option<(Entry, String, Box<ReplyFilter>)>,
    /// The write that comes before the last item.
    pub(super) closing: Option<(RunToEnd, Option<Error>)>,
}

impl Observed {
    /// Says whether the event is passed on.
    fn observe(&mut self, event: &Event) -> bool {
        match (event, &mut self.unmanaged) {
            (Event::Text(delta), Some((_, answer, _))) if answer.len() < LONGEST_ANSWER => {
                answer.push_str(delta)
            }
            (Event::Restart, Some((_, answer, _))) => answer.clear(),
            (Event::Usage(usage), _) => {
                let mut tally = lock(&self.tally);
                tally.totals.add(usage.into());
                tally.input_tokens.get_or_insert(usage.input_tokens);
                tally.context_tokens = Some(usage.input_tokens.saturating_add(usage.output_tokens));
            }
            (Event::Model(answerer), _) => {
                lock(&self.tally).answerer = Some(Answerer {
                    failed: Vec::new(),
                    ..(**answerer).clone()
                });
                if let Some(prefix) = &self.prefix {
                    prefix.show_for(Some(&answerer.model));
                }
            }
            (Event::Note(note), _) => {
                lock(&self.tally).add_note(note);
                let last = self.last_note.as_deref();
                return !last
                    .is_some_and(|last| last.split(NOTE_SEPARATOR).any(|last| last == note));
            }
            _ => {}
        }
        true
    }
}

impl Stream for Observed {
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
            let write =
                self.unmanaged
                    .take()
                    .map_or_else(RunToEnd::done, |(entry, answer, filter)| {
                        let filtered = || filter.answer_in(&answer);
                        RunToEnd::new(entry.write(error.is_none().then(filtered)))
                    });
            self.closing = Some((write, error));
        }
    }
}
