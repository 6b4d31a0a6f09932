use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Serialize;

use super::{names::Labels, stores::Stores};
use crate::{
    Address, Error,
    gateway::{ChatError, Gateway},
    session::SessionKey,
    store::chat_prefix,
};

/// One page of [`Gateway::chats`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChatPage {
    /// The chats, by platform, bot and id.
    pub chats: Vec<ChatSummary>,
    /// The cursor of the next page, unless this is the last. It needs no escaping in a URL.
    pub next: Option<String>,
}

impl ChatPage {
    /// A limit for a caller that names none.
    pub const DEFAULT_LIMIT: usize = 100;
    /// The most chats that a page has.
    pub const MAX_LIMIT: usize = 1_000;
}

/// How much is stored of a chat, in all its threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChatSummary {
    /// Its channel, such as `telegram/work`. For a bot that the config no longer has, it is as in
    /// `telegram@4242`, which exporting and erasing take too.
    pub channel: String,
    /// The platform's id of the chat.
    pub chat: String,
    /// Its histories: one for each thread and each named session.
    pub sessions: u64,
    /// Its stored messages that are not yet dealt with.
    pub waiting: u64,
    /// Its messages that were given up.
    pub dead_letters: u64,
}

impl Gateway {
    /// The chats that have a history, a waiting message or a dead letter.
    ///
    /// `cursor` is the [`next`](ChatPage::next) of the page before. `limit` is taken as at least 1,
    /// and at most [`ChatPage::MAX_LIMIT`].
    pub async fn chats(&self, cursor: Option<&str>, limit: usize) -> Result<ChatPage, ChatError> {
        let after = cursor.map(read_cursor).transpose()?;
        let limit = limit.clamp(1, ChatPage::MAX_LIMIT);
        let labels = Labels::of(&self.assembly.directory).await;
        let page = async { page(&Stores::for_reading(self).await?, &labels, after, limit).await };
        page.await.map_err(ChatError::Unavailable)
    }
}

async fn page(
    stores: &Stores,
    labels: &Labels,
    after: Option<String>,
    limit: usize,
) -> Result<ChatPage, Error> {
    // A listing has each chat's names side by side. Each is read until it is past `limit` chats.
    let mut found = BTreeMap::<String, ChatSummary>::new();
    let mut names = stores.session_names("").after(after.clone());
    while found.len() <= limit
        && let Some(name) = names.next().await?
    {
        if let Some(summary) = summary_in(&mut found, &name, labels) {
            summary.sessions += 1;
        }
    }
    let (mut backlogs, mut busy) = (stores.backlogs("").after(after), BTreeMap::new());
    while busy.len() <= limit
        && let Some(backlog) = backlogs.next().await?
    {
        if backlog.entries + backlog.dead_letters > 0
            && let Some(summary) = summary_in(&mut busy, &backlog.chat, labels)
        {
            summary.waiting += backlog.entries;
            summary.dead_letters += backlog.dead_letters;
        }
    }
    for (prefix, mut summary) in busy {
        summary.sessions = found.get(&prefix).map_or(0, |it| it.sessions);
        found.insert(prefix, summary);
    }
    let last = found.keys().nth(limit - 1).filter(|_| found.len() > limit);
    Ok(ChatPage {
        next: last.map(|prefix| BASE64_URL_SAFE_NO_PAD.encode(prefix)),
        chats: found.into_values().take(limit).collect(),
    })
}

/// `None` for a name that is no chat's, as another program that shares the store may have.
fn summary_in<'a>(
    all: &'a mut BTreeMap<String, ChatSummary>,
    name: &str,
    labels: &Labels,
) -> Option<&'a mut ChatSummary> {
    let chat: Address = SessionKey::from_name(name)?.address().clone();
    Some(
        all.entry(chat_prefix(&chat))
            .or_insert_with(|| ChatSummary {
                channel: labels.channel_of(&chat),
                chat: chat.chat().into(),
                sessions: 0,
                waiting: 0,
                dead_letters: 0,
            }),
    )
}

/// A name that comes after all those of the cursor's chat, and before the next chat's.
fn read_cursor(cursor: &str) -> Result<String, ChatError> {
    let prefix = BASE64_URL_SAFE_NO_PAD.decode(cursor).ok();
    let prefix = prefix.and_then(|bytes| String::from_utf8(bytes).ok());
    match prefix.filter(|prefix| SessionKey::from_name(&format!("{prefix}null]")).is_some()) {
        Some(prefix) => Ok(format!("{prefix}{}", char::MAX)),
        None => Err(ChatError::Invalid(
            "this cursor is not the `next` of any page".into(),
        )),
    }
}
