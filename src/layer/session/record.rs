//! Writes a turn to its session.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use super::{
    LOG, SessionKey, SessionState,
    history::{Exchange, Source},
    rounds::Round,
    shared::Shared,
    truncation::{PromptSize, Truncation},
};
use crate::{
    chunker::{ReasoningTags, ReplyFilter},
    message::{Answerer, Inbound, Message},
    state::{FormatError, StoreError},
    turn::{Ending, Journal, SentAs, Step, ToolLog, Totals, Turn},
    util::{Backoff, lock, unique},
};

/// The standing notes of one turn are kept as one text, with this between them, up to about this size.
pub(super) const NOTE_SEPARATOR: &str = "\u{1e}";
const LONGEST_NOTES: usize = 4 << 10;
/// How often the exchange of a message from an inbox is written, while the store fails. The pauses
/// add up to about two minutes. An outage of the inbox's store, however long, costs one try.
const WRITE_TRIES: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The checkpoint with the id of a message to which the platform gave none.
const OWN_ID: &str = "session/id";
/// The checkpoint of a message whose calls only owners may know.
const FOR_OWNERS: &str = "session/for-owners";

/// Whether this run's calls are only for owners, or an earlier run's were. The settings may have
/// changed since, and this run writes those calls too.
pub(super) fn in_any_run_for_owners(turn: &Turn, is_for_owners: bool) -> bool {
    let was_for_owners = turn.checkpoint(FOR_OWNERS).is_some();
    if let Some(journal) = turn.journal().filter(|_| is_for_owners && !was_for_owners) {
        // It is committed with the first round of calls, if not before.
        journal.append(Step::Checkpoint(FOR_OWNERS.into(), Default::default()));
    }
    is_for_owners || was_for_owners
}

/// What the runs of a message from an inbox know it by.
pub(super) fn id_across_runs(message: &Inbound) -> Arc<str> {
    let saved = || Some(String::from_utf8_lossy(&message.turn().checkpoint(OWN_ID)?).into());
    let id = message.delivery_id().or_else(saved);
    if message.is_send() {
        // The program may use an id again, once the inbox has forgotten it.
        let since_epoch = message.received_at().duration_since(UNIX_EPOCH);
        let nanos = since_epoch.unwrap_or_default().as_nanos();
        return format!("{}@{nanos}", id.unwrap_or_default()).into();
    }
    id.unwrap_or_else(|| unique().to_string().into())
}

/// When an exchange of which the chat saw no text, and which has no calls, enters the history.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kept {
    /// A person said it.
    Always,
    /// A send with files.
    IfFinished,
    /// The model would take a text for delivered, or obey an instruction in a later turn.
    Never,
}

impl Kept {
    pub(super) fn of(message: &Inbound) -> Self {
        match message.is_send() {
            false => Self::Always,
            true if message.asks_model() || message.attachments().is_empty() => Self::Never,
            true => Self::IfFinished,
        }
    }
}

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
    pub(super) input_tokens: Option<u64>,
    /// From the first result on, a prompt is larger than the one that was measured.
    pub(super) has_results: bool,
    pub(super) context_tokens: Option<u64>,
    pub(super) answerer: Option<Answerer>,
    note: Option<String>,
}

impl TurnProgress {
    /// For a turn that adds this many tokens to `state`, and asks no model.
    pub(super) fn without_model(state: SessionState, tokens: u64) -> Self {
        Self {
            context_tokens: state.context_tokens.map(|it| it.saturating_add(tokens)),
            note: state.last_note.clone(),
            loaded: Some(state),
            ..Self::default()
        }
    }

    pub(super) fn add_note(&mut self, note: &str) {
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
    pub(super) tools: ToolLog,
    pub(super) is_for_owners: bool,
    /// With these, the words before a call are read as Chunk reads them.
    pub(super) tags: ReasoningTags,
    pub(super) header: Arc<str>,
    /// Only for a message from an inbox. It is random if the platform gave none.
    pub(super) message_id: Option<Arc<str>>,
    pub(super) has_platform_id: bool,
    pub(super) kept: Kept,
    pub(super) is_resumed: bool,
    pub(super) journal: Option<Arc<dyn Journal>>,
    pub(super) asked_at: SystemTime,
    pub(super) progress: Arc<Mutex<TurnProgress>>,
}

impl PendingExchange {
    /// Writes the exchange when the turn's delivery ends, with what the chat saw.
    pub(super) fn write_at_end_of(mut self, turn: &Turn) {
        // The turn is managed, so it ends although its hook holds it.
        let of_send = (self.kept != Kept::Always).then(|| turn.clone());
        turn.on_end_without_timeout(async move |ended| {
            if let Some(SentAs(id)) = of_send.and_then(|turn| turn.get()) {
                self.sources.push(Source { id, text: None });
            }
            let seen = match ended.how() {
                Ending::Finished | Ending::Stopped => true,
                // The chat may be another process's by now.
                Ending::Dropped if self.journal.is_some() => return,
                Ending::Suspended => false,
                _ => ended.is_visible() || self.has_calls(),
            };
            let is_kept = match self.kept {
                _ if !ended.delivered().is_empty() || self.has_calls() => true,
                Kept::IfFinished => ended.how() == Ending::Finished,
                kept => kept == Kept::Always,
            };
            self.write((seen && is_kept).then(|| ended.delivered().to_owned()))
                .await;
        });
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.tools.rounds().is_empty()
    }

    fn exchange(&self, delivered: &str, progress: &TurnProgress) -> Exchange {
        let filter = || match ReplyFilter::new(self.tags.clone()) {
            filter if self.header.is_empty() => filter,
            filter => filter.with_header(self.header.clone()),
        };
        let (rounds, answer) = Round::all_of(&self.tools.rounds(), delivered, filter);
        let answer = Some(answer.trim_end()).filter(|answer| !answer.is_empty());
        let question = progress.shortened.as_ref().unwrap_or(&self.question);
        Exchange {
            question: question.clone(),
            answer: answer.map(Message::assistant),
            sources: self.sources.clone(),
            is_for_owners: self.is_for_owners && !rounds.is_empty(),
            message_id: self.message_id.clone().filter(|_| !rounds.is_empty()),
            rounds,
        }
    }

    /// With `None`, only what the turn used is written.
    pub(super) async fn write(self, delivered: Option<String>) {
        let mut progress = mem::take(&mut *lock(&self.progress));
        let exchange = delivered.map(|delivered| self.exchange(&delivered, &progress));
        let exchange = exchange.filter(|it| !progress.discard || !it.rounds.is_empty());
        if exchange.is_none() && progress.totals == Totals::default() {
            return;
        }
        let journal = self.journal.as_ref();
        let id = exchange.as_ref().and_then(|it| it.message_id.as_ref());
        if let Some((journal, id)) = journal.zip(id).filter(|_| !self.has_platform_id) {
            journal.append(Step::Checkpoint(OWN_ID.into(), id.to_string().into()));
            // If the chat is lost, the save below fails too, and reports it.
            _ = journal.commit().await;
        }
        // A save that failed may have taken effect. Only the message's id makes a repeat safe.
        let repeats = journal.filter(|_| exchange.is_some());
        let mut first_revision = None;
        for tries in 1..=WRITE_TRIES {
            let (loaded, in_doubt) = (progress.loaded.take(), first_revision);
            let apply = |state: &mut SessionState| {
                first_revision = in_doubt.or(Some(state.revision));
                let may_be_saved = in_doubt.is_some_and(|it| it != state.revision);
                self.apply(state, &progress, exchange.as_ref(), may_be_saved)
            };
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
        exchange: Option<&Exchange>,
        may_be_saved: bool,
    ) -> bool {
        let is_new = self.message_id.is_none() || self.message_id != state.last_message_id;
        // After a replay, the id may be there from the run that failed.
        let is_saved = may_be_saved && !is_new;
        let has_rounds = exchange.is_some_and(|it| !it.rounds.is_empty());
        // A run that has asked the model again knows more of the calls than the one that wrote them.
        let is_replay = self
            .journal
            .as_ref()
            .is_some_and(|it| it.record().replays > 0);
        let is_due = is_new || (has_rounds && (is_replay || !self.is_resumed));
        if state.resets != self.resets || (is_saved && !(is_replay && is_due)) {
            return false;
        }
        if !is_saved {
            state.totals.add(progress.totals);
        }
        state
            .cache_key
            .get_or_insert_with(|| self.cache_key.clone());
        if let Some(exchange) = exchange.filter(|_| is_due) {
            let exchanges = &mut state.history.exchanges;
            exchanges.retain(|earlier| !earlier.is_run_of(exchange.message_id.as_ref()));
            exchanges.push(exchange.clone());
            state.last_message_id.clone_from(&self.message_id);
            state.last_message_at = Some(self.asked_at);
            // Results can be large, so an estimate is nearer than the count from before them.
            let earlier = state.context_tokens.filter(|_| exchange.rounds.is_empty());
            state.context_tokens = progress.context_tokens.or(earlier);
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
