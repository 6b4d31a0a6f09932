use std::convert::Infallible;

use super::{Discord, gateway};
use crate::{
    channel::{Capability, Channel, ChannelFuture, ReceiverContext, macros::forward_to_inherent},
    message::BoxError,
    retry::PerRequestRetryLayer,
    turn::ParentLookup,
};

impl Channel for Discord {
    forward_to_inherent!(api.rest);

    fn retry(&self) -> PerRequestRetryLayer {
        PerRequestRetryLayer::discord()
    }

    fn parent_lookup(&self) -> Option<ParentLookup> {
        Some(self.parent_lookup())
    }

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[
            Edits,
            Typing,
            Reactions,
            Polls,
            Buttons,
            Uploads,
            Stickers,
            Emoji,
            IdempotentSends,
        ]
    }

    fn run(&self, context: ReceiverContext) -> ChannelFuture<'_, Infallible, BoxError> {
        let mut discord = self.clone();
        discord.health = context.health;
        discord.cursor = context.cursor;
        discord.menus.get_or_insert(context.menus);
        Box::pin(async move { Err(gateway::run(discord, context.intake, true).await.into()) })
    }

    fn setup_problems(&self) -> ChannelFuture<'_, Vec<String>> {
        Box::pin(self.setup_problems())
    }

    fn bot_id(&self) -> Option<String> {
        Some(self.api.account.to_string())
    }
}
