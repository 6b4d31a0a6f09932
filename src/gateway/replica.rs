//! A channel's share of the work among the processes that use one store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Config,
    channels::Platform,
    config::{ChannelEntry, Location},
    storage::Storage,
};
use crate::{InboxLayer, RateLimitLayer, util::unique};

/// On one machine, only retries and an operator's replays are found by looking.
const POLL_INTERVAL_FOR_A_FILE: Duration = Duration::from_millis(250);
/// This delays a message that reaches a replica other than the one that holds its chat.
const POLL_INTERVAL_FOR_A_SERVER: Duration = Duration::from_millis(50);

pub(super) struct Replica {
    pub(super) inbox: InboxLayer,
    /// Set while another replica runs the receiver, whose health then says nothing here.
    pub(super) stands_by: Arc<AtomicBool>,
    storage: Storage,
    name: String,
    member: u64,
    term: Duration,
    rate_limit: RateLimitLayer,
}

impl Replica {
    pub(super) fn new(
        storage: Storage,
        entry: &ChannelEntry,
        config: &Config,
        rate_limit: RateLimitLayer,
    ) -> Self {
        let platform: &dyn Platform = &*entry.platform;
        // Under the bot's own id, its messages are never answered with another bot's token.
        let name =
            (platform.bot_id().iter()).fold(entry.label(), |label, id| format!("{label}@{id}"));
        let poll_interval = match config.store.location() {
            Ok(Location::Sqlite(_)) => POLL_INTERVAL_FOR_A_FILE,
            _ => POLL_INTERVAL_FOR_A_SERVER,
        };
        let inbox = InboxLayer::new(storage.clone(), &*name)
            .with_capacity(config.server.max_in_flight.get())
            .with_poll_interval(poll_interval)
            .with_resend_unknown(
                platform.ignores_repeats() || entry.common.retry.resends_unknown(),
            );
        Self {
            inbox: config.store.apply(inbox),
            stands_by: Arc::default(),
            storage,
            name,
            member: unique(),
            term: config.store.lease(),
            rate_limit,
        }
    }

    /// Runs the receiver while this is the oldest replica, and takes its share of the bot's rates.
    pub(super) async fn attend(&self, receiver: impl Fn() -> BoxFuture<'static, ()>) {
        let (beat, mut running, mut confirmed_at) = (self.term / 5, None, Instant::now());
        loop {
            let asked_at = Instant::now();
            let members = self.storage.attend(&self.name, self.member, self.term);
            let leads = match timeout(2 * beat, members).await {
                Ok(Ok(members)) => {
                    let replicas = members.len().try_into().unwrap_or(u32::MAX);
                    self.rate_limit.set_replicas(replicas);
                    confirmed_at = asked_at;
                    let leads = members.first() == Some(&self.member);
                    self.stands_by.store(!leads, Ordering::Relaxed);
                    leads
                }
                // It stops before its term can run out, which is when another starts.
                _ => running.is_some() && confirmed_at.elapsed() < 2 * beat,
            };
            if leads && running.is_none() {
                tracing::debug!(inbox = self.name, "this process runs the receiver");
                running = Some(AbortOnDropHandle::new(tokio::spawn(receiver())));
            } else if !leads && running.take().is_some() {
                tracing::warn!(inbox = self.name, "leaving the receiver to another replica");
            }
            sleep(beat).await;
        }
    }

    /// Lets the next replica start its receiver at once. Failing that, it waits out the term.
    pub(super) async fn leave(&self) {
        let leaving = self.storage.attend(&self.name, self.member, Duration::ZERO);
        let _ = timeout(self.term / 5, leaving).await;
    }
}
