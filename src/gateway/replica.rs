//! A channel's share of the work among the processes that use one store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};

use super::{
    Config,
    assembly::Assembly,
    config::ChannelEntry,
    inbox::BotInbox,
    inbox_name::{group_of, name_of},
    storage::Storage,
    supervisor::Supervisor,
};
use crate::{
    Error, InboxLayer, RateLimitLayer,
    channel::{Channel, resend::ResendLayer},
    util::unique,
};

/// Polling only has to find resends that waited for seconds, and an operator's replays.
const RESEND_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long a leader keeps its receiver without the store, if there is a standby. If the store is
/// only out of this replica's reach, the standby has taken over, and the two compete until then.
const LONGEST_OVERLAP: Duration = Duration::from_secs(60);

/// Makes `channel` keep its sent messages in `storage`, and gives the inbox of those that fail.
/// `None` if its platform reports no failures after a send.
pub(super) fn store_resends(
    channel: &mut dyn Channel,
    storage: &Storage,
    entry: &ChannelEntry,
    config: &Config,
) -> Option<InboxLayer> {
    // Without the channel's name, so that the bot finds its messages after a renaming.
    let bot = name_of(entry.kind, channel.bot_id().as_deref());
    let resend = channel.resend_mut()?;
    let inbox = config.inbox.layer(storage.clone(), format!("resend:{bot}"));
    let inbox = inbox
        .expect("the loader has checked the settings")
        .with_capacity(config.server.max_in_flight.get())
        .with_poll_interval(RESEND_POLL_INTERVAL)
        .with_resend_unknown(entry.common.retry.resend_unknown != Some(false));
    *resend = ResendLayer::new(storage.clone(), inbox.clone());
    Some(inbox)
}

pub(super) struct Replica {
    pub(super) inbox: BotInbox,
    resends: Option<InboxLayer>,
    /// Set while another replica runs the receiver, whose health then says nothing here.
    stands_by: AtomicBool,
    storage: Storage,
    /// A file is unavailable for all of its processes at once, so none takes over meanwhile.
    is_on_a_file: bool,
    group: String,
    member: u64,
    term: Duration,
    rate_limit: RateLimitLayer,
}

impl Replica {
    /// `None` while the state is in memory. `siblings` are the labels of the other channels that
    /// have the same bot id.
    pub(super) fn new(
        entry: &ChannelEntry,
        channel: &Arc<dyn Channel>,
        siblings: Vec<String>,
        config: &Config,
        assembly: &Assembly,
        resends: Option<InboxLayer>,
        rate_limit: RateLimitLayer,
    ) -> Option<Self> {
        let storage = assembly.storage.clone()?;
        let (store, is_on_a_file) = (storage.clone(), assembly.location.file.is_some());
        Some(Self {
            inbox: BotInbox::new(store, assembly, entry, config, channel, siblings),
            resends,
            stands_by: AtomicBool::new(false),
            storage,
            is_on_a_file,
            group: name_of(&entry.label, channel.bot_id().as_deref()),
            member: unique(),
            term: Duration::from_millis(config.inbox.lease_ms),
            rate_limit,
        })
    }

    pub(super) fn stands_by(&self) -> bool {
        self.stands_by.load(Ordering::Relaxed)
    }

    /// Serves the bot's inboxes, and stands for running its receiver, until this is dropped.
    pub(super) async fn run(&self, receiver: &Supervisor) {
        let resends = async {
            while self.resends.is_some() {
                self.attend_resends(self.term).await;
                sleep(self.term / 3).await;
            }
        };
        let inbox = self.inbox.run(self.member, self.term);
        tokio::join!(resends, inbox, self.attend(receiver));
    }

    /// Says in the roster that a process serves the inbox of resends, for `term` from now.
    async fn attend_resends(&self, term: Duration) {
        let Some(resends) = &self.resends else { return };
        let group = group_of(resends.name(), false);
        if let Err(error) = self.storage.attend(&group, self.member, term).await {
            tracing::debug!(error = format_args!("{error:#}"), "waiting for the store");
        }
    }

    /// Runs the receiver while this is the oldest replica, and takes its share of the bot's rates.
    async fn attend(&self, receiver: &Supervisor) {
        let (beat, mut led, mut confirmed_at) = (self.term / 5, false, Instant::now());
        let mut has_standby = false;
        loop {
            let asked_at = Instant::now();
            let members = self.members(receiver.is_backing_off());
            let leads = match timeout(2 * beat, members).await {
                Ok(Ok(members)) => {
                    let replicas = members.len().try_into().unwrap_or(u32::MAX);
                    self.rate_limit.set_replicas(replicas);
                    (confirmed_at, has_standby) = (asked_at, replicas > 1);
                    let leads = members.first() == Some(&self.member);
                    self.stands_by.store(!leads, Ordering::Relaxed);
                    leads
                }
                // Nobody can take over from a store that is down, and stopping could cost a session.
                _ if self.is_on_a_file || !has_standby => led,
                _ => led && confirmed_at.elapsed() < LONGEST_OVERLAP.max(self.term),
            };
            let group = &self.group;
            if leads && !led {
                tracing::debug!(group, "this process runs the receiver");
            } else if !leads && led {
                tracing::warn!(group, "leaving the receiver to another replica");
            }
            receiver.set_leads(leads);
            led = leads;
            sleep(beat).await;
        }
    }

    /// Renews this replica's term, and gives all the replicas, oldest first. A leader whose receiver
    /// `has_failed` joins again as the youngest, so that a standby takes over.
    async fn members(&self, has_failed: bool) -> Result<Vec<u64>, Error> {
        let attend = |term| self.storage.attend(&self.group, self.member, term);
        let members = attend(self.term).await?;
        if !has_failed || members.len() < 2 || members[0] != self.member {
            return Ok(members);
        }
        attend(Duration::ZERO).await?;
        attend(self.term).await
    }

    /// Leaves the roster, and waits for the turns of the stored messages.
    pub(super) async fn drain(&self) {
        tokio::join!(self.leave(), self.inbox.drain());
        // Last, since a turn's send may find that its failure has been reported already.
        if let Some(resends) = &self.resends {
            resends.handle().drain().await;
        }
    }

    pub(super) fn abort(&self) {
        self.inbox.abort();
        if let Some(resends) = &self.resends {
            resends.handle().abort();
        }
    }

    /// Lets the next replica start its receiver at once. Failing that, it waits out the term.
    async fn leave(&self) {
        let (member, term) = (self.member, Duration::ZERO);
        let leaving = self.storage.attend(&self.group, member, term);
        let resends = self.attend_resends(term);
        let inbox = self.inbox.leave(member);
        let all = async { tokio::join!(leaving, inbox, resends) };
        let _ = timeout(self.term / 5, all).await;
    }
}
