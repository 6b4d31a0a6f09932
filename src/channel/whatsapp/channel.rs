use super::WhatsApp;
use crate::{
    channel::{
        Capability, Channel, ChannelFuture, Downloader, Intake, Webhook, resend::ResendLayer,
    },
    markup::Format,
    message::BoxSink,
    rate_limit::RateLimitLayer,
};

impl Channel for WhatsApp {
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
        &[Typing, Reactions, Uploads, Emoji]
    }

    fn identify(&self) -> ChannelFuture<'_, String> {
        Box::pin(self.identify())
    }

    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        Some(self.webhook(intake))
    }

    fn bot_id(&self) -> Option<String> {
        Some(self.phone_number_id.to_string())
    }

    fn resend_mut(&mut self) -> Option<&mut ResendLayer> {
        Some(&mut self.resend)
    }

    fn failed_receipts(&self) -> Option<u64> {
        Some(self.failed_receipts())
    }
}
