use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use tokio::runtime;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::util::{debug_fields, lock};

/// Starts and ends the workers of an [`InboxLayer`](super::InboxLayer). Whatever they leave undone
/// stays in the store.
#[derive(Clone, Default)]
pub struct InboxHandle {
    pub(super) closing: CancellationToken,
    pub(super) halted: CancellationToken,
    aborted: CancellationToken,
    workers: TaskTracker,
    /// The workers of services that were built outside a runtime.
    unstarted: Arc<Mutex<Vec<BoxFuture<'static, ()>>>>,
}

debug_fields!(InboxHandle, closing, workers);

impl InboxHandle {
    pub(super) fn add(&self, worker: BoxFuture<'static, ()>) {
        lock(&self.unstarted).push(worker);
        self.start();
    }

    /// Starts the workers of services that were built outside a runtime, so that they resume the
    /// backlog without waiting for a new message. Outside a runtime it does nothing.
    pub fn start(&self) {
        if let Ok(runtime) = runtime::Handle::try_current() {
            for worker in lock(&self.unstarted).drain(..) {
                let worker = self.aborted.clone().run_until_cancelled_owned(worker);
                self.workers.spawn_on(worker, &runtime);
            }
        }
    }

    /// Refuses further messages, and waits for the turns of those that are due.
    pub async fn drain(&self) {
        self.start();
        self.closing.cancel();
        self.workers.close();
        self.workers.wait().await;
    }

    /// Makes a [drain](Self::drain) wait only for the turns that Deliver has begun, and that are
    /// not [queued](crate::turn::WaitingTime). The other messages stay stored. Call it when a turn
    /// could no longer end before the process does.
    pub fn stop_starting_turns(&self) {
        self.halted.cancel();
    }

    /// Refuses further messages, and drops the running turns as a crash would.
    pub fn abort(&self) {
        self.aborted.cancel();
        self.closing.cancel();
    }
}
