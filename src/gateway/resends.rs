//! A channel's replies that failed after the platform had accepted them, in the gateway's store.

use std::time::Duration;

use super::{
    Config,
    config::ChannelEntry,
    inbox_name::{group_of, name_of},
    storage::Storage,
};
use crate::{
    InboxLayer,
    channel::{Channel, resend::ResendLayer},
    inbox::InboxHandle,
};

/// Polling only has to find resends that waited for seconds, and an operator's replays.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Resends {
    storage: Storage,
    inbox: InboxLayer,
}

impl Resends {
    /// Makes `channel` keep its sent messages in `storage`. `None` if its platform reports no
    /// failures after a send.
    pub(super) fn attach(
        channel: &mut dyn Channel,
        storage: &Storage,
        entry: &ChannelEntry,
        config: &Config,
    ) -> Option<Self> {
        // Without the channel's name, so that the bot finds its messages after a renaming.
        let bot = name_of(entry.kind, channel.bot_id().as_deref());
        let resend = channel.resend_mut()?;
        let inbox = config
            .inbox
            .layer(storage.clone(), format!("resend:{bot}"))
            .expect("the loader has checked the settings")
            .with_capacity(config.server.max_in_flight.get())
            .with_poll_interval(POLL_INTERVAL)
            .with_resend_unknown(entry.common.retry.resend_unknown != Some(false));
        *resend = ResendLayer::new(storage.clone(), inbox.clone());
        let storage = storage.clone();
        Some(Self { storage, inbox })
    }

    /// Says in the roster that a process serves the inbox, for `term` from now.
    pub(super) async fn attend(&self, member: u64, term: Duration) {
        let group = group_of(self.inbox.name(), false);
        if let Err(error) = self.storage.attend(&group, member, term).await {
            tracing::debug!(error = format_args!("{error:#}"), "waiting for the store");
        }
    }

    pub(super) fn handle(&self) -> InboxHandle {
        self.inbox.handle()
    }
}
