//! The task that holds one chat's lease: it reads the chat's entries, drives their turns, and
//! stores what becomes of them.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};
use tower::Service;

use super::{
    LOG, LeaseUpdate,
    lease::LeaseClock,
    page::Page,
    run::InnerService,
    scheduler::{ChatScheduler, LOOKAHEAD},
    shared::Shared,
    writes::{PendingChange, Writes},
};
use crate::{
    message::{BoxError, Error, Inbound},
    util::Backoff,
};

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
    /// Entries that have not been read before.
    Read(Page),
    /// Entries that there was no room for before.
    Refill(Page),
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
}

impl Chat {
    pub(super) fn new(shared: Arc<Shared>, clock: Arc<LeaseClock>, signals: Arc<Signals>) -> Self {
        Self {
            scheduler: ChatScheduler::new(&shared, clock.clone(), signals.wake.clone()),
            shared,
            clock,
            signals,
            seen: 0,
            has_more: true,
            is_closed: false,
        }
    }

    /// Says whether the lease is known to have ended.
    pub(super) async fn run<S>(mut self, prototype: S) -> bool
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
            let answer = poll_fn(|cx| request.as_mut().map_or(Poll::Pending, |r| r.poll_unpin(cx)));
            let answer = tokio::select! {
                biased;
                answer = answer => answer,
                () = poll_fn(|cx| self.scheduler.poll(&mut inner, cx)) => continue,
                () = self.signals.wake.notified() => continue,
                () = sleep_until(held_until.unwrap_or_else(Instant::now)), if held_until.is_some() => continue,
            };
            request = None;
            match answer {
                Ok(StoreResponse::Read(page)) => {
                    self.seen = page.last_id().unwrap_or(self.seen);
                    self.has_more = page.has_more;
                    self.scheduler.push(page);
                }
                Ok(StoreResponse::Refill(page)) => self.scheduler.refill(page),
                Ok(StoreResponse::Written) => {}
                Ok(StoreResponse::Released) => return true,
                Ok(StoreResponse::Lost) => {
                    if self.scheduler.is_running() {
                        let chat = &*self.clock.lease.chat;
                        tracing::warn!(target: LOG, chat, "another process has taken the chat");
                    }
                    return true;
                }
                Err(error) => {
                    let (chat, error) = (&*self.clock.lease.chat, format_args!("{error:#}"));
                    tracing::error!(target: LOG, chat, error, "dropping the chat's turns");
                    return false;
                }
            }
        }
    }

    fn next_request(&mut self, held_until: Option<Instant>) -> Option<StoreRequest> {
        let has_news = || self.signals.news.swap(false, Ordering::AcqRel);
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
        let read = match self.scheduler.wants_refill() {
            Some((after, limit)) => Some(self.read(after, limit, StoreResponse::Refill)),
            // Also with no room, so that a `/stop` is seen however deep the backlog is.
            None if self.has_more => Some(self.read(self.seen, LOOKAHEAD, StoreResponse::Read)),
            None => None,
        };
        let mut writes = self.scheduler.take_writes();
        if self.scheduler.is_idle() && read.is_none() {
            writes.changes.extend(self.scheduler.compact());
            let release = LeaseUpdate::Release {
                seen: self.scheduler.last_to_run.unwrap_or(self.seen),
                wait: self.scheduler.release_wait(held_until),
            };
            return Some(self.write(writes, release));
        }
        let must_write = !writes.changes.is_empty() || !writes.committers.is_empty();
        let write = must_write.then(|| self.write(writes, LeaseUpdate::Keep));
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

    fn read(&self, after: u64, limit: usize, kind: fn(Page) -> StoreResponse) -> StoreRequest {
        let (store, clock) = (self.shared.store.clone(), self.clock.clone());
        Box::pin(async move {
            let entries = retry_store(|| store.read(&clock.lease, after, limit)).await?;
            Page::decode(entries, limit).await.map(kind)
        })
    }

    fn write(&self, writes: Writes, update: LeaseUpdate) -> StoreRequest {
        let (store, clock) = (self.shared.store.clone(), self.clock.clone());
        Box::pin(async move {
            let changes = PendingChange::encode_all(writes.changes).await?;
            if !retry_store(|| store.write(&clock.lease, changes.clone(), update)).await? {
                return Ok(StoreResponse::Lost);
            }
            // A turn that commits goes on to send, for which it must be sure of the lease.
            if !writes.committers.is_empty() && !clock.is_certain() {
                let renewed = timeout(LONGEST_STORE_OUTAGE, clock.certain()).await;
                renewed.map_err(|_| Error::new("the lease could not be renewed"))?;
            }
            for committer in writes.committers {
                // Its turn may have ended meanwhile.
                let _ = committer.send(());
            }
            Ok(match update {
                LeaseUpdate::Keep => StoreResponse::Written,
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
