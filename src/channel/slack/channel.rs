use std::convert::Infallible;

use super::{Slack, scopes, socket_mode};
use crate::{
    channel::{
        Capability, Channel, ChannelFuture, Intake, ReceiverContext, Webhook,
        macros::forward_to_inherent,
    },
    message::BoxError,
};

impl Channel for Slack {
    forward_to_inherent!(api.rest);

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[Edits, Typing, Reactions, Buttons, Uploads, Emoji]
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
                Some(_) => Err(socket_mode::run(slack, context.intake, true).await.into()),
                None => Ok(slack.health.watch_credentials(|| slack.identify()).await),
            }
        })
    }

    fn setup_problems(&self) -> ChannelFuture<'_, Vec<String>> {
        Box::pin(async {
            let granted = self.api.scopes().await?;
            Ok(granted.as_deref().map(scopes::problems).unwrap_or_default())
        })
    }

    fn look_up_bot_id(&self) -> Option<ChannelFuture<'_, Option<String>>> {
        Some(Box::pin(async {
            Ok(Some(self.api.bot().await?.user_id.clone()))
        }))
    }
}
