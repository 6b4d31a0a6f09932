use std::convert::Infallible;

use super::Discord;
use crate::{
    channel::{Capability, Channel, ChannelFuture, Downloader, ReceiverContext},
    markup::Format,
    message::{BoxError, BoxSink},
    rate_limit::RateLimitLayer,
    retry::PerRequestRetryLayer,
};

impl Channel for Discord {
    fn format(&self) -> Format {
        self.format()
    }

    fn sink(&self) -> BoxSink {
        BoxSink::new(self.sink())
    }

    fn rate_limit(&self) -> RateLimitLayer {
        self.rate_limit()
    }

    fn retry(&self) -> PerRequestRetryLayer {
        PerRequestRetryLayer::discord()
    }

    fn downloader(&self) -> Option<Downloader> {
        Some(self.downloader())
    }

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[
            Edits,
            Typing,
            Reactions,
            Polls,
            Uploads,
            Emoji,
            IdempotentSends,
        ]
    }

    fn identify(&self) -> ChannelFuture<'_, String> {
        Box::pin(self.identify())
    }

    fn run(&self, context: ReceiverContext) -> ChannelFuture<'_, Infallible, BoxError> {
        let mut discord = self.clone();
        discord.health = context.health;
        Box::pin(async move { Err(discord.listen(context.intake).await.into()) })
    }

    fn bot_id(&self) -> Option<String> {
        Some(self.api.account.to_string())
    }
}
