//! Turns a `MESSAGE_CREATE` or `MESSAGE_UPDATE` event into an [`Inbound`].

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::sleep;

use super::{
    Discord,
    content::{REPLY, Reader, WITHHELD, is_talk, type_of},
    directory::Unknown,
    json::{display_name, id, words},
};
use crate::{
    channel::inbound::{describe, items, named_sender, unread_quote, with_quoted},
    message::{Attachment, Inbound, Quote, QuoteKind, Sender},
};

/// Well within the time for which a repeat is recognised by default.
const FRESH_EDIT_SECONDS: u64 = 300;
/// Before each further try to learn the bot's role. Later messages wait too, but the heartbeat does not.
const ROLE_WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];

/// The bot's own user.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Bot {
    pub(super) id: String,
    #[serde(default)]
    pub(super) username: String,
}

impl Bot {
    pub(super) fn reader<'a>(&'a self, role: Option<&'a str>) -> Reader<'a> {
        let (id, name) = (&self.id, &self.username);
        Reader { id, name, role }
    }
}

/// Whether a `MESSAGE_UPDATE` is of an edit just made. A preview or a pin is an update too, and
/// carries the time of the last edit if there was one.
pub(super) fn is_fresh_edit(event: &Value) -> bool {
    let edited = event["edited_timestamp"].as_str();
    let edited = edited.and_then(|time| time.parse::<Timestamp>().ok());
    let now = Timestamp::now().as_second();
    edited.is_some_and(|time| now.abs_diff(time.as_second()) <= FRESH_EDIT_SECONDS)
}

/// `false` for the bot's own message, and for a notice.
pub(super) fn is_from_others(message: &Value, bot: &Bot) -> bool {
    let (id, author) = (words(&message["id"]), words(&message["author"]["id"]));
    if id.and(author).and(words(&message["channel_id"])).is_none() {
        tracing::warn!(id, "ignoring a Discord message of an unknown shape");
        return false;
    }
    if !is_talk(message) {
        tracing::debug!(id, kind = type_of(message), "ignoring a Discord notice");
    }
    is_talk(message) && author != Some(&bot.id)
}

/// The bot's role, if `message` mentions it. Whether it is answered depends on that, so this cannot
/// be left to the downloader's lookup.
pub(super) async fn mentioned_role(
    discord: &Discord,
    message: &Value,
    bot: &Bot,
) -> Option<String> {
    let mentioned = items(&message["mention_roles"]);
    let server = id(&message["guild_id"]).filter(|_| !mentioned.is_empty())?;
    let is_addressed = bot.reader(None).is_mentioned_in(message);
    let mut waits = ROLE_WAITS.into_iter();
    loop {
        let role = discord.directory.role_of_bot(&discord.api, server, &bot.id);
        match (role.await, waits.next()) {
            (Ok(role), _) => return role.filter(|own| mentioned.iter().any(|id| id == own)),
            (Err(_), _) if is_addressed => return None,
            (Err(Unknown::Failed), Some(wait)) => sleep(wait).await,
            (Err(_), _) => break,
        }
    }
    let id = words(&message["id"]);
    tracing::warn!(
        id,
        server,
        "Discord does not tell the bot's role, so a mention of it may go unanswered"
    );
    None
}

/// `None` if Discord has withheld its content, and it is not meant for the bot.
pub(super) fn to_inbound(discord: &Discord, message: &Value, reader: Reader) -> Option<Inbound> {
    let (id, channel) = (words(&message["id"])?, words(&message["channel_id"])?);
    let is_group = message["guild_id"].is_string();
    let replied_to = replied_to(message, reader);
    let answers_bot = |(quote, _): &(Quote, _)| quote.is_from_bot;
    let mentions_bot =
        reader.is_mentioned_in(message) || replied_to.as_ref().is_some_and(answers_bot);

    let mut content = reader.content(message);
    let may_be_withheld = is_group && !discord.message_content;
    if content.is_empty() {
        content.own.lines.push(match may_be_withheld {
            true if !mentions_bot => return None,
            true => WITHHELD.into(),
            false => describe("A message of a kind that cannot be read", []),
        });
    }
    // Previews alone would make a blank message, which is not answered.
    let is_preview = |(kind, _): &(QuoteKind, _)| *kind == QuoteKind::Preview;
    if content.own.is_empty() && content.quoted.iter().all(is_preview) {
        content.own.describe("Embed", []);
    }
    let text = content.own.text();
    let lacks_quote = (replied_to.as_ref()).is_some_and(|(quote, _)| quote.is_incomplete);
    if may_be_withheld && mentions_bot && (lacks_quote || text == WITHHELD) {
        discord.warnings.content_is_withheld();
    }

    let sender = sender(&message["author"], &message["member"])?;
    let is_bot = sender.is_bot() || message["webhook_id"].is_string();
    let mut inbound = Inbound::new(discord.address(channel), sender.with_bot(is_bot), text)
        .with_id(id)
        .with_bot_name(reader.name)
        .with_group(is_group)
        .with_mention(mentions_bot);
    if let Some(edited) = words(&message["edited_timestamp"]) {
        inbound = inbound.with_event_id(format!("{id}/{edited}"));
    }
    if let Some(time) = time_of(id) {
        inbound = inbound.with_sent_at(time);
    }
    inbound.attachments_mut().extend(content.own.files);
    if let Some((quote, files)) = replied_to {
        inbound = with_quoted(inbound, quote, files);
    }
    for (kind, passage) in content.quoted {
        let quote = Quote::new(None, passage.text()).with_kind(kind);
        inbound = with_quoted(inbound, quote, passage.files);
    }
    Some(inbound)
}

fn replied_to(message: &Value, reader: Reader) -> Option<(Quote, Vec<Attachment>)> {
    let quote = match message.get("referenced_message") {
        _ if type_of(message) != REPLY => return None,
        Some(Value::Null) => Quote::new(None, "[Not shown to you: it has been deleted]"),
        Some(quoted) => return Some(reader.quote(quoted, QuoteKind::Reply)),
        None => unread_quote(),
    };
    Some((quote, Vec::new()))
}

/// `member` is the user's profile in the server.
pub(super) fn sender(user: &Value, member: &Value) -> Option<Sender> {
    let sender = Sender::new(words(&user["id"])?).with_bot(user["bot"] == true);
    Some(named_sender(sender, display_name(user, member)))
}

/// The upper 42 bits of an id count the milliseconds since 2015.
pub(super) fn time_of(id: &str) -> Option<SystemTime> {
    const YEAR_2015: u64 = 1_420_070_400_000;
    let millis = YEAR_2015 + (id.parse::<u64>().ok()? >> 22);
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))
}
