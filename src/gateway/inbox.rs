//! A channel's inbox, which is named after its bot, so that a message is never answered with
//! another bot's token.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tower::{Layer, Service, service_fn};

use super::{Config, channels::BotIdLookup, config::ChannelEntry, storage::Storage};
use crate::{
    Inbound, InboxLayer,
    inbox::{Inbox, InboxHandle},
    message::BoxBot,
    retry::Backoff,
    transport::BoxHttp,
};

/// On one machine, only retries and an operator's replays are found by looking.
const POLL_INTERVAL_FOR_A_FILE: Duration = Duration::from_millis(250);
/// This delays a message that reaches a replica other than the one that holds its chat.
const POLL_INTERVAL_FOR_A_SERVER: Duration = Duration::from_millis(50);

pub(super) fn name_of(label: &str, bot_id: Option<&str>) -> String {
    bot_id.map_or_else(|| label.into(), |id| format!("{label}@{id}"))
}

/// An inbox takes up its backlog as soon as it exists. So it is made only when the channel is
/// served, and the bot's id is known.
#[derive(Clone)]
pub(super) struct BotInbox(Arc<Parts>);

type LayerForBot = Box<dyn Fn(Option<&str>) -> InboxLayer + Send + Sync>;

struct Parts {
    /// From the settings.
    bot_id: Option<String>,
    /// Otherwise from the platform, or from the address of the first message if that comes sooner.
    lookup: Option<BotIdLookup>,
    layer: LayerForBot,
    turns: BoxBot,
    started: OnceLock<(Inbox, InboxHandle)>,
}

impl BotInbox {
    pub(super) fn new(
        storage: Storage,
        is_on_a_file: bool,
        entry: &ChannelEntry,
        config: &Config,
        http: &BoxHttp,
        turns: BoxBot,
    ) -> Self {
        let (label, settings) = (entry.label(), config.inbox.clone());
        let capacity = config.server.max_in_flight.get();
        let resends =
            entry.platform.ignores_repeats() || entry.common.retry.resend_unknown != Some(false);
        let poll_interval = match is_on_a_file {
            true => POLL_INTERVAL_FOR_A_FILE,
            false => POLL_INTERVAL_FOR_A_SERVER,
        };
        let layer = move |bot_id: Option<&str>| {
            (settings.layer(storage.clone(), name_of(&label, bot_id)))
                .expect("the loader has checked the settings")
                .with_capacity(capacity)
                .with_poll_interval(poll_interval)
                .with_resend_unknown(resends)
        };
        Self(Arc::new(Parts {
            bot_id: entry.platform.bot_id(http),
            lookup: entry.platform.bot_id_lookup(&entry.common, http),
            layer: Box::new(layer),
            turns,
            started: OnceLock::new(),
        }))
    }

    pub(super) fn service(&self) -> BoxBot {
        let this = self.clone();
        // An inbox is always ready, and must be called at once to keep the order of a chat.
        BoxBot::new(service_fn(move |message: Inbound| {
            let mut inbox = this.start_as(message.address().account()).clone();
            inbox.call(message)
        }))
    }

    /// Takes up the backlog, as soon as it is known whose that is.
    pub(super) async fn start(&self) {
        let Some(lookup) = &self.0.lookup else {
            self.start_as(None);
            return;
        };
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
        let mut failures = 0_u32;
        while self.handle().is_none() {
            match lookup().await {
                Ok(Some(bot_id)) => _ = self.start_as(Some(&bot_id)),
                Ok(None) => {
                    return tracing::warn!(
                        "the platform does not name the bot, so its backlog waits for a message"
                    );
                }
                Err(error) => {
                    tracing::warn!(%error, "the backlog waits until the platform names the bot");
                    failures = failures.saturating_add(1);
                    let named = error.retry_after().unwrap_or_default();
                    tokio::time::sleep(backoff.delay(failures, 0.5).max(named)).await;
                }
            }
        }
    }

    /// `None` until it has started.
    pub(super) fn handle(&self) -> Option<&InboxHandle> {
        self.0.started.get().map(|(_, handle)| handle)
    }

    fn start_as(&self, learnt: Option<&str>) -> &Inbox {
        let parts = &*self.0;
        let (inbox, _) = parts.started.get_or_init(|| {
            let learnt = learnt.filter(|_| parts.lookup.is_some());
            let layer = (parts.layer)(learnt.or(parts.bot_id.as_deref()));
            (layer.layer(parts.turns.clone()), layer.handle())
        });
        inbox
    }
}
