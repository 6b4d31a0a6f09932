//! What a chat has yet to store. It is encoded last, since that may need another thread.

use tokio::sync::oneshot;

use super::{
    Change,
    format::Messages,
    progress::{Progress, Update},
};
use crate::{message::Error, state::format::off_runtime};

/// Changes to store as one, and the turns that wait for that.
pub(super) struct Writes {
    pub(super) changes: Vec<PendingChange>,
    pub(super) committers: Vec<oneshot::Sender<()>>,
}

/// A [`Change`] before it is encoded.
pub(super) enum PendingChange {
    Message(u64, Box<Messages>),
    Progress(u64, Progress),
    Append(u64, u64, Update),
    Ready(Change),
}

impl From<Change> for PendingChange {
    fn from(change: Change) -> Self {
        Self::Ready(change)
    }
}

impl PendingChange {
    pub(super) async fn encode_all(changes: Vec<Self>) -> Result<Vec<Change>, Error> {
        let size = changes.iter().map(Self::size).sum();
        let encode = || changes.into_iter().map(Self::encode).collect();
        off_runtime(size, encode).await.map_err(Error::new)
    }

    fn size(&self) -> usize {
        match self {
            Self::Message(_, messages) => messages.to_inbound().size(),
            Self::Progress(_, progress) => progress.size(),
            Self::Append(_, _, update) => update.size(),
            Self::Ready(_) => 0,
        }
    }

    fn encode(self) -> Change {
        match self {
            Self::Message(id, messages) => Change::Message(id, messages.encode()),
            Self::Progress(id, progress) => Change::Progress(id, progress.encode()),
            Self::Append(id, number, update) => Change::Append(id, number, update.encode()),
            Self::Ready(change) => change,
        }
    }
}
