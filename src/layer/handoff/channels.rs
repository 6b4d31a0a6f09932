use bytes::Bytes;
use futures::future::BoxFuture;

use crate::message::{Delivery, Error, Inbound, Receipts};

/// How a handoff reaches from one channel into another.
///
/// A `channel` is the [name](super::HandoffLayer::with_channel) of a chat's channel. The staff
/// chat's is the channel of the address that the layer was made with.
#[auto_impl::auto_impl(Arc)]
pub trait Channels: Send + Sync + 'static {
    /// Sends to the staff chat, as the service of a `ChunkLayer` does. The receipts must have the
    /// ids by which a reply names the messages.
    fn post(&self, delivery: Delivery) -> BoxFuture<'_, Result<Receipts, Error>>;

    /// Gives `message` to the whole stack of `channel`, as a receiver does.
    fn submit(&self, channel: &str, message: Inbound) -> BoxFuture<'_, Result<(), Error>>;

    /// Fetches a file that came in on `channel`. By default it fails, so files are only named.
    fn download(
        &self,
        channel: &str,
        reference: &str,
        max_bytes: usize,
    ) -> BoxFuture<'_, Result<Bytes, Error>> {
        let _ = (channel, reference, max_bytes);
        Box::pin(async { Err(Error::new("the channel fetches no files")) })
    }

    /// Whether `channel` can post a file from its bytes. By default none can.
    fn takes_files(&self, channel: &str) -> bool {
        let _ = channel;
        false
    }

    /// Asks the platform for the name of the sender of `message`, where its events leave that out.
    /// The message has only its address and its sender.
    fn sender_name(&self, channel: &str, message: Inbound) -> BoxFuture<'_, Option<String>> {
        let _ = (channel, message);
        Box::pin(async { None })
    }
}
