//! The counters in the store.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures::future::{join_all, try_join_all};
use tokio::sync::oneshot;

use super::{Account, LOG, Limit, OverBudget, Scope, Unpriced};
use crate::{
    message::{Error, ModelRef, Usage},
    state::{MemoryRecords, RecordStore, StoreFuture},
    util::{LogThrottle, RunToEnd, WallClock, debug_fields},
};

pub(super) const NAMESPACE: &str = "budget";
/// A record outlives its window by this, for a replica whose clock is behind.
pub(super) const CLOCK_SKEW: Duration = Duration::from_secs(60);

type Prices = dyn Fn(&ModelRef, &Usage) -> Option<f64> + Send + Sync;
type OnRefusal = dyn Fn(&OverBudget) + Send + Sync;

/// Counts what [`Account`]s use, in a [`RecordStore`]. Clones share it, and so do ledgers on one store.
///
/// A method fails with [`OverBudget`] if a limit is reached, and with the store's error if that is
/// down. An account without limits costs no request to the store.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower_reply::Error> {
/// use tower_reply::{budget::{Account, Ledger, Limits, OverBudget}, message::Usage};
///
/// let (ledger, app) = (Ledger::default(), [Account::new("app", Limits::new().with_tokens_per_day(1_000))]);
/// ledger.admit(&app).await?;
/// let reservation = ledger.reserve(&app, &Usage::new(700, 0)).await?;
/// // The model is called here.
/// reservation.settle(&Usage::new(720, 300)).await;
///
/// let error = ledger.admit(&app).await.unwrap_err();
/// assert!(error.find::<OverBudget>().unwrap().retry_after().as_secs() <= 86_400);
/// # Ok(()) }
/// ```
///
/// # Overshoot
///
/// Turns are exact. A model call begins only while its counters are below their limits, and adds the
/// estimate of its prompt in the same atomic step. So a day's use stays below the limit, plus the last
/// call's estimate, plus what each call that was running then used beyond its own estimate: mostly
/// its output. For calls that follow one another, that is less than one call past the limit. A crash
/// leaves the estimates charged, and loses the rest of each call that it cut off. All this is of the
/// use that is settled: the [meter](super::MeterLayer) says how it estimates what is not reported.
#[derive(Clone)]
#[must_use]
pub struct Ledger {
    pub(super) store: Arc<dyn RecordStore>,
    clock: WallClock,
    prices: Option<Arc<Prices>>,
    on_refusal: Option<Arc<OnRefusal>>,
    total_refusals: Arc<LogThrottle>,
}

debug_fields!(Ledger);

/// How much of one limit is used, in turns, tokens or dollars.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Level {
    /// Which limit it is.
    pub limit: Limit,
    /// What this minute or day has used, with the estimates of the running calls.
    pub used: f64,
    /// The limit's value.
    pub allowed: f64,
}

/// One limit of one account, in one window.
struct Counter {
    key: String,
    allowed: i64,
    refusal: OverBudget,
}

/// With its counters in memory.
impl Default for Ledger {
    fn default() -> Self {
        Self::new(MemoryRecords::default())
    }
}

impl Ledger {
    /// Keeps its counters in `store`, in the namespace `budget`.
    pub fn new(store: impl RecordStore) -> Self {
        Self {
            store: Arc::new(store),
            clock: WallClock::system(),
            prices: None,
            on_refusal: None,
            total_refusals: Arc::default(),
        }
    }

    /// Says what a usage of a model costs in dollars, as `llm::Prices::cost` does. A limit in dollars
    /// needs this, since a call is charged before it reports anything.
    pub fn with_prices(
        mut self,
        prices: impl Fn(&ModelRef, &Usage) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        self.prices = Some(Arc::new(prices));
        self
    }

    /// Calls `hook` for each turn or model call that it refuses.
    pub fn with_on_refusal(mut self, hook: impl Fn(&OverBudget) + Send + Sync + 'static) -> Self {
        self.on_refusal = Some(Arc::new(hook));
        self
    }

    /// Sets its clock, which then runs with tokio's. This is for tests.
    pub fn with_time(mut self, now: SystemTime) -> Self {
        self.clock = WallClock::starting_at(now);
        self
    }

    /// What `usage` of `model` costs in dollars, if that is known.
    pub fn price(&self, model: &ModelRef, usage: &Usage) -> Option<f64> {
        self.prices.as_ref()?(model, usage)
    }

    /// Counts one turn for each account, if all of them have room for it and some of their day left.
    ///
    /// Give the narrowest account first. One that refuses the turn then keeps it from the wider ones,
    /// even for a moment.
    pub async fn admit(&self, accounts: &[Account]) -> Result<(), Error> {
        let daily = self.counters(accounts, &Limit::DAILY);
        for (counter, used) in daily.iter().zip(self.read(&daily).await?) {
            if used >= counter.allowed {
                return Err(self.refuse(counter));
            }
        }
        let turns = self.counters(accounts, &[Limit::Turns]);
        for (index, counter) in turns.iter().enumerate() {
            // A full counter stays full for its minute, so its own excess is not taken back.
            let error = match counter.add(&*self.store, 1).await {
                Ok(used) if used <= counter.allowed => continue,
                Ok(_) => self.refuse(counter),
                Err(error) => error,
            };
            adjust(&*self.store, turns[..index].iter().map(|it| (it, -1))).await;
            return Err(error);
        }
        Ok(())
    }

    /// Charges `estimate` for a model call that is about to begin, if every account has some of its
    /// day left. Under a limit in dollars, an estimate without a `cost` fails as [`Unpriced`].
    ///
    /// If the future is dropped, nothing stays charged.
    pub async fn reserve(
        &self,
        accounts: &[Account],
        estimate: &Usage,
    ) -> Result<Reservation, Error> {
        let mut charges = Vec::new();
        for counter in self.counters(accounts, &Limit::DAILY) {
            let limit = counter.refusal.limit;
            let is_priced = limit != Limit::Dollars || estimate.cost.is_some();
            let amount = limit.charge(estimate).filter(|_| is_priced);
            charges.push((counter, amount.ok_or_else(|| Error::new(Unpriced))?));
        }
        let (ledger, (give, take)) = (self.clone(), oneshot::channel());
        // The store may carry out an add whose answer nobody awaits.
        RunToEnd::new(async move {
            let reserved = ledger.charge(charges).await;
            _ = give.send(Unclaimed(Some(reserved)));
        })
        .await;
        let reserved = take.await.ok().and_then(|mut it| it.0.take());
        reserved.unwrap_or_else(|| Err(Error::new("a budget's reservation was lost")))
    }

    async fn charge(&self, charges: Vec<(Counter, i64)>) -> Result<Reservation, Error> {
        let add = |(counter, amount): &(Counter, i64)| counter.add(&*self.store, *amount);
        let sums = join_all(charges.iter().map(add)).await;
        let mut reservation = Reservation {
            store: self.store.clone(),
            charges: Vec::new(),
        };
        let mut failure = None;
        for ((counter, amount), sum) in charges.into_iter().zip(sums) {
            match sum {
                Ok(sum) => {
                    if sum.saturating_sub(amount) >= counter.allowed {
                        failure.get_or_insert_with(|| self.refuse(&counter));
                    }
                    reservation.charges.push((counter, amount));
                }
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        let Some(error) = failure else {
            return Ok(reservation);
        };
        reservation.settle(&Usage::default()).await;
        Err(error)
    }

    /// How much is used of each limit that `account` has.
    pub async fn levels(&self, account: &Account) -> Result<Vec<Level>, Error> {
        let counters = self.counters(&[*account], &Limit::ALL);
        let level = |(counter, used): (&Counter, i64)| {
            let limit = counter.refusal.limit;
            let used = match limit {
                Limit::Turns => used.min(counter.allowed),
                _ => used,
            };
            Level {
                limit,
                used: limit.value_of(used.max(0)),
                allowed: limit.value_of(counter.allowed),
            }
        };
        let used = self.read(&counters).await?;
        Ok(counters.iter().zip(used).map(level).collect())
    }

    fn counters(&self, accounts: &[Account], limits: &[Limit]) -> Vec<Counter> {
        let now = self.clock.now().duration_since(UNIX_EPOCH);
        let now = now.unwrap_or_default();
        let counter = |account: &Account, limit: Limit| {
            let window_end = limit.window_end(now);
            Some(Counter {
                allowed: account.limits().units(limit)?,
                key: format!("{:032x}/{limit}/{}", account.id, window_end.as_secs()),
                refusal: OverBudget {
                    scope: account.scope(),
                    limit,
                    retry_after: window_end - now,
                    window_end,
                },
            })
        };
        let mut counters = Vec::new();
        for account in accounts {
            counters.extend(limits.iter().filter_map(|limit| counter(account, *limit)));
        }
        counters
    }

    async fn read(&self, counters: &[Counter]) -> Result<Vec<i64>, Error> {
        let get = |counter: &Counter| self.store.get(NAMESPACE, &counter.key);
        let values = try_join_all(counters.iter().map(get)).await?;
        let parse = |value: &[u8]| str::from_utf8(value).ok()?.parse().ok();
        let counts = values.iter().map(|it| it.as_deref().map_or(Some(0), parse));
        let counts: Option<_> = counts.collect();
        counts.ok_or_else(|| Error::new("a budget's record is not a counter"))
    }

    fn refuse(&self, counter: &Counter) -> Error {
        let refusal = counter.refusal;
        if refusal.scope == Scope::Total
            && let Some(refused) = self.total_refusals.count()
        {
            tracing::warn!(target: LOG, refused, "{refusal}, so everybody is refused");
        }
        if let Some(hook) = &self.on_refusal {
            hook(&refusal);
        }
        Error::new(refusal)
    }
}

impl Counter {
    fn add(&self, store: &dyn RecordStore, amount: i64) -> StoreFuture<i64> {
        let ttl = self.refusal.retry_after + CLOCK_SKEW;
        store.add(NAMESPACE, &self.key, amount, Some(ttl))
    }
}

/// The estimate that a model call was [charged](Ledger::reserve). Dropping it leaves that charged.
#[must_use = "the estimate stays charged unless it is settled"]
pub struct Reservation {
    store: Arc<dyn RecordStore>,
    charges: Vec<(Counter, i64)>,
}

debug_fields!(Reservation);

impl Reservation {
    /// Replaces the estimate by what the call used, on the day that it began. `Usage::default()`
    /// refunds it. If tokens were used and have no `cost`, the estimate's dollars stay.
    ///
    /// The future finishes even if it is dropped. If the store fails, that is logged.
    pub fn settle(self, used: &Usage) -> impl Future<Output = ()> + Send + Unpin + use<> {
        let used = *used;
        RunToEnd::new(async move {
            let mut changes = Vec::new();
            for (counter, reserved) in &self.charges {
                let charge = counter.refusal.limit.charge(&used).unwrap_or(*reserved);
                changes.push((counter, charge - reserved));
            }
            adjust(&*self.store, changes).await;
        })
    }
}

/// A reservation on its way to the caller. It is refunded if the caller is gone.
struct Unclaimed(Option<Result<Reservation, Error>>);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let Some(Ok(reservation)) = self.0.take() {
            drop(reservation.settle(&Usage::default()));
        }
    }
}

/// Corrects counters. A request that fails is not repeated, since it may have been carried out.
fn adjust<'a>(
    store: &dyn RecordStore,
    changes: impl IntoIterator<Item = (&'a Counter, i64)>,
) -> RunToEnd {
    let changes = changes.into_iter().filter(|(_, amount)| *amount != 0);
    let sums = join_all(changes.map(|(counter, amount)| counter.add(store, amount)));
    RunToEnd::new(async {
        if let Some(error) = sums.await.into_iter().find_map(Result::err) {
            let error = format_args!("{error:#}");
            tracing::warn!(target: LOG, error, "could not correct a budget; its estimate stays");
        }
    })
}
