use std::convert::Infallible;

use super::Slack;
use crate::{
    channel::{Capability, Channel, ChannelFuture, Downloader, Intake, ReceiverContext, Webhook},
    markup::Format,
    message::{BoxError, BoxSink},
    rate_limit::RateLimitLayer,
};

impl Channel for Slack {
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
        &[Edits, Typing, Reactions, Uploads, Emoji]
    }

    fn identify(&self) -> ChannelFuture<'_, String> {
        Box::pin(self.identify())
    }

    /// With both a secret and an app token, a bot loses nothing while its app is switched between
    /// the webhook and Socket Mode.
    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        self.signing_key.is_some().then(|| self.webhook(intake))
    }

    fn run(&self, context: ReceiverContext) -> ChannelFuture<'_, Infallible, BoxError> {
        let mut slack = self.clone();
        slack.health = context.health;
        Box::pin(async move {
            match slack.app_token {
                Some(_) => Err(slack.listen(context.intake).await.into()),
                None => Ok(slack.health.watch_credentials(|| slack.identify()).await),
            }
        })
    }

    fn look_up_bot_id(&self) -> Option<ChannelFuture<'_, Option<String>>> {
        Some(Box::pin(async {
            Ok(Some(self.identity.get(&self.api).await?.user_id.clone()))
        }))
    }
}
