use std::time::Duration;

use futures::{TryStreamExt, stream::FuturesUnordered};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::{names::Named, stores::Stores};
use crate::{
    Address, Error,
    gateway::{ChatError, ChatRef, Gateway, connected::Connected},
    inbox,
    session::SessionKey,
    store::{Erase, chat_prefix},
};

/// Time for the requests that a dropped turn had under way, and for its end hooks.
const SETTLING_TIME: Duration = Duration::from_millis(250);
const ERASER_TIMEOUT: Duration = Duration::from_secs(60);
/// These share a flush of the disk, in a chat of many threads.
const DELETED_AT_ONCE: usize = 64;

/// What [`Gateway::erase_chat`] has removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Erased {
    /// Histories.
    pub sessions: u64,
    /// Messages that were waiting, or being answered.
    pub waiting: u64,
    /// Messages that had been given up.
    pub dead_letters: u64,
}

impl Gateway {
    /// Removes all that is stored of a chat and its threads, under any of its ids: histories and
    /// their media, waiting messages, dead letters, and the records of the layers, the channel and each
    /// [eraser](crate::gateway::GatewayBuilder::with_eraser).
    ///
    /// The chat's turns are dropped, on every replica, and so is a message that arrives meanwhile.
    /// If a process that has died holds the chat, this waits for `store.lease_ms`. After an error,
    /// or if the future is dropped, call it again to finish.
    ///
    /// A name such as `telegram@4242` that fits no channel and no stored chat is an
    /// [`UnknownChannel`](ChatError::UnknownChannel).
    pub async fn erase_chat(&self, chat: &ChatRef) -> Result<Erased, ChatError> {
        let named = Named::of(&self.assembly.directory, chat).await?;
        let erased = self.erase(&named.addresses).await;
        let erased = erased.map_err(ChatError::Unavailable)?;
        // Only now, since an erase that failed may have left nothing but records.
        if let Some(error) = named.if_empty.filter(|_| erased == Erased::default()) {
            return Err(error);
        }
        let Erased {
            sessions,
            waiting,
            dead_letters,
        } = erased;
        tracing::info!(
            channel = named.addresses.last().map(Address::channel),
            sessions,
            waiting,
            dead_letters,
            "erased a chat"
        );
        Ok(erased)
    }

    async fn erase(&self, addresses: &[Address]) -> Result<Erased, Error> {
        let location = &self.assembly.location;
        if let Some(file) = &location.file {
            file.ensure_open().await.map_err(Error::new)?;
        }
        let stores = Stores::new(self, location.storage.clone());
        let (mut erased, mut records) = (Erased::default(), Ok(()));
        // A turn that begins during the first round can still read the history. The second round
        // drops that one, and removes what the turns of the first wrote as they ended.
        for is_first in [true, false] {
            let (mut was_busy, mut sessions) = (false, 0);
            records = Ok(());
            for chat in addresses {
                was_busy |= self.drop_turns(&stores, chat, &mut erased).await?;
                // An eraser that fails must not keep the history stored.
                records = records.and(self.erase_records(chat).await);
                sessions += delete_sessions(&stores, chat).await?;
            }
            erased.sessions = erased.sessions.max(sessions);
            if is_first && was_busy {
                sleep(SETTLING_TIME).await;
            }
        }
        // A channel's records lead from one address to the others, so a repeat needs them.
        if records.is_ok() {
            records = self.erase_in_channels(addresses).await;
        }
        location.erase_deleted().await?;
        records.map(|()| erased)
    }

    /// Says whether any may have been running.
    async fn drop_turns(
        &self,
        stores: &Stores,
        chat: &Address,
        erased: &mut Erased,
    ) -> Result<bool, Error> {
        let term = Duration::from_millis(self.config.inbox.lease_ms);
        let stored = inbox::erase_chat(&*stores.inbox, chat, term).await?;
        let in_memory = self.assembly.memory.drop_turns(chat).await?;
        erased.waiting += stored.entries + in_memory;
        erased.dead_letters += stored.dead_letters;
        Ok(stored.was_busy || in_memory > 0)
    }

    /// Calls them all, and gives the first error.
    async fn erase_records(&self, chat: &Address) -> Result<(), Error> {
        let mut result = Ok(());
        for connected in self.channels_of(chat) {
            if let Some(resend) = &connected.resend {
                result = result.and(in_time(resend.erase(chat)).await);
            }
        }
        for eraser in self.assembly.erasers.all() {
            result = result.and(in_time(eraser.erase(chat)).await);
        }
        result
    }

    async fn erase_in_channels(&self, addresses: &[Address]) -> Result<(), Error> {
        for chat in addresses {
            for connected in self.channels_of(chat) {
                in_time(connected.channel.erase(chat)).await?;
            }
        }
        Ok(())
    }

    fn channels_of(&self, chat: &Address) -> Vec<&Connected> {
        let is_its = |it: &&Connected| it.listing.platform == chat.channel();
        self.channels.iter().filter(is_its).collect()
    }
}

async fn in_time(erasing: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    let late = |_| {
        Error::new(format!(
            "an eraser did not finish within {ERASER_TIMEOUT:?}"
        ))
    };
    timeout(ERASER_TIMEOUT, erasing).await.map_err(late)?
}

async fn delete_sessions(stores: &Stores, chat: &Address) -> Result<u64, Error> {
    let (prefix, mut count) = (chat_prefix(chat), 0);
    let mut names = stores.session_names(&prefix);
    let mut deleting = FuturesUnordered::new();
    while let Some(name) = names.next().await? {
        if deleting.len() >= DELETED_AT_ONCE {
            deleting.try_next().await?;
        }
        deleting.extend(SessionKey::from_name(&name).map(|key| stores.sessions.delete(&key)));
        count += 1;
    }
    while deleting.try_next().await?.is_some() {}
    Ok(count)
}
