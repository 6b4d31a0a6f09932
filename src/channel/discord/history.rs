//! Reads a channel's earlier messages, and adds them to a message.

use http::Method;
use serde_json::Value;
use tokio::time::Instant;

use super::{Discord, directory::LIFETIME};
use crate::{
    channel::inbound::with_quoted,
    message::{Attachment, Inbound, Quote, SendError},
};

/// The earlier messages of a channel.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub(super) discord: &'a Discord,
    pub(super) channel: &'a str,
}

impl History<'_> {
    /// `rest` follows `/messages` in the path. `Null` if the message is gone, or the bot may not read it.
    pub(super) async fn get(self, rest: &str) -> Result<Value, SendError> {
        const UNKNOWN_MESSAGE: u64 = 10008;
        let Self { discord, channel } = self;
        let refused = discord.closed_histories.get(channel.to_owned());
        if refused.is_some_and(|time| time.elapsed() < LIFETIME) {
            return Ok(Value::Null);
        }
        let path = format!("/channels/{channel}/messages{rest}");
        match discord.api.call(Method::GET, &path, None).await {
            Err(refusal) if refusal.detail == Some(UNKNOWN_MESSAGE) => Ok(Value::Null),
            Err(refusal) if refusal.error.is_permanent() => {
                discord.warnings.history_is_closed();
                (discord.closed_histories).set(channel.to_owned(), Some(Instant::now()));
                Ok(Value::Null)
            }
            answer => Ok(answer?),
        }
    }
}

pub(super) fn add_quote(message: &mut Inbound, quote: Quote, files: Vec<Attachment>) {
    let blank = Inbound::new(message.address().clone(), "", "");
    let mut added = with_quoted(blank, quote, files);
    message.quotes_mut().append(added.quotes_mut());
    message.attachments_mut().append(added.attachments_mut());
}
