//! How far a stored message's reply has got. Inbox keeps it; Chunk, Deliver and Session write it.

use std::{
    collections::VecDeque,
    future::poll_fn,
    mem,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    task::ready,
};

use futures::{FutureExt, TryFutureExt};
use tokio::sync::{Notify, oneshot};

use super::Turn;
use crate::{
    message::{Action, Error, PieceKind, Receipt, SendError, Text},
    state::{Lease, LeaseClock},
};

/// A request that has been cut, and has no position yet.
#[derive(Clone, Debug)]
pub(crate) struct PlannedPiece {
    pub(crate) action: Action,
    pub(crate) kind: PieceKind,
    /// The Markdown of the answer that it covers; `None` for what is shown beside the answer.
    pub(crate) source: Option<String>,
}

impl PlannedPiece {
    /// Its text, if that is part of the answer.
    pub(crate) fn answer_text(&self) -> Option<&Text> {
        self.text().filter(|_| self.source.is_some())
    }

    pub(crate) fn text(&self) -> Option<&Text> {
        match &self.action {
            Action::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it is the first look at a message that edits will complete.
    fn opens_draft(&self) -> bool {
        self.text().is_some() && self.kind == PieceKind::Block && self.source.is_none()
    }
}

/// A reply whose sending has begun.
#[derive(Clone, Debug, Default)]
pub(crate) struct Transcript {
    /// With `posted`, this gives a repeated request its old idempotency key.
    pub(crate) delivery_id: Arc<str>,
    /// How many messages have a receipt.
    pub(crate) posted: usize,
    /// The piece that is being sent.
    pub(crate) current: Option<PlannedPiece>,
    pub(crate) may_have_arrived: bool,
    pub(crate) waiting: VecDeque<PlannedPiece>,
    /// The id of a message that the next text of the answer replaces.
    pub(crate) draft: Option<Arc<str>>,
    /// Whether the pieces reach the end of the reply.
    pub(crate) complete: bool,
    pub(crate) at_token_limit: bool,
    /// Whether the model stopped, for whatever reason, before it was done.
    pub(crate) ended_early: bool,
    /// The Markdown that the pieces with a receipt cover.
    pub(crate) delivered: String,
    /// Whether a session waits to be told what the chat saw.
    pub(crate) for_history: bool,
}

impl Transcript {
    /// The message that the current piece edits, and the text to give it.
    pub(crate) fn edit(&self) -> Option<(&Arc<str>, &Text)> {
        Some((self.draft.as_ref()?, self.current.as_ref()?.answer_text()?))
    }

    /// The current piece has arrived.
    pub(crate) fn arrived(&mut self, receipt: &Receipt) {
        let was_edit = self.edit().is_some();
        let Some(piece) = self.current.take() else {
            return;
        };
        if was_edit {
            self.draft = None;
        } else {
            self.posted = self.posted.saturating_add(1);
        }
        if piece.opens_draft() {
            self.draft = receipt.message_id().map(Into::into);
        }
        self.may_have_arrived = false;
        if self.delivered.len() < super::handle::LONGEST_RECORD {
            self.delivered.extend(piece.source);
        }
    }
}

/// What outlives a run of a turn.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub(crate) transcript: Option<Transcript>,
    /// Why the message was given up. Only its failure notice remains to be sent.
    pub(crate) failure: Option<String>,
    /// How often an operator has had it answered anew, each time under other idempotency keys.
    pub(crate) replays: u32,
    /// The delivery id of a notice that may have arrived.
    pub(crate) notice: Option<Arc<str>>,
    /// That notice is not to be repeated. Each run decides this anew.
    pub(crate) skips_notice: bool,
}

/// Says whether a failed turn will be taken up again. The flag is set if a sink's error failed it.
type Judge = Box<dyn Fn(&Error, bool) -> bool + Send + Sync>;

/// One run's access to its [`Record`]. Changes are stored in the background, in order.
pub(crate) struct Journal {
    state: Mutex<State>,
    clock: Arc<LeaseClock>,
    /// Outside the lock, because it is read for each delta that comes during a send.
    is_closed: AtomicBool,
    wake_writer: Arc<Notify>,
    judge: Judge,
    resumes: bool,
}

struct State {
    record: Record,
    /// The stored messages that the turn answers; the first holds the record.
    entries: Vec<u64>,
    changed: bool,
    /// `None` once nobody keeps the journal.
    committers: Option<Vec<oneshot::Sender<()>>>,
    for_history: bool,
    send_failed: bool,
}

/// The process that ran this turn no longer has the right to.
#[derive(Debug, thiserror::Error)]
#[error("the inbox has given the message to another run")]
struct Superseded;

impl Journal {
    /// The journal of the stored message `entry`. Each change wakes `wake_writer`.
    pub(crate) fn new(
        entry: u64,
        record: Record,
        clock: Arc<LeaseClock>,
        wake_writer: Arc<Notify>,
        judge: Judge,
    ) -> Self {
        Self {
            resumes: record.transcript.is_some(),
            state: Mutex::new(State {
                record,
                entries: vec![entry],
                changed: false,
                committers: Some(Vec::new()),
                for_history: false,
                send_failed: false,
            }),
            clock,
            is_closed: AtomicBool::new(false),
            wake_writer,
            judge,
        }
    }

    /// Whether an earlier run began to send, so that this one must not ask the model.
    pub(crate) fn resumes(&self) -> bool {
        self.resumes
    }

    pub(crate) fn lease(&self) -> &Lease {
        &self.clock.lease
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.lock().record)
    }

    /// Changes the transcript, if there is one.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Transcript) -> T) -> Option<T> {
        let mut state = self.lock();
        let output = change(state.record.transcript.as_mut()?);
        self.touch(state);
        Some(output)
    }

    /// `piece` of the delivery `delivery_id` is about to be sent.
    pub(crate) fn sending(&self, delivery_id: &Arc<str>, piece: PlannedPiece) {
        let mut state = self.lock();
        let for_history = state.for_history;
        let transcript = state.record.transcript.get_or_insert_with(|| Transcript {
            delivery_id: delivery_id.clone(),
            for_history,
            ..Transcript::default()
        });
        transcript.current = Some(piece);
        transcript.may_have_arrived = true;
        self.touch(state);
    }

    /// The sink failed with `error`.
    pub(crate) fn send_failed(&self, error: &Error) {
        self.lock().send_failed = true;
        if (error.find::<SendError>()).is_some_and(|error| !error.is_outcome_unknown()) {
            self.update(|transcript| transcript.may_have_arrived = false);
        }
    }

    /// A session will record this turn.
    pub(crate) fn note_history(&self) {
        self.lock().for_history = true;
    }

    pub(crate) fn give_up(&self, reason: String) {
        let mut state = self.lock();
        state.record.failure.get_or_insert(reason);
        self.touch(state);
    }

    /// Sets the delivery id of the notice that may have arrived.
    pub(crate) fn set_notice(&self, id: Option<Arc<str>>) {
        let mut state = self.lock();
        state.record.notice = id;
        self.touch(state);
    }

    /// Whether the inbox will take the turn up again if it ends in `error`.
    pub(crate) fn will_retry(&self, error: &Error) -> bool {
        let send_failed = self.lock().send_failed;
        (self.judge)(error, send_failed)
    }

    /// Whether a later run will send the rest of the transcript.
    pub(crate) fn resumes_later(&self, error: &Error) -> bool {
        self.read(|record| record.transcript.is_some()) && self.will_retry(error)
    }

    /// Resolves once every change so far is stored, which proves that the chat is still ours.
    pub(crate) fn commit(&self) -> impl Future<Output = Result<(), Error>> + Unpin + use<> {
        let (committer, stored) = oneshot::channel();
        let mut state = self.lock();
        if let Some(committers) = &mut state.committers {
            committers.push(committer);
        }
        self.touch(state);
        stored.map_err(|_| Error::new(Superseded))
    }

    fn is_leased(&self) -> bool {
        !self.is_closed.load(Ordering::Acquire) && self.clock.is_certain()
    }

    /// If there is something to store, those who wait for that.
    pub(crate) fn take_changes(&self) -> Option<Vec<oneshot::Sender<()>>> {
        let mut state = self.lock();
        mem::take(&mut state.changed).then(|| state.committers.as_mut().map(mem::take))?
    }

    /// Fails every commit from now on.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.lock().committers = None;
    }

    pub(crate) fn entries(&self) -> Vec<u64> {
        self.lock().entries.clone()
    }

    /// This turn answers the messages of `other` too.
    fn absorb(&self, other: &Self) {
        let entries = other.entries();
        self.lock().entries.extend(entries);
    }

    fn touch(&self, mut state: MutexGuard<'_, State>) {
        state.changed = true;
        drop(state);
        self.wake_writer.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Polls `work` only while the chat is certain to be ours, and otherwise asks the store first.
///
/// A sink's delays, pacing and retries all run inside its future. So this checks the lease just
/// before each request, whatever layers the sink has.
pub(crate) fn while_leased<T>(
    journal: Option<Arc<Journal>>,
    mut work: impl Future<Output = Result<T, Error>> + Unpin,
) -> impl Future<Output = Result<T, Error>> + Unpin {
    let mut renewal = None;
    poll_fn(move |cx| {
        while let Some(journal) = journal.as_ref().filter(|journal| !journal.is_leased()) {
            let renewed = ready!(
                renewal
                    .get_or_insert_with(|| journal.commit())
                    .poll_unpin(cx)
            );
            renewal = None;
            renewed?;
        }
        work.poll_unpin(cx)
    })
}

#[derive(Clone)]
struct Storing;

impl Turn {
    /// An inbox has the message, and its call ends as soon as that is stored.
    pub(crate) fn note_storing(&self) {
        self.insert(Storing);
    }

    pub(crate) fn is_storing(&self) -> bool {
        self.get::<Storing>().is_some()
    }

    pub(crate) fn attach(&self, journal: Arc<Journal>) {
        self.insert_with_merge(journal, |own, later| own.absorb(&later));
    }

    /// Its journal, if the message came from an inbox.
    pub(crate) fn journal(&self) -> Option<Arc<Journal>> {
        self.get()
    }
}
