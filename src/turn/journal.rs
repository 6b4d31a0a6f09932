//! The log by which the runs of a stored message hand over to each other.

use std::{future::poll_fn, sync::Arc, task::ready};

use futures::{FutureExt, future::BoxFuture};

use super::{Record, Step, Turn, rerun::RunKind};
use crate::{message::Error, state::Lease};

/// The log of a stored message, as one run of its turn sees it. Steps are only ever appended.
///
/// [`InboxLayer`](crate::InboxLayer) puts one on each turn that it runs: see [`Turn::journal`].
/// After a crash or a failed send, the next run reads what the earlier ones appended, and goes on
/// from there. Most layers need none of this directly:
///
/// | To | Use |
/// | --- | --- |
/// | skip work that an earlier run has done | [`Turn::is_resumed`], [`Turn::is_continued`], [`Turn::checkpoint`] |
/// | write a Chunk of your own | [`PieceSender`](super::PieceSender) |
/// | write a Deliver of your own | [`TurnRun`](super::TurnRun) |
/// | act only while this process holds the chat | [`while_leased`] |
pub trait Journal: Send + Sync + 'static {
    /// Adds a step. Steps are stored in order: by the next [commit](Self::commit) at the latest,
    /// and without one soon after the reply has begun.
    fn append(&self, step: Step);

    /// Resolves once every step so far is stored, which also proves that this process still holds
    /// the chat. It fails if the message has gone to another run: end the turn then.
    fn commit(&self) -> BoxFuture<'static, Result<(), Error>>;

    /// What the earlier runs and this one have appended so far. Drop it before the next append,
    /// which would have to copy it.
    fn record(&self) -> Arc<Record>;

    /// The chat's lease, for a store that checks it with each write.
    fn lease(&self) -> &Lease;

    /// Whether the lease is known to hold now, without asking the store.
    fn is_leased(&self) -> bool;

    /// Whether `error` may pass, and the message has tries left. [`Turn::will_retry`] adds whether
    /// another run is safe.
    fn will_retry(&self, error: &Error) -> bool;
}

/// Running under an inbox.
impl Turn {
    /// Its journal, if the message came from an inbox.
    pub fn journal(&self) -> Option<Arc<dyn Journal>> {
        self.get()
    }

    /// Gives the turn a journal, as an inbox does. Its record decides now whether the run is
    /// [resumed](Self::is_resumed) or [continued](Self::is_continued). When two turns merge, the
    /// earlier one's stays.
    pub fn set_journal(&self, journal: Arc<dyn Journal>) {
        self.insert_with_merge(RunKind::after(&journal.record()), |_, _| {});
        self.insert_with_merge(journal, |_, _| {});
    }
}

/// Polls `work` only while this process is certain to hold the chat, and otherwise asks the store
/// first. Without a journal it only polls `work`.
///
/// A sink's delays, pacing and retries all run inside its future. So this checks the lease just
/// before each request, whatever layers the sink has.
pub fn while_leased<T>(
    journal: Option<Arc<dyn Journal>>,
    mut work: impl Future<Output = Result<T, Error>> + Unpin,
) -> impl Future<Output = Result<T, Error>> + Unpin {
    let mut renewal = None;
    poll_fn(move |cx| {
        while let Some(journal) = journal.as_ref().filter(|journal| !journal.is_leased()) {
            let commit = renewal.get_or_insert_with(|| journal.commit());
            let renewed = ready!(commit.poll_unpin(cx));
            renewal = None;
            renewed?;
        }
        work.poll_unpin(cx)
    })
}
