//! Adds to a message what its event left out: names, link previews, fresh URLs and its thread.

use std::collections::HashMap;

use futures::future::join_all;
use http::Method;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Discord,
    api::is_id,
    content::Reader,
    directory::LIFETIME,
    files::{has_expired, renew},
    mentions::{Mention, readable},
    thread,
};
use crate::{
    channel::inbound::with_quoted,
    message::{Attachment, Inbound, Quote, QuoteKind, SendError},
};

/// For one turn. Any further ids stay as they are.
const MOST_NAMES: usize = 20;
/// Of the messages that were merged into one turn.
const MOST_REREAD: usize = 10;

/// Each step keeps what it has added, whatever becomes of the others.
pub(super) async fn complete(discord: &Discord, message: &mut Inbound) -> Result<(), SendError> {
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

/// The earlier messages of a channel.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub(super) discord: &'a Discord,
    pub(super) channel: &'a str,
}

impl History<'_> {
    /// `rest` follows `/messages` in the path. `Null` if the message is gone, or the bot may not read it.
    pub(super) async fn get(self, rest: &str) -> Result<Value, SendError> {
        const UNKNOWN_MESSAGE: u64 = 10008;
        let Self { discord, channel } = self;
        let refused = discord.closed_histories.get(channel.to_owned());
        if refused.is_some_and(|time| time.elapsed() < LIFETIME) {
            return Ok(Value::Null);
        }
        let path = format!("/channels/{channel}/messages{rest}");
        match discord.api.call(Method::GET, &path, None).await {
            Err(refusal) if refusal.detail == Some(UNKNOWN_MESSAGE) => Ok(Value::Null),
            Err(refusal) if refusal.error.is_permanent() => {
                discord.warnings.history_is_closed();
                (discord.closed_histories).set(channel.to_owned(), Some(Instant::now()));
                Ok(Value::Null)
            }
            answer => Ok(answer?),
        }
    }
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

pub(super) fn add_quote(message: &mut Inbound, quote: Quote, files: Vec<Attachment>) {
    let blank = Inbound::new(message.address().clone(), "", "");
    let mut added = with_quoted(blank, quote, files);
    message.quotes_mut().append(added.quotes_mut());
    message.attachments_mut().append(added.attachments_mut());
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
