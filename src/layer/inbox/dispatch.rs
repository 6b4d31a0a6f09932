//! The worker of an inbox: it takes the leases of chats that are due, gives each a task, and renews
//! them all together.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinError, JoinSet},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tower::Service;
use tracing::Instrument;

use super::{
    LOG,
    chat::{Chat, Signals},
    lease::{LeaseClock, Term},
    shared::Shared,
};
use crate::{
    message::{BoxError, Error, Inbound},
    state::Lease,
    util::{after, remove_and_shrink, unique},
};

/// Keeps one request to the store short, and lets other replicas have their share.
const LEASES_PER_REQUEST: usize = 256;
/// Time for a stack that is built only to be checked or replaced to be dropped again.
const START_DELAY: Duration = Duration::from_millis(50);
/// A lease that this worker does not know of, as after a store's failover, would be renewed for
/// ever. So it compares its leases with the store's this often, even if nothing has failed.
const TERMS_BETWEEN_CHECKS: u32 = 3;

pub(super) struct Dispatcher<S> {
    shared: Arc<Shared>,
    inner: S,
    holder: u64,
    term: Arc<Term>,
    renew_at: Instant,
    check_at: Instant,
    /// Each gives its chat, and whether the lease is known to have ended.
    tasks: JoinSet<(Arc<str>, bool)>,
    held: HashMap<Arc<str>, LeasedChat>,
    /// The store may have leases or news that this worker has missed, or have taken leases away.
    is_in_doubt: bool,
    takes_chats: bool,
    store_is_unavailable: bool,
}

struct LeasedChat {
    clock: Arc<LeaseClock>,
    signals: Arc<Signals>,
    task: AbortHandle,
}

impl LeasedChat {
    fn end(&self) {
        self.clock.lose();
        self.task.abort();
    }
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
            term: Arc::new(Term::new()),
            renew_at: Instant::now(),
            check_at: Instant::now(),
            tasks: JoinSet::new(),
            held: HashMap::new(),
            is_in_doubt: false,
            takes_chats: true,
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
        self.schedule_check();
        while !closing.is_cancelled() {
            if self.poll_store().await {
                continue;
            }
            let poll_at = self.next_poll();
            tokio::select! {
                biased;
                () = closing.cancelled() => {}
                // A chat that ends may have got an entry at its last moment.
                Some(ended) = self.tasks.join_next() => self.forget(ended),
                () = stored.notified() => {}
                () = sleep_until(poll_at) => {}
            }
        }
        while self.poll_store().await {}
        self.finish(halted).await;
    }

    /// Takes no new chat, but renews those that are finishing, and lets them see a `/stop` that
    /// another process stored.
    async fn finish(mut self, halted: CancellationToken) {
        self.takes_chats = false;
        self.held.values().for_each(|held| held.signals.close());
        let (mut poll_at, mut has_halted) = (self.next_poll(), false);
        while !self.tasks.is_empty() {
            tokio::select! {
                biased;
                () = halted.cancelled(), if !has_halted => {
                    has_halted = true;
                    self.held.values().for_each(|held| held.signals.halt());
                }
                () = sleep_until(poll_at) => {
                    self.poll_store().await;
                    poll_at = self.next_poll();
                }
                Some(ended) = self.tasks.join_next() => self.forget(ended),
            }
        }
    }

    fn next_poll(&self) -> Instant {
        let policy = &self.shared.policy;
        let wait = match self.held.is_empty() {
            true => policy.poll_interval,
            false => policy.poll_interval.min(policy.lease / 10),
        };
        after(Instant::now(), wait)
    }

    /// Says whether more chats may be due.
    async fn poll_store(&mut self) -> bool {
        while let Some(ended) = self.tasks.try_join_next() {
            self.forget(ended);
        }
        let acquired = self.acquire().await;
        // Only the answer may have been lost.
        self.is_in_doubt |= acquired.is_err();
        let answer = self.renew().await.and(acquired);
        match (&answer, self.store_is_unavailable) {
            (Ok(_), true) => tracing::info!(target: LOG, "the store is available again"),
            (Err(error), false) => {
                tracing::warn!(target: LOG, error = format_args!("{error:#}"), "the store is unavailable");
            }
            _ => {}
        }
        self.store_is_unavailable = answer.is_err();
        answer.unwrap_or(false)
    }

    /// Says whether more chats may be due.
    async fn acquire(&mut self) -> Result<bool, Error> {
        let (shared, asked_at) = (self.shared.clone(), Instant::now());
        let limit = match self.takes_chats {
            true => shared.policy.max_chats.saturating_sub(self.held.len()),
            false => 0,
        };
        let (term, limit) = (shared.policy.lease, limit.min(LEASES_PER_REQUEST));
        let leases = shared
            .store
            .acquire(&shared.name, self.holder, unique(), term, limit);
        let leases = leases.await?;
        // After a lapse, the chats from before it have to be checked first.
        if !leases.is_empty() && (self.held.is_empty() || self.term.is_certain()) {
            self.note_renewal(asked_at);
        }
        let is_full = leases.len() >= LEASES_PER_REQUEST;
        leases.into_iter().for_each(|lease| self.hold(lease, true));
        Ok(is_full)
    }

    /// Renews the term, and compares the leases with the store's, as far as either is due.
    async fn renew(&mut self) -> Result<(), Error> {
        let (shared, asked_at) = (self.shared.clone(), Instant::now());
        let is_due = asked_at >= self.renew_at.min(self.check_at);
        if self.is_in_doubt {
            // Renewals that come with `acquire` must not put the check off.
            self.check_at = self.check_at.min(self.renew_at);
        }
        if !is_due || (self.held.is_empty() && !self.is_in_doubt) {
            return Ok(());
        }
        (shared
            .store
            .renew(&shared.name, self.holder, shared.policy.lease))
        .await?;
        self.is_in_doubt |= !self.term.is_certain();
        if self.is_in_doubt || asked_at >= self.check_at {
            self.reconcile(shared.store.leases(&shared.name, self.holder).await?);
        }
        self.note_renewal(asked_at);
        Ok(())
    }

    fn note_renewal(&mut self, asked_at: Instant) {
        self.term.renew(asked_at, self.shared.policy.lease);
        self.renew_at = after(asked_at, self.shared.policy.lease / 3);
    }

    fn schedule_check(&mut self) {
        let wait = self
            .shared
            .policy
            .lease
            .saturating_mul(TERMS_BETWEEN_CHECKS);
        self.check_at = after(Instant::now(), wait);
    }

    /// Makes the chats that are held here those of `leases`.
    fn reconcile(&mut self, leases: Vec<Lease>) {
        let tokens: HashMap<_, _> = leases.iter().map(|it| (&it.chat, it.token)).collect();
        let has_lapsed = !self.term.is_certain();
        self.held.retain(|chat, held| {
            let is_held = tokens.get(chat) == Some(&held.clock.lease.token);
            if !is_held {
                // Otherwise its own task has just released it.
                if has_lapsed && !held.task.is_finished() {
                    tracing::warn!(target: LOG, chat = &**chat, "another process has taken the chat");
                }
                held.end();
            }
            is_held
        });
        let may_have_news = std::mem::take(&mut self.is_in_doubt);
        for lease in leases {
            self.hold(lease, may_have_news);
        }
        self.schedule_check();
    }

    fn hold(&mut self, lease: Lease, has_news: bool) {
        match self.held.get(&lease.chat) {
            Some(held) if held.clock.lease == lease && !held.task.is_finished() => {
                if has_news {
                    held.signals.news();
                }
                return;
            }
            Some(superseded) => superseded.end(),
            None => {}
        }
        if !self.takes_chats {
            return;
        }
        let (name, signals) = (lease.chat.clone(), Arc::new(Signals::default()));
        let span = tracing::info_span!(target: LOG, "inbox", chat = &*name);
        let clock = Arc::new(LeaseClock::new(lease, self.term.clone()));
        let chat = Chat::new(self.shared.clone(), clock.clone(), signals.clone());
        // After a panic the chat gets a new task, and the run counts as a crash.
        let run = AssertUnwindSafe(chat.run(self.inner.clone())).catch_unwind();
        let own_name = name.clone();
        let run = run.map(|has_ended| (own_name, has_ended.unwrap_or(false)));
        let held = LeasedChat {
            clock,
            signals,
            task: self.tasks.spawn(run.instrument(span)),
        };
        self.held.insert(name, held);
    }

    fn forget(&mut self, ended: Result<(Arc<str>, bool), JoinError>) {
        let Ok((chat, has_ended)) = ended else {
            return;
        };
        self.is_in_doubt |= !has_ended;
        if self.held.get(&chat).is_some_and(|it| it.task.is_finished()) {
            remove_and_shrink(&mut self.held, &chat);
        }
    }
}
