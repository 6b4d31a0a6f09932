//! Adds to a message what its event left out: names, link previews, fresh URLs and its thread.

use std::{collections::HashMap, sync::Arc};

use futures::future::join_all;
use tower::service_fn;

use super::{
    Discord,
    content::Reader,
    directory::Unknown,
    files::{has_expired, renew},
    history::{History, add_quote},
    json::is_id,
    mentions::{Mention, readable},
    thread,
};
use crate::{
    channel::Downloader,
    message::{Address, Error, Inbound, Quote, QuoteKind, SendError, SendErrorKind},
    turn::ParentLookup,
};

/// For one turn. Any further ids stay as they are.
const MOST_NAMES: usize = 20;
/// Of the messages that were merged into one turn.
const MOST_REREAD: usize = 10;

impl Discord {
    /// Fetches the files that people send, from Discord's own hosts. It also looks up the names of roles
    /// and channels, a link's preview, and the thread that the bot is mentioned in.
    pub fn downloader(&self) -> Downloader {
        let (api, discord) = (self.api.clone(), Arc::new(self.clone()));
        Downloader::new(move |url, cap| api.clone().download(url, cap)).with_lookup(
            move |message| {
                let discord = discord.clone();
                Box::pin(async move { complete(&discord, message).await.map_err(Error::new) })
            },
        )
    }

    /// Finds the channel of a thread, or the forum of a post, for a `RouteLayer`. The answers are
    /// cached. It fails for a channel that the bot may not see, unless an event has told what that is.
    pub fn parent_lookup(&self) -> ParentLookup {
        let discord = Arc::new(self.clone());
        ParentLookup::new(service_fn(move |chat| parent_of(discord.clone(), chat)))
    }
}

async fn parent_of(discord: Arc<Discord>, chat: Address) -> Result<Option<String>, Error> {
    if !is_id(chat.chat()) {
        return Ok(None);
    }
    match discord.directory.parent(&discord.api, chat.chat()).await {
        Ok(parent) => Ok(parent),
        // It may be a thread, which must not get more tools than its channel has.
        Err(Unknown::Refused) => Err(Error::new(SendError::new(
            SendErrorKind::Rejected,
            "Discord refuses to show this channel to the bot, so its route is not known",
        ))),
        // Of this kind, since nothing was sent and a later try may work.
        Err(Unknown::Failed) => Err(Error::new(SendError::new(
            SendErrorKind::Connect,
            "Discord did not tell which channel a thread is in",
        ))),
    }
}

/// Each step keeps what it has added, whatever becomes of the others.
async fn complete(discord: &Discord, message: &mut Inbound) -> Result<(), SendError> {
    let channel = message.address().chat().to_owned();
    if !is_id(&channel) {
        return Ok(());
    }
    let name = message.bot_name().unwrap_or("you").to_owned();
    let reader = Reader {
        id: &discord.api.account,
        name: &name,
        role: None,
    };
    let history = History {
        discord,
        channel: &channel,
    };
    let reread = reread(history, reader, message).await;
    let thread = thread::add(history, reader, message).await;
    name_authors(discord, message).await;
    name_mentions(discord, &channel, message).await;
    reread.and(thread)
}

/// Discord adds a link's preview after the event, and signs a file's URL anew at each reading.
async fn reread(
    history: History<'_>,
    reader: Reader<'_>,
    message: &mut Inbound,
) -> Result<(), SendError> {
    let has_link = |text: &str| text.contains("https://") || text.contains("http://");
    let is_preview = |quote: &Quote| quote.kind == QuoteKind::Preview;
    let lacks_previews = has_link(message.text()) && !message.quotes().iter().any(is_preview);
    if !lacks_previews && !message.attachments().iter().any(has_expired) {
        return Ok(());
    }
    let ids = message.ids().filter(|id| is_id(id)).take(MOST_REREAD);
    let paths: Vec<_> = ids.map(|id| format!("/{id}")).collect();
    for path in paths {
        let fresh = history.get(&path).await?;
        let parts = [&fresh, &fresh["referenced_message"]];
        for fresh in parts.map(|it| reader.content(it).flatten().files).concat() {
            let files = message.attachments_mut().iter_mut();
            files.for_each(|file| renew(file, &fresh));
        }
        for (kind, passage) in reader.content(&fresh).quoted {
            if lacks_previews && kind == QuoteKind::Preview {
                let quote = Quote::new(None, passage.text()).with_kind(kind);
                add_quote(message, quote, passage.files);
            }
        }
    }
    Ok(())
}

async fn name_authors(discord: &Discord, message: &mut Inbound) {
    let quotes = message.quotes_mut().iter_mut();
    let unnamed = quotes
        .filter(|quote| quote.author.is_none() && !quote.is_from_bot && quote.author_id.is_some());
    for quote in unnamed.take(MOST_NAMES) {
        if let Some(id) = quote.author_id.as_deref().filter(|id| is_id(id)) {
            let user = discord.directory.user(&discord.api, id).await;
            quote.author = user.and_then(|user| user.name.clone());
        }
    }
}

async fn name_mentions(discord: &Discord, channel: &str, message: &mut Inbound) {
    let quoted = message.quotes().iter().map(|quote| quote.text.as_str());
    let texts = [message.text()].into_iter().chain(quoted);
    let texts: Vec<String> = texts.map(Into::into).collect();
    let mut mentions = Vec::new();
    for text in &texts {
        readable(text, |mention| {
            if mentions.len() < MOST_NAMES && !mentions.contains(&mention) {
                mentions.push(mention);
            }
            None
        });
    }
    if mentions.is_empty() {
        return;
    }
    let (api, directory) = (&discord.api, &discord.directory);
    let place = match message.is_group() {
        true => directory.place(api, channel).await,
        false => None,
    };
    let server = place.and_then(|place| place.server);
    let server = server.as_deref();
    // One request tells every role, so those are not asked for side by side.
    let mut names = HashMap::new();
    let mut asked = Vec::new();
    for mention in mentions {
        match (mention, server) {
            (Mention::Role(id), Some(server)) => {
                names.insert(mention, directory.role_name(api, server, id).await);
            }
            _ => asked.push(name_of(discord, server, mention)),
        }
    }
    names.extend(join_all(asked).await);
    let mut named = (texts.iter()).map(|text| readable(text, |it| names.get(&it)?.clone()));
    *message.text_mut() = named.next().unwrap_or_default();
    for (quote, text) in message.quotes_mut().iter_mut().zip(named) {
        quote.text = text;
    }
}

/// The bot can see the channels of other servers, whose names are not for this one.
async fn name_of<'a>(
    discord: &Discord,
    server: Option<&str>,
    mention: Mention<'a>,
) -> (Mention<'a>, Option<String>) {
    let (api, directory) = (&discord.api, &discord.directory);
    let name = match mention {
        Mention::User(id) => (directory.user(api, id).await).and_then(|user| user.label.clone()),
        Mention::Channel(id) if server.is_some() => (directory.channel(api, id).await)
            .filter(|channel| channel.place.server.as_deref() == server)
            .and_then(|channel| channel.name.clone()),
        _ => None,
    };
    (mention, name)
}
