//! Submits a send, and tells a repeat.

use std::time::Duration;

use crate::{
    Address, Error, Inbound, Outcome,
    channel::Recent,
    gateway::{Config, directory::Listing},
    util::{DedupeKey, Tickets},
};

/// Says whether it is a duplicate.
pub(super) async fn submit(listing: &Listing, message: Inbound) -> Result<bool, Error> {
    let turn = message.turn().clone();
    listing.submit(message).await?;
    Ok(turn.get() == Some(Outcome::Duplicate))
}

/// The ids that a channel without an inbox has taken. Dedupe forgets one sooner than a scheduled job
/// tries again.
pub(in crate::gateway) struct SentIds {
    taken: Recent<Option<DedupeKey>, ()>,
    order: Tickets<Address>,
}

impl SentIds {
    pub(in crate::gateway) fn new(config: &Config) -> Self {
        Self {
            taken: Recent::new(Duration::from_millis(config.inbox.keep_keys_ms)),
            order: Tickets::default(),
        }
    }

    pub(in crate::gateway) fn knows(&self, message: &Inbound) -> bool {
        self.taken.get(DedupeKey::of(message)).is_some()
    }

    /// Says whether it is a duplicate.
    pub(super) async fn submit_once(
        &self,
        listing: &Listing,
        message: Inbound,
    ) -> Result<bool, Error> {
        let key = DedupeKey::of(&message);
        // A repeat has to wait, since the first may yet be refused.
        let mut ticket = self.order.take(message.address().clone());
        ticket.wait().await;
        if self.knows(&message) {
            return Ok(true);
        }
        let is_duplicate = submit(listing, message).await?;
        self.taken.set(key, Some(()));
        Ok(is_duplicate)
    }
}
