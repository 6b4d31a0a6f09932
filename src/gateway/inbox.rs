//! A channel's inbox, which belongs to its bot, so that a message is never answered with another
//! bot's token.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use tokio::time::sleep;
use tower::{Layer, Service, service_fn};

use super::{
    Config,
    assembly::Assembly,
    config::ChannelEntry,
    inbox_name::{Claimant, OwnInbox, name_of},
    storage::Storage,
};
use crate::{
    Error, Inbound, InboxLayer,
    channel::{Capability, Channel, Reconnect},
    inbox::{Inbox, InboxHandle, InboxStore, Insertion, NewEntry},
    message::BoxBot,
    retry::Backoff,
    util::DedupeKey,
};

/// On one machine a new message wakes the inbox, so polling finds only retries and replays.
const POLL_INTERVAL_FOR_A_FILE: Duration = Duration::from_millis(250);
/// This delays a message that reaches a replica other than the one that holds its chat.
const POLL_INTERVAL_FOR_A_SERVER: Duration = Duration::from_millis(50);

/// The inbox layer of one channel. An [`Inbox`] starts on its backlog as soon as it exists, so this
/// makes one only when the channel is served and the bot's id is known.
#[derive(Clone)]
pub(super) struct BotInbox(Arc<State>);

type MakeLayer = Box<dyn Fn(Arc<dyn InboxStore>, &str) -> InboxLayer + Send + Sync>;

struct State {
    /// From the settings.
    bot_id: Option<String>,
    /// Otherwise from the platform, or from the address of the first message if that comes sooner.
    lookup: Option<Arc<dyn Channel>>,
    storage: Storage,
    claimant: Claimant,
    layer: MakeLayer,
    /// The stack below the inbox, once that has been built.
    inner: OnceLock<BoxBot>,
    is_served: AtomicBool,
    started: OnceLock<(Worker, OwnInbox)>,
    /// Takes what the program sends while this process serves nothing, as `tower-reply send` does.
    without_worker: OnceLock<Inbox>,
    /// For the bot's other inboxes, by name. They get no new messages.
    inherited: Mutex<BTreeMap<String, Worker>>,
}

struct Worker {
    inbox: Inbox,
    handle: InboxHandle,
}

impl BotInbox {
    pub(super) fn new(
        storage: Storage,
        assembly: &Assembly,
        entry: &ChannelEntry,
        config: &Config,
        channel: &Arc<dyn Channel>,
        siblings: Vec<String>,
    ) -> Self {
        let settings = config.inbox.clone();
        let capacity = config.server.max_in_flight.get();
        let resends = channel
            .capabilities()
            .contains(&Capability::IdempotentSends)
            || entry.common.retry.resend_unknown != Some(false);
        let poll_interval = match assembly.location.file.is_some() {
            true => POLL_INTERVAL_FOR_A_FILE,
            false => POLL_INTERVAL_FOR_A_SERVER,
        };
        let outages = assembly.outages.clone();
        let layer = move |store: Arc<dyn InboxStore>, name: &str| {
            settings
                .layer(store, name)
                .expect("the loader has checked the settings")
                .with_capacity(capacity)
                .with_outage_tracker(outages.clone())
                .with_poll_interval(poll_interval)
                .with_resend_unknown(resends)
        };
        let claimant = Claimant {
            siblings,
            shares_id: channel.shares_bot_id(),
            label: entry.label.clone(),
        };
        Self(Arc::new(State {
            bot_id: channel.bot_id(),
            storage,
            claimant,
            lookup: channel.look_up_bot_id().map(|_| channel.clone()),
            layer: Box::new(layer),
            inner: OnceLock::new(),
            is_served: AtomicBool::new(false),
            started: OnceLock::new(),
            without_worker: OnceLock::new(),
            inherited: Mutex::default(),
        }))
    }

    /// Serves the bot's inboxes, and says so in the roster for `term` at a time. It never ends.
    pub(super) async fn run(&self, member: u64, term: Duration) {
        self.0.is_served.store(true, Ordering::Relaxed);
        let attend = async {
            loop {
                let Some((_, own)) = self.0.started.get() else {
                    sleep(POLL_INTERVAL_FOR_A_FILE).await;
                    continue;
                };
                if let Err(error) = self.attend(own, member, term).await {
                    tracing::debug!(error = format_args!("{error:#}"), "waiting for the store");
                }
                sleep(term / 3).await;
            }
        };
        tokio::join!(self.start(), attend);
    }

    async fn attend(&self, own: &OwnInbox, member: u64, term: Duration) -> Result<(), Error> {
        let storage = &self.0.storage;
        storage.attend(&own.group().await?, member, term).await?;
        // Each time, since a replay puts a dead letter back in the inbox that it came from.
        let waiting = storage.backlog().await?.entries.into_keys();
        for name in waiting.filter(|name| own.inherits(name)) {
            self.inherited().entry(name).or_insert_with_key(|inbox| {
                tracing::info!(inbox, "answering what the bot got under another name");
                self.worker(storage.clone(), inbox)
            });
        }
        Ok(())
    }

    /// Takes this process out of the roster of the bot's inboxes.
    pub(super) async fn leave(&self, member: u64) -> Result<(), Error> {
        if let Some((_, own)) = self.0.started.get() {
            let (storage, group) = (&self.0.storage, own.group().await?);
            storage.attend(&group, member, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Starts the inbox, once the bot's id is known.
    async fn start(&self) {
        let Some(channel) = &self.0.lookup else {
            self.start_as(None);
            return;
        };
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
        let mut reconnect = Reconnect::new(backoff);
        while self.0.started.get().is_none()
            && let Some(lookup) = channel.look_up_bot_id()
        {
            match lookup.await {
                Ok(Some(bot_id)) => _ = self.start_as(Some(&bot_id)),
                Ok(None) => {
                    return tracing::warn!(
                        "the platform does not name the bot, so its backlog waits for a message"
                    );
                }
                Err(error) => {
                    tracing::warn!(%error, "the backlog waits until the platform names the bot");
                    sleep(reconnect.after_failure(error.retry_after())).await;
                }
            }
        }
    }

    /// Whether it would take `message` for a redelivery. Nothing is stored.
    pub(super) async fn knows(&self, message: &Inbound) -> Result<bool, Error> {
        let Some(key) = DedupeKey::of(message) else {
            return Ok(false);
        };
        let (own, name) = self.own_inbox(message.address().account());
        // A store looks for the key before it finds that there is no room.
        let entry = NewEntry::new("", "").with_key(key, Duration::ZERO);
        Ok(own.insert(&name, entry, 0).await? == Insertion::Duplicate)
    }

    /// Waits for the turns of the messages that are due.
    pub(super) async fn drain(&self) {
        join_all(self.handles().iter().map(InboxHandle::drain)).await;
    }

    pub(super) fn stop_starting_turns(&self) {
        self.handles()
            .iter()
            .for_each(InboxHandle::stop_starting_turns);
    }

    pub(super) fn abort(&self) {
        self.handles().iter().for_each(InboxHandle::abort);
    }

    fn handles(&self) -> Vec<InboxHandle> {
        let own = self.0.started.get().map(|(worker, _)| worker);
        let inherited = self.inherited();
        let workers = own.into_iter().chain(inherited.values());
        workers.map(|worker| worker.handle.clone()).collect()
    }

    fn inherited(&self) -> MutexGuard<'_, BTreeMap<String, Worker>> {
        let inherited = self.0.inherited.lock();
        inherited.unwrap_or_else(PoisonError::into_inner)
    }

    fn start_as(&self, learnt: Option<&str>) -> &(Worker, OwnInbox) {
        self.0.started.get_or_init(|| {
            let (own, name) = self.own_inbox(learnt);
            (self.worker(Arc::new(own.clone()), &name), own)
        })
    }

    fn own_inbox(&self, learnt: Option<&str>) -> (OwnInbox, String) {
        let state = &*self.0;
        let learnt = learnt.filter(|_| state.lookup.is_some());
        let bot_id = learnt.or(state.bot_id.as_deref());
        let own = OwnInbox::new(state.storage.clone(), state.claimant.clone(), bot_id);
        (own, name_of(&state.claimant.label, bot_id))
    }

    fn inbox_for(&self, message: &Inbound) -> &Inbox {
        let (state, account) = (&*self.0, message.address().account());
        if !message.kind().is_made_by_program() || state.is_served.load(Ordering::Relaxed) {
            return &self.start_as(account).0.inbox;
        }
        state.without_worker.get_or_init(|| {
            let (own, name) = self.own_inbox(account);
            (state.layer)(Arc::new(own), &name).without_worker()
        })
    }

    fn worker(&self, store: Arc<dyn InboxStore>, name: &str) -> Worker {
        let layer = (self.0.layer)(store, name);
        let inner = self.0.inner.get();
        let inner = inner.expect("a channel's stack is built before it is served");
        Worker {
            inbox: layer.layer(inner.clone()),
            handle: layer.handle(),
        }
    }
}

impl Layer<BoxBot> for BotInbox {
    type Service = BoxBot;

    fn layer(&self, inner: BoxBot) -> BoxBot {
        self.0.inner.get_or_init(|| inner);
        let this = self.clone();
        // An inbox is always ready, and must be called at once to keep the order of a chat.
        BoxBot::new(service_fn(move |message: Inbound| {
            this.inbox_for(&message).clone().call(message)
        }))
    }
}
