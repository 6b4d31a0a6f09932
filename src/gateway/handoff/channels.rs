//! Lets the handoff reach from one channel into another.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

use crate::{
    Address, Delivery, Error, Inbound,
    channel::Capability,
    gateway::{
        ChatError,
        directory::{Directory, Listing},
    },
    handoff::Channels,
    message::Receipts,
    util::call_ready,
};

/// The channels by their labels.
pub(super) struct GatewayChannels {
    pub(super) directory: Directory,
    pub(super) staff: String,
}

impl GatewayChannels {
    fn listing(&self, label: &str) -> Result<Arc<Listing>, Error> {
        // An address has its channel in lower case.
        let is_staff = label.eq_ignore_ascii_case(&self.staff);
        let label = if is_staff { &self.staff } else { label };
        self.directory.channel(label).map_err(plain_error)
    }
}

/// Keeps the cause, by which an inbox knows whether to try again.
fn plain_error(error: ChatError) -> Error {
    match error {
        ChatError::Unavailable(error) => error,
        other => Error::new(other),
    }
}

/// The layer knows the staff chat only by its label and its id, and not the bot's account.
fn readdressed(delivery: Delivery, address: Address) -> Delivery {
    let mut new = Delivery::markdown(address, "").with_turn(delivery.turn().clone());
    if let Some(id) = delivery.id() {
        new = new.with_id(id);
    }
    if let Some(id) = delivery.reply_to() {
        new = new.with_reply_to(id);
    }
    new.with_content(delivery.into_content())
}

impl Channels for GatewayChannels {
    fn post(&self, delivery: Delivery) -> BoxFuture<'_, Result<Receipts, Error>> {
        Box::pin(async move {
            let (listing, chat) = (self.listing(&self.staff)?, delivery.address().clone());
            let address = listing.address(chat.chat(), chat.thread()).await;
            let delivery = readdressed(delivery, address.map_err(plain_error)?);
            call_ready(&mut listing.sink(), delivery).await
        })
    }

    fn submit(&self, channel: &str, message: Inbound) -> BoxFuture<'_, Result<(), Error>> {
        let listing = self.listing(channel);
        Box::pin(async move { listing?.submit(message).await })
    }

    fn download(
        &self,
        channel: &str,
        reference: &str,
        max_bytes: usize,
    ) -> BoxFuture<'_, Result<Bytes, Error>> {
        let (listing, reference) = (self.listing(channel), reference.to_owned());
        Box::pin(async move {
            let downloader = listing?.downloader();
            let downloader =
                downloader.ok_or_else(|| Error::new("the channel fetches no files"))?;
            downloader.fetch_with_retries(&reference, max_bytes).await
        })
    }

    fn takes_files(&self, channel: &str) -> bool {
        let listing = self.listing(channel);
        listing.is_ok_and(|it| it.channel.capabilities().contains(&Capability::Uploads))
    }

    fn sender_name(&self, channel: &str, mut message: Inbound) -> BoxFuture<'_, Option<String>> {
        let downloader = self.listing(channel).ok().and_then(|it| it.downloader());
        Box::pin(async move {
            downloader?.look_up(&mut message).await;
            message.sender().name().map(Into::into)
        })
    }
}
