//! Remembers messages, for a platform that names a quoted message only by its id.
//!
//! Every message is kept in memory. The store gets only those that the bot sent or answers, and by
//! default none of their words, since `/new` could not delete them there.

use std::{
    collections::HashSet,
    mem,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{
    inbound::{describe, platform_file, unread_quote, with_quoted},
    records::Records,
};
use crate::{
    message::{Address, Attachment, Error, Inbound, MediaKind, MediaSource, Quote, QuoteKind},
    state::{
        MemoryRecords, RecordStore,
        message_format::{AttachmentV1, TimeV1},
    },
};

const NAMESPACE: &str = "quotes";
/// WhatsApp keeps a file for this long.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const MOST_MESSAGES: usize = 20_000;
const MOST_BYTES: usize = 32 << 20;

/// One bot's messages, each found only through its own chat. Clones share them.
#[derive(Clone)]
pub(super) struct Quotes {
    memory: Records,
    store: Option<Records>,
    pub(super) stores_text: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Message(Message),
    /// Kept so that neither a redelivery nor another replica's memory brings the message back.
    Unsent,
}

#[derive(Serialize, Deserialize)]
struct Message {
    /// `None` for the bot.
    author_id: Option<String>,
    author: Option<String>,
    /// `None` if it was left out of the store.
    text: Option<String>,
    files: Vec<AttachmentV1>,
    kept_at: TimeV1,
}

impl Quotes {
    pub(super) fn new() -> Self {
        let memory = MemoryRecords::new(MOST_MESSAGES, MOST_BYTES);
        Self {
            memory: Records::new(memory, NAMESPACE, LIFETIME),
            store: None,
            stores_text: false,
        }
    }

    pub(super) fn use_store(&mut self, store: impl RecordStore) {
        self.store = Some(Records::new(store, NAMESPACE, LIFETIME));
    }

    /// Remembers a message that has arrived, in memory. Call it before its quotes are added.
    pub(super) async fn received(&self, message: &Inbound) {
        if let Some(id) = message.id() {
            let entry = Entry::Message(Message::of(message));
            or_log(
                self.memory
                    .add(&[message.address().chat(), id], &entry)
                    .await,
            );
        }
    }

    /// Remembers a message of the bot's.
    pub(super) async fn sent(&self, chat: &Address, id: &str, text: &str, files: &[Attachment]) {
        let message = || Message {
            author_id: None,
            author: None,
            text: Some(text.to_owned()),
            files: files.iter().map(Into::into).collect(),
            kept_at: SystemTime::now().into(),
        };
        let entry = Entry::Message(message());
        or_log(self.memory.add(&[chat.chat(), id], &entry).await);
        or_log(self.save(chat, id, message()).await);
    }

    /// Replaces what is kept of the message that has the id of `edited`.
    pub(super) async fn edited(&self, edited: &Inbound) -> Result<(), Error> {
        let (chat, id) = (edited.address(), edited.id().unwrap_or_default());
        if let Some(store) = &self.store {
            let key = [&*chat.to_string(), id];
            if let Some(Entry::Message(_)) = store.get(&key).await? {
                let entry = Entry::Message(self.for_store(Message::of(edited)));
                store.set(&key, Some(&entry)).await?;
            }
        }
        let key = [chat.chat(), id];
        if let Some(Entry::Unsent) = self.memory.get(&key).await? {
            return Ok(());
        }
        let entry = Entry::Message(Message::of(edited));
        self.memory.set(&key, Some(&entry)).await
    }

    /// Forgets a message that its sender has taken back.
    pub(super) async fn unsent(&self, chat: &Address, id: &str) -> Result<(), Error> {
        let unsent = Some(&Entry::Unsent);
        self.memory.set(&[chat.chat(), id], unsent).await?;
        match &self.store {
            Some(store) => store.set(&[&chat.to_string(), id], unsent).await,
            None => Ok(()),
        }
    }

    /// Forgets a chat's messages. The store gets the time, since other processes remember them too.
    pub(super) async fn erase(&self, chat: &Address) -> Result<(), Error> {
        self.memory.remove_under(chat.chat()).await?;
        let Some(store) = &self.store else {
            return Ok(());
        };
        let (chat, now) = (chat.to_string(), TimeV1::from(SystemTime::now()));
        store.set(&[&chat], Some(&now)).await?;
        store.remove_under(&chat).await
    }

    /// Makes `message` a reply to the message `id`. `unread` stands for that, with all that the event
    /// says of its author. A reply to the bot counts as a mention.
    ///
    /// An inbox stores group talk before it is judged, so a reply that may not be for the bot gets its
    /// content only in [`complete`](Self::complete).
    pub(super) async fn add_reply(&self, message: Inbound, id: &str, unread: Quote) -> Inbound {
        let found = self.find(message.address(), id).await;
        let is_from_bot =
            unread.is_from_bot || found.as_ref().is_some_and(|it| it.author_id.is_none());
        // A direct chat's messages, and the bot's own, are in the history.
        let unread = unread
            .with_message_id(id)
            .with_from_bot(is_from_bot)
            .with_incomplete(message.is_group() && !is_from_bot);
        let mentions_bot = message.mentions_bot() || is_from_bot;
        let message = message.with_mention(mentions_bot);
        match found.filter(|_| mentions_bot || !message.is_group()) {
            Some(found) => found.add_to(message, unread),
            None => message.with_quote(unread),
        }
    }

    /// For a message that the model is to answer: fills in its unread replies, and stores it.
    pub(super) async fn complete(&self, message: &mut Inbound) -> Result<(), Error> {
        let (chat, no_text) = (message.address().clone(), unread_quote().text);
        let mut unread = message.quotes().to_vec();
        unread.retain(|quote| quote.kind == QuoteKind::Reply && quote.text == no_text);
        for quote in unread {
            let id = quote.message_id.as_deref().unwrap_or_default();
            if let Some(found) = self.find(&chat, id).await {
                message.quotes_mut().retain(|other| *other != quote);
                let taken = mem::replace(message, Inbound::new(chat.clone(), "", ""));
                *message = found.add_to(taken, quote);
            }
        }
        // Each message of a burst may quote the same photo.
        let mut references = HashSet::new();
        let files = message.attachments_mut();
        files.retain(|file| match (file.author(), file.source()) {
            (Some(_), MediaSource::Platform(reference)) => references.insert(reference.clone()),
            _ => true,
        });

        for id in Vec::from_iter(message.ids().map(str::to_owned)) {
            if let Some(Entry::Message(own)) = self.memory.get(&[chat.chat(), &id]).await? {
                self.save(&chat, &id, own).await?;
            }
        }
        Ok(())
    }

    async fn find(&self, chat: &Address, id: &str) -> Option<Message> {
        let stored = match &self.store {
            Some(store) => or_log(store.get(&[&chat.to_string(), id]).await),
            None => None,
        };
        let stored = match stored {
            Some(Entry::Unsent) => return None,
            Some(Entry::Message(message)) if message.text.is_some() => return Some(message),
            other => other,
        };
        match or_log(self.memory.get(&[chat.chat(), id]).await).or(stored)? {
            Entry::Message(message) if !self.is_erased(chat, &message).await => Some(message),
            _ => None,
        }
    }

    async fn is_erased(&self, chat: &Address, message: &Message) -> bool {
        let Some(store) = &self.store else {
            return false;
        };
        let erased_at = or_log(store.get::<TimeV1>(&[&chat.to_string()]).await);
        erased_at.is_some_and(|at| SystemTime::from(at) >= SystemTime::from(message.kept_at))
    }

    async fn save(&self, chat: &Address, id: &str, message: Message) -> Result<(), Error> {
        let message = self.for_store(message);
        let is_of_use =
            message.text.is_some() || message.author_id.is_none() || !message.files.is_empty();
        match self.store.as_ref().filter(|_| is_of_use) {
            Some(store) => {
                let entry = Entry::Message(message);
                store.add(&[&chat.to_string(), id], &entry).await
            }
            None => Ok(()),
        }
    }

    fn for_store(&self, message: Message) -> Message {
        if self.stores_text {
            return message;
        }
        let nameless = |file: Attachment| match file.source() {
            MediaSource::Platform(id) => {
                Some((&platform_file(file.kind(), id, file.media_type(), None)).into())
            }
            _ => None,
        };
        let files = message.files.into_iter().map(Attachment::from);
        Message {
            author_id: message.author_id,
            author: None,
            text: None,
            files: files.filter_map(nameless).collect(),
            kept_at: message.kept_at,
        }
    }
}

impl Message {
    fn of(message: &Inbound) -> Self {
        let mut lines = vec![message.text().to_owned()];
        for quote in message.quotes() {
            if quote.kind == QuoteKind::Forward {
                lines.extend([describe("Forwarded", []), quote.text.clone()]);
            }
        }
        let files = message.attachments().iter();
        let (stickers, files): (Vec<_>, Vec<_>) =
            files.partition(|file| file.kind() == MediaKind::Sticker);
        let in_words = |sticker: &Attachment| describe("Sticker", [sticker.name().map(Into::into)]);
        lines.extend(stickers.into_iter().map(in_words));
        lines.retain(|line| !line.is_empty());
        Self {
            author_id: Some(message.sender().id().to_owned()),
            author: message.sender().name().map(str::to_owned),
            text: Some(lines.join("\n")),
            files: files.into_iter().map(Into::into).collect(),
            kept_at: SystemTime::now().into(),
        }
    }

    /// Adds this to `reply`, in place of `quote`.
    fn add_to(self, reply: Inbound, mut quote: Quote) -> Inbound {
        quote.author_id = self.author_id.or(quote.author_id);
        quote.author = self.author.or(quote.author);
        quote.is_incomplete &= self.text.is_none() && self.files.is_empty();
        quote.text = match self.text {
            Some(text) => text,
            None if self.files.is_empty() => quote.text,
            None => describe("Not shown to you", [Some("any words that it had".into())]),
        };
        with_quoted(reply, quote, self.files.into_iter().map(Attachment::from))
    }
}

/// A quote is not worth failing a message or a send for.
fn or_log<T: Default>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| {
        let error = format_args!("{error:#}");
        tracing::warn!(error, "a message could not be kept or found for a quote");
        T::default()
    })
}
