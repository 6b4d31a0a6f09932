//! The worker of an inbox: it takes the leases of chats that are due, and gives each a task.

use std::{
    collections::HashMap, convert::Infallible, panic::AssertUnwindSafe, sync::Arc, time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinError, JoinSet},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tower::Service;
use tracing::Instrument;

use super::{
    LOG,
    chat::{Chat, Signals},
    shared::Shared,
};
use crate::{
    message::{BoxError, Inbound},
    state::Lease,
    util::{remove_and_shrink, unique},
};

/// Keeps one request to the store short, and lets other replicas have their share.
const LEASES_PER_REQUEST: usize = 256;
/// Time for a stack that is built only to be checked or replaced to be dropped again.
const START_DELAY: Duration = Duration::from_millis(50);

pub(super) struct Dispatcher<S> {
    shared: Arc<Shared>,
    inner: S,
    holder: u64,
    tasks: JoinSet<Lease>,
    held: HashMap<Arc<str>, LeasedChat>,
    store_is_unavailable: bool,
}

struct LeasedChat {
    token: u64,
    signals: Arc<Signals>,
    task: AbortHandle,
}

impl<S> Dispatcher<S>
where
    S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone + Send + 'static,
{
    pub(super) fn new(shared: Arc<Shared>, inner: S) -> Self {
        Self {
            shared,
            inner,
            holder: unique(),
            tasks: JoinSet::new(),
            held: HashMap::new(),
            store_is_unavailable: false,
        }
    }

    /// Works until `closing` is cancelled, and then finishes what is due at that time. `closing`
    /// follows `draining`, and is also cancelled when the service is dropped.
    pub(super) async fn run(
        mut self,
        stored: Arc<Notify>,
        closing: CancellationToken,
        draining: CancellationToken,
        halted: CancellationToken,
    ) {
        tokio::select! {
            biased;
            () = stored.notified() => {}
            () = closing.cancelled() => if !draining.is_cancelled() { return },
            () = sleep(START_DELAY) => {}
        }
        while !closing.is_cancelled() {
            if self.acquire().await {
                continue;
            }
            tokio::select! {
                biased;
                () = closing.cancelled() => {}
                // A chat that ends may have got an entry at its last moment.
                Some(ended) = self.tasks.join_next() => self.forget(ended),
                () = stored.notified() => {}
                () = sleep(self.shared.policy.poll_interval) => {}
            }
        }
        while self.acquire().await {}
        self.held.values().for_each(|held| held.signals.close());
        let halt = async {
            halted.cancelled().await;
            self.held.values().for_each(|held| held.signals.halt());
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            () = async { while self.tasks.join_next().await.is_some() {} } => {}
            never = halt => match never {},
            never = pass_on_news(&self.shared, self.holder, &self.held) => match never {},
        }
    }

    /// Says whether more chats may be due.
    async fn acquire(&mut self) -> bool {
        while let Some(ended) = self.tasks.try_join_next() {
            self.forget(ended);
        }
        let room = self.shared.policy.max_chats.saturating_sub(self.held.len());
        let limit = room.min(LEASES_PER_REQUEST);
        let answer = self.shared.acquire(self.holder, limit).await;
        match (&answer, self.store_is_unavailable) {
            (Ok(_), true) => tracing::info!(target: LOG, "the store is available again"),
            (Err(error), false) => {
                tracing::warn!(target: LOG, error = format_args!("{error:#}"), "the store is unavailable");
            }
            _ => {}
        }
        self.store_is_unavailable = answer.is_err();
        let leases = answer.unwrap_or_default();
        let is_full = leases.len() >= LEASES_PER_REQUEST;
        leases.into_iter().for_each(|lease| self.hold(lease));
        is_full
    }

    fn hold(&mut self, lease: Lease) {
        match self.held.get(&lease.chat) {
            Some(held) if held.token == lease.token && !held.task.is_finished() => {
                return held.signals.news();
            }
            Some(superseded) => superseded.task.abort(),
            None => {}
        }
        let signals = Arc::new(Signals::default());
        let (name, token) = (lease.chat.clone(), lease.token);
        let span = tracing::info_span!(target: LOG, "inbox", chat = &*lease.chat);
        let chat = Chat::new(self.shared.clone(), lease.clone(), signals.clone());
        // After a panic the lease runs out, and the run counts as a crash.
        let run = AssertUnwindSafe(chat.run(self.inner.clone())).catch_unwind();
        let task = self.tasks.spawn(run.map(|_| lease).instrument(span));
        let held = LeasedChat {
            token,
            signals,
            task,
        };
        self.held.insert(name, held);
    }

    fn forget(&mut self, ended: Result<Lease, JoinError>) {
        if let Ok(lease) = ended
            && self
                .held
                .get(&lease.chat)
                .is_some_and(|held| held.task.is_finished())
        {
            remove_and_shrink(&mut self.held, &lease.chat);
        }
    }
}

/// Takes no new chat, but lets those that are finishing see a `/stop` that another process stored.
async fn pass_on_news(
    shared: &Shared,
    holder: u64,
    held: &HashMap<Arc<str>, LeasedChat>,
) -> Infallible {
    loop {
        sleep(shared.policy.poll_interval).await;
        for lease in shared.acquire(holder, 0).await.unwrap_or_default() {
            if let Some(held) = held.get(&lease.chat) {
                held.signals.news();
            }
        }
    }
}
