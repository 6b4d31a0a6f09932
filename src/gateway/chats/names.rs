//! Between an operator's name for a channel, and the platform and bot that a store has.
//!
//! A bot that the config no longer has, or whose platform cannot be asked, goes by `platform@bot`.

use std::sync::Arc;

use futures::future::join_all;

use crate::{
    Address,
    gateway::{
        ChatError, ChatRef,
        directory::{Directory, Listing, checked},
    },
};

/// The whole chat that a [`ChatRef`] names.
pub(super) struct Named {
    /// All that it may have had, the one with the given id last.
    pub(super) addresses: Vec<Address>,
    /// The error if nothing is stored under them. With no channel to check the name, a mistake would
    /// otherwise pass for a chat that is gone.
    pub(super) if_empty: Option<ChatError>,
}

impl Named {
    pub(super) async fn of(directory: &Directory, chat: &ChatRef) -> Result<Self, ChatError> {
        if chat.thread.is_some() {
            let problem = "name the chat without a thread: this is for all of its threads";
            return Err(ChatError::Invalid(problem.into()));
        }
        let unknown = match directory.channel(&chat.channel) {
            Ok(listing) => return Self::on(&listing, chat).await,
            Err(unknown) => unknown,
        };
        let Some((platform, bot)) = chat.channel.split_once('@') else {
            return Err(unknown);
        };
        let bot = Some(bot).filter(|it| !it.is_empty());
        for listing in directory.channels() {
            if listing.platform == platform
                && (listing.account().await).is_ok_and(|it| it.as_deref() == bot)
            {
                return Self::on(&listing, chat).await;
            }
        }
        let address = Address::new(platform, checked("chat", &chat.chat)?);
        let problem = format!("the store has no such chat, and {unknown}");
        Ok(Self {
            addresses: vec![bot.into_iter().fold(address, Address::with_account)],
            if_empty: Some(ChatError::UnknownChannel(problem)),
        })
    }

    async fn on(listing: &Listing, chat: &ChatRef) -> Result<Self, ChatError> {
        Ok(Self {
            addresses: listing.all_addresses(&chat.chat, None).await?,
            if_empty: None,
        })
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
