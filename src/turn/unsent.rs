//! Lets what a tool sends by itself follow the words before it.

use tokio::sync::watch;

use super::Turn;

/// Makes [`Turn::parts_sent`] wait while it lives.
///
/// A Chunk makes one when it reads an [`EndOfPart`](crate::message::Event::EndOfPart), and drops it
/// once the part is sent. One that holds the part back until the reply ends must make none.
#[derive(Debug)]
#[must_use = "dropping it ends the wait"]
pub struct UnsentParts {
    _open: watch::Sender<()>,
}

#[derive(Clone)]
struct Latest(watch::Receiver<()>);

impl UnsentParts {
    /// Says that parts of the reply of `turn` have ended, and are on their way.
    pub fn new(turn: &Turn) -> Self {
        let (open, closed) = watch::channel(());
        turn.insert(Latest(closed));
        Self { _open: open }
    }
}

impl Turn {
    /// Waits until Chunk has sent the parts of the reply that have ended, so that a request which
    /// you send past it comes after them.
    ///
    /// It does not wait without a Chunk, where replies are sent whole, after a send has failed, or
    /// once the turn is stopped.
    pub async fn parts_sent(&self) {
        if let Some(Latest(mut closed)) = self.get() {
            self.unless_stopped(closed.changed()).await;
        }
    }
}
