//! Turns a `MESSAGE_CREATE` or `MESSAGE_UPDATE` event into an [`Inbound`].

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Discord;
use crate::{
    channel::inbound::{platform_file, with_quoted},
    message::{Attachment, Inbound, MediaKind, Quote, Sender},
};

/// The other types are notices, such as that of a pin or a new thread.
const PLAIN: u64 = 0;
const REPLY: u64 = 19;

/// Well within the time for which a repeat is recognised by default.
const FRESH_EDIT_SECONDS: u64 = 300;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct User {
    pub(super) id: String,
    #[serde(default)]
    pub(super) username: String,
    global_name: Option<String>,
    #[serde(default)]
    bot: bool,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    channel_id: String,
    guild_id: Option<String>,
    #[serde(rename = "type", default)]
    kind: u64,
    author: User,
    member: Option<Member>,
    webhook_id: Option<String>,
    edited_timestamp: Option<String>,
    #[serde(default)]
    content: String,
    #[serde(default)]
    mentions: Vec<User>,
    #[serde(default)]
    attachments: Vec<File>,
    #[serde(default)]
    sticker_items: Vec<Sticker>,
    referenced_message: Option<Quoted>,
}

#[derive(Deserialize)]
struct Member {
    nick: Option<String>,
}

#[derive(Deserialize)]
struct Quoted {
    author: Option<User>,
    #[serde(default)]
    content: String,
    #[serde(default)]
    mentions: Vec<User>,
    #[serde(default)]
    attachments: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    url: String,
    filename: Option<String>,
    content_type: Option<String>,
    proxy_url: Option<String>,
    width: Option<u32>,
    height: Option<u32>,
}

#[derive(Deserialize)]
struct Sticker {
    id: String,
    name: Option<String>,
}

/// A message that starts a turn. It is kept in this form because an [`Inbound`] that the bot
/// refuses is gone.
pub(super) struct Received {
    message: Message,
    bot: User,
}

/// Whether a `MESSAGE_UPDATE` is of an edit just made. A preview or a pin is an update too, and
/// carries the time of the last edit if there was one.
pub(super) fn is_fresh_edit(event: &Value) -> bool {
    let edited = event["edited_timestamp"].as_str();
    let edited = edited.and_then(|time| time.parse::<Timestamp>().ok());
    let now = Timestamp::now().as_second();
    edited.is_some_and(|time| now.abs_diff(time.as_second()) <= FRESH_EDIT_SECONDS)
}

impl Received {
    /// `None` for the bot's own message, a notice, and one with nothing that the bot may read.
    pub(super) fn read(event: &Value, bot: &User) -> Option<Self> {
        let message = Message::deserialize(event)
            .inspect_err(|_| {
                let id = event["id"].as_str();
                tracing::warn!(id, "ignoring a Discord message of an unknown shape");
            })
            .ok()?;
        let is_empty = message.content.is_empty()
            && message.attachments.is_empty()
            && message.sticker_items.is_empty();
        let is_talk = matches!(message.kind, PLAIN | REPLY) && !is_empty;
        (is_talk && message.author.id != bot.id).then(|| Self {
            message,
            bot: bot.clone(),
        })
    }

    pub(super) fn to_inbound(&self, discord: &Discord) -> Inbound {
        let Self { message, bot } = self;
        let quoted = message.referenced_message.as_ref();
        let quoted_author = quoted.and_then(|quoted| quoted.author.as_ref());
        let mut addressed = message.mentions.iter().chain(quoted_author);
        let text = self.with_names(&message.content, &message.mentions);

        let mut inbound = Inbound::new(discord.address(&message.channel_id), self.sender(), text)
            .with_id(message.id.as_str())
            .with_bot_name(bot.username.as_str())
            .with_group(message.guild_id.is_some())
            .with_mention(addressed.any(|user| user.id == bot.id));
        if let Some(edited) = &message.edited_timestamp {
            inbound = inbound.with_event_id(format!("{}/{edited}", message.id));
        }
        if let Some(time) = time_of(&message.id) {
            inbound = inbound.with_sent_at(time);
        }
        let files = message.attachments.iter().map(File::attachment);
        let stickers = message.sticker_items.iter().map(|Sticker { id, name }| {
            platform_file(MediaKind::Sticker, id, None, name.as_deref())
        });
        for file in files.chain(stickers) {
            inbound = inbound.with_attachment(file);
        }
        let Some(quoted) = quoted else {
            return inbound;
        };
        with_quoted(
            inbound,
            Quote::new(
                quoted_author.map(|author| author.display_name().to_owned()),
                self.with_names(&quoted.content, &quoted.mentions),
            ),
            quoted.attachments.iter().map(File::attachment),
        )
    }

    fn sender(&self) -> Sender {
        let Message { author, member, .. } = &self.message;
        let nick = member.as_ref().and_then(|member| member.nick.as_deref());
        Sender::new(author.id.as_str())
            .with_name(nick.unwrap_or(author.display_name()))
            .with_bot(author.bot || self.message.webhook_id.is_some())
    }

    /// Writes `<@id>` and `<@!id>` as `@username`, which is what the layers and a model can read.
    fn with_names(&self, text: &str, mentioned: &[User]) -> String {
        let name_and_rest = |after_opening| {
            let (id, rest) = str::split_once(after_opening, '>')?;
            let id = id.strip_prefix('!').unwrap_or(id);
            let mut users = std::iter::once(&self.bot).chain(mentioned);
            let user = users.find(|user| user.id == id && !user.username.is_empty())?;
            Some((&user.username, rest))
        };
        let mut parts = text.split("<@");
        let mut named = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match name_and_rest(part) {
                Some((name, rest)) => named.extend(["@", name, rest]),
                None => named.extend(["<@", part]),
            }
        }
        named
    }
}

impl User {
    fn display_name(&self) -> &str {
        self.global_name.as_deref().unwrap_or(&self.username)
    }
}

impl File {
    fn attachment(&self) -> Attachment {
        let media_type = self.content_type.as_deref();
        let kind = MediaKind::of_media_type(media_type.unwrap_or_default());
        platform_file(kind, &self.url, media_type, self.filename.as_deref())
            .with_smaller_sizes(self.scaled().filter(|_| kind == MediaKind::Image))
    }

    /// Discord's media proxy scales an image to the size in its query.
    fn scaled(&self) -> Option<String> {
        const LONGER_SIDE: u64 = 1_568;
        let (width, height) = (u64::from(self.width?), u64::from(self.height?));
        let longer = width.max(height).max(LONGER_SIDE);
        let [width, height] = [width, height].map(|side| (side * LONGER_SIDE / longer).max(1));
        let url = self.proxy_url.as_deref()?.trim_end_matches('&');
        let joint = if url.contains('?') { '&' } else { '?' };
        Some(format!(
            "{url}{joint}format=webp&width={width}&height={height}"
        ))
    }
}

/// The upper 42 bits of an id count the milliseconds since 2015.
fn time_of(id: &str) -> Option<SystemTime> {
    const YEAR_2015: u64 = 1_420_070_400_000;
    let millis = YEAR_2015 + (id.parse::<u64>().ok()? >> 22);
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))
}
