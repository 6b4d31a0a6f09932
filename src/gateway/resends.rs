//! A channel's replies that failed after the platform had accepted them, in the gateway's store.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    Config,
    channels::{Http, Platform},
    config::ChannelEntry,
    inbox_name::{group_of, name_of},
    storage::Storage,
};
use crate::{InboxLayer, channel::resend::ResendLayer, inbox::InboxHandle};

/// Only waits of seconds and an operator's replays are found by looking.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Resends {
    storage: Storage,
    inbox: InboxLayer,
}

impl Resends {
    /// Also gives the platform to connect. `None` if it reports no failures after a send.
    pub(super) fn new(
        storage: &Storage,
        entry: &ChannelEntry,
        config: &Config,
        http: &Http,
    ) -> Option<(Self, Box<dyn Platform>)> {
        // Without the channel's name, so that the bot finds it under any.
        let bot = name_of(entry.kind, entry.platform.bot_id(http).as_deref());
        let inbox = config
            .inbox
            .layer(storage.clone(), format!("resend:{bot}"))
            .expect("the loader has checked the settings")
            .with_capacity(config.server.max_in_flight.get())
            .with_poll_interval(POLL_INTERVAL)
            .with_resend_unknown(entry.common.retry.resend_unknown != Some(false));
        let resend = ResendLayer::new(storage.clone(), inbox.clone());
        let platform = entry.platform.with_resend(resend)?;
        let storage = storage.clone();
        Some((Self { storage, inbox }, platform))
    }

    /// Says in the roster that a process serves the inbox, for `term` from now.
    pub(super) async fn attend(&self, member: u64, term: Duration) {
        let group = group_of(self.inbox.name(), false);
        if let Err(error) = self.storage.attend(&group, member, term).await {
            tracing::debug!(error = format_args!("{error:#}"), "waiting for the store");
        }
    }

    /// Keeps saying so. It never ends.
    pub(super) async fn keep_attending(&self, member: u64, term: Duration) {
        loop {
            self.attend(member, term).await;
            sleep(term / 3).await;
        }
    }

    pub(super) fn handle(&self) -> InboxHandle {
        self.inbox.handle()
    }
}
