use super::Line;
use crate::{
    channel::{Capability, Channel, ChannelFuture, Downloader, Intake, Webhook},
    markup::Format,
    message::BoxSink,
    rate_limit::RateLimitLayer,
};

impl Channel for Line {
    fn format(&self) -> Format {
        self.format()
    }

    fn sink(&self) -> BoxSink {
        BoxSink::new(self.sink())
    }

    fn rate_limit(&self) -> RateLimitLayer {
        self.rate_limit()
    }

    fn downloader(&self) -> Option<Downloader> {
        Some(self.downloader())
    }

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[Typing, Emoji]
    }

    fn identify(&self) -> ChannelFuture<'_, String> {
        Box::pin(self.identify())
    }

    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        Some(self.webhook(intake))
    }

    fn look_up_bot_id(&self) -> Option<ChannelFuture<'_, Option<String>>> {
        Some(Box::pin(async {
            self.identify().await?;
            Ok(self.bot_id.get().cloned())
        }))
    }
}
