//! Between an operator's name for a channel, and the platform and bot that a store has.
//!
//! A bot that the config no longer has, or whose platform cannot be asked, goes by `platform@bot`.

use std::sync::Arc;

use futures::future::join_all;

use crate::{
    Address,
    gateway::{
        ChatError, ChatRef,
        directory::{Directory, Listing},
    },
};

/// The whole chat that `chat` names.
pub(super) async fn address_of(
    directory: &Directory,
    chat: &ChatRef,
) -> Result<Address, ChatError> {
    if chat.thread.is_some() {
        let problem = "name the chat without a thread: this is for all of its threads";
        return Err(ChatError::Invalid(problem.into()));
    }
    match chat.channel.split_once('@') {
        Some((platform, "")) => Ok(Address::new(platform, &chat.chat)),
        Some((platform, bot)) => Ok(Address::new(platform, &chat.chat).with_account(bot)),
        None => directory.address(chat).await,
    }
}

/// Each channel, with its bot's account.
pub(super) struct Labels(Vec<(Arc<Listing>, Option<String>)>);

impl Labels {
    pub(super) async fn of(directory: &Directory) -> Self {
        let channels = directory.channels();
        let lookups = Vec::from_iter(channels.iter().map(|it| it.account()));
        let accounts = join_all(lookups).await;
        let mut labels = Vec::new();
        for (channel, account) in channels.into_iter().zip(accounts) {
            match account {
                Ok(account) => labels.push((channel, account)),
                Err(error) => {
                    let (channel, error) = (&channel.label, format_args!("{error:#}"));
                    tracing::warn!(channel, error, "listing a channel's chats by its bot's id");
                }
            }
        }
        Self(labels)
    }

    pub(super) fn channel_of(&self, chat: &Address) -> String {
        let (platform, bot) = (chat.channel(), chat.account());
        let mut labels = self.0.iter();
        match labels.find(|(it, account)| it.platform == platform && account.as_deref() == bot) {
            Some((channel, _)) => channel.label.clone(),
            None => format!("{platform}@{}", bot.unwrap_or_default()),
        }
    }
}
