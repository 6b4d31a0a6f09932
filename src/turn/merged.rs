use tokio::sync::watch;

use super::Turn;

/// A call that handles several merged requests. It is a [typed value](Turn::get) on their turns.
///
/// Such a call goes on when one of its callers is dropped or times out, so that caller's failure
/// does not mean that its request was not handled. A layer that merges requests, as Debounce and
/// Queue do, [starts](Self::start) one. A layer above that must know what became of a request, as
/// Dedupe must, looks for one when its own call fails.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// use tower_reply::{Turn, turn::MergedCall};
///
/// let turns = [Turn::new(), Turn::new()];
/// let guard = MergedCall::start(&turns);
/// let call = turns[0].get::<MergedCall>().unwrap();
/// guard.succeed();
/// assert!(call.succeeded().await);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct MergedCall(watch::Receiver<bool>);

/// Held while a [`MergedCall`] runs. Dropping it says that the call has failed.
#[derive(Debug)]
#[must_use = "dropping it says that the call has failed"]
pub struct MergedCallGuard(watch::Sender<bool>);

impl MergedCall {
    /// Puts a new call on each of `turns`, in place of any earlier one. Do this at the moment from
    /// which a caller can no longer withdraw its request.
    pub fn start<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> MergedCallGuard {
        let (sender, receiver) = watch::channel(false);
        for turn in turns {
            turn.insert(Self(receiver.clone()));
        }
        MergedCallGuard(sender)
    }

    /// Waits for the call to end, and says whether it succeeded.
    pub async fn succeeded(mut self) -> bool {
        self.0.wait_for(|succeeded| *succeeded).await.is_ok()
    }
}

/// Whether the two are the same call.
impl PartialEq for MergedCall {
    fn eq(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}

impl MergedCallGuard {
    /// Says that the call has handled its requests.
    pub fn succeed(self) {
        self.0.send_replace(true);
    }
}
