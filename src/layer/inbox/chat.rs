//! The task that holds one chat's lease: it reads the chat's entries, drives their turns, and
//! stores what becomes of them.

use std::{
    future::poll_fn,
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
    time::Duration,
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tower::Service;

use super::{
    Entry, LOG, LeaseUpdate,
    journal::LeaseClock,
    run::InnerService,
    scheduler::{ChatScheduler, Writes},
    shared::Shared,
};
use crate::{
    message::{BoxError, Error, Inbound},
    state::Lease,
    util::{Backoff, after},
};

/// How many of a chat's entries are in memory, and so how far back a `/stop` is seen at once.
const LOOKAHEAD: usize = 256;
/// How long turns wait for a store that is unavailable. After that they count as crashed.
const LONGEST_STORE_OUTAGE: Duration = Duration::from_secs(300);

/// How the dispatcher reaches a chat's task.
#[derive(Default)]
pub(super) struct Signals {
    wake: Arc<Notify>,
    news: AtomicBool,
    closing: AtomicBool,
    halted: AtomicBool,
}

impl Signals {
    /// The chat has a new entry.
    pub(super) fn news(&self) {
        self.news.store(true, Ordering::Release);
        self.wake.notify_one();
    }

    /// Finish what is stored by now, and leave what comes later to others, unless it overtakes.
    pub(super) fn close(&self) {
        self.closing.store(true, Ordering::Release);
        self.wake.notify_one();
    }

    /// After a close: finish only the turns that have begun.
    pub(super) fn halt(&self) {
        self.halted.store(true, Ordering::Release);
        self.wake.notify_one();
    }
}

type StoreRequest = BoxFuture<'static, Result<StoreResponse, Error>>;

enum StoreResponse {
    /// The entries, and whether there may be more.
    Read(Vec<Entry>, bool),
    Written,
    Released,
    Lost,
}

pub(super) struct Chat {
    shared: Arc<Shared>,
    clock: Arc<LeaseClock>,
    signals: Arc<Signals>,
    scheduler: ChatScheduler,
    /// The highest id that has been read.
    seen: u64,
    /// The store may have entries past that.
    has_more: bool,
    is_closed: bool,
    renew_at: Instant,
}

impl Chat {
    pub(super) fn new(shared: Arc<Shared>, lease: Lease, signals: Arc<Signals>) -> Self {
        let clock = Arc::new(LeaseClock::new(lease));
        Self {
            scheduler: ChatScheduler::new(&shared, clock.clone(), signals.wake.clone()),
            renew_at: after(Instant::now(), shared.policy.lease / 3),
            shared,
            clock,
            signals,
            seen: 0,
            has_more: true,
            is_closed: false,
        }
    }

    pub(super) async fn run<S>(mut self, prototype: S)
    where
        S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone,
    {
        let current = prototype.clone();
        let mut inner = InnerService { current, prototype };
        // One request at a time, so that the store sees the changes in order.
        let mut request: Option<StoreRequest> = None;
        loop {
            if self.signals.halted.swap(false, Ordering::AcqRel) {
                self.scheduler.stop_starting();
            }
            let held_until = self.scheduler.advance(Instant::now());
            if request.is_none() {
                request = self.next_request(held_until);
            }
            let renew_at = request.is_none().then_some(self.renew_at);
            let wake_at = held_until.into_iter().chain(renew_at).min();
            let answer = poll_fn(|cx| request.as_mut().map_or(Poll::Pending, |r| r.poll_unpin(cx)));
            let answer = tokio::select! {
                biased;
                answer = answer => answer,
                () = poll_fn(|cx| self.scheduler.poll(&mut inner, cx)) => continue,
                () = self.signals.wake.notified() => continue,
                () = sleep_until(wake_at.unwrap_or(self.renew_at)), if wake_at.is_some() => continue,
            };
            request = None;
            match answer {
                Ok(StoreResponse::Read(entries, has_more)) => {
                    for entry in &entries {
                        self.seen = entry.id;
                        self.scheduler.push(entry, Instant::now());
                    }
                    self.has_more = has_more;
                }
                Ok(StoreResponse::Written) => {}
                Ok(StoreResponse::Released) => return,
                Ok(StoreResponse::Lost) if !self.scheduler.is_running() => return,
                Ok(StoreResponse::Lost) => {
                    let chat = &*self.clock.lease.chat;
                    return tracing::warn!(target: LOG, chat, "another process has taken the chat");
                }
                Err(error) => {
                    let (chat, error) = (&*self.clock.lease.chat, format_args!("{error:#}"));
                    return tracing::error!(target: LOG, chat, error, "dropping the chat's turns");
                }
            }
        }
    }

    fn next_request(&mut self, held_until: Option<Instant>) -> Option<StoreRequest> {
        let now = Instant::now();
        let must_renew = now >= self.renew_at;
        // Each renewal reads too, since the store's report of a new entry may have been lost.
        let has_news = || self.signals.news.swap(false, Ordering::AcqRel) || must_renew;
        if !self.is_closed {
            // Load `closing` before `news`, so that no entry from before the close is missed.
            self.is_closed = self.signals.closing.load(Ordering::Acquire);
            self.has_more |= has_news();
        }
        if self.is_closed && !self.has_more {
            self.scheduler.last_to_run.get_or_insert(self.seen);
        }
        if self.scheduler.last_to_run.is_some() {
            // Keep reading while closing, to see a `/stop` that reached another replica.
            self.has_more |= has_news();
        }
        let room = LOOKAHEAD.saturating_sub(self.scheduler.len());
        let wants_to_read = self.has_more && room > 0;
        let writes = self.scheduler.take_writes();
        if self.scheduler.is_idle() && !wants_to_read {
            // Entries that there was no room for are behind the one that waits.
            let seen = if self.has_more { u64::MAX } else { self.seen };
            let release = LeaseUpdate::Release {
                seen: self.scheduler.last_to_run.unwrap_or(seen),
                wait: held_until.map_or(Duration::ZERO, |until| until - now),
            };
            return Some(self.write(writes, release));
        }
        let must_write = must_renew || !writes.changes.is_empty() || !writes.committers.is_empty();
        let write = must_write.then(|| {
            if !must_renew && self.clock.is_certain() {
                return self.write(writes, LeaseUpdate::Keep);
            }
            self.renew_at = after(now, self.shared.policy.lease / 3);
            self.write(writes, LeaseUpdate::Renew(self.shared.policy.lease))
        });
        let read = wants_to_read.then(|| self.read(room));
        // Both in one step, so that neither starves the other.
        match (write, read) {
            (Some(write), Some(read)) => Some(Box::pin(async {
                match write.await? {
                    StoreResponse::Written => read.await,
                    other => Ok(other),
                }
            })),
            (write, read) => write.or(read),
        }
    }

    fn read(&self, limit: usize) -> StoreRequest {
        let (store, clock, seen) = (self.shared.store.clone(), self.clock.clone(), self.seen);
        Box::pin(async move {
            let entries = retry_store(|| store.read(&clock.lease, seen, limit)).await?;
            let has_more = entries.len() >= limit;
            Ok(StoreResponse::Read(entries, has_more))
        })
    }

    fn write(&self, mut writes: Writes, update: LeaseUpdate) -> StoreRequest {
        let (store, clock) = (self.shared.store.clone(), self.clock.clone());
        Box::pin(async move {
            let write = || {
                let asked_at = Instant::now();
                let written = store.write(&clock.lease, writes.changes.clone(), update);
                written.map_ok(move |is_written| is_written.then_some(asked_at))
            };
            let Some(asked_at) = retry_store(write).await? else {
                return Ok(StoreResponse::Lost);
            };
            if let LeaseUpdate::Renew(term) = update {
                // A tenth of the term is left as a margin, for a store whose clock is fast and
                // for a send that is already on its way.
                clock.extend_to(after(asked_at, term - term / 10));
            }
            for committer in mem::take(&mut writes.committers) {
                // Its turn may have ended meanwhile.
                let _ = committer.send(());
            }
            Ok(match update {
                LeaseUpdate::Keep | LeaseUpdate::Renew(_) => StoreResponse::Written,
                LeaseUpdate::Release { .. } => StoreResponse::Released,
            })
        })
    }
}

/// Repeats a request while the store fails.
async fn retry_store<T, F>(request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    let (started, mut failures) = (Instant::now(), 0);
    loop {
        match request().await {
            Err(error) if started.elapsed() < LONGEST_STORE_OUTAGE => {
                tracing::debug!(target: LOG, error = format_args!("{error:#}"), "waiting for the store");
            }
            answer => return answer,
        }
        failures += 1;
        sleep(backoff.delay(failures, 0.5)).await;
    }
}
