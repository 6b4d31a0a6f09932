//! Reads all that a person can see of a message.

use serde_json::Value;

use super::{
    files,
    json::{display_name, owned, words},
    mentions::{Mention, readable},
    passage::{Passage, with_emoji},
};
use crate::{
    channel::inbound::{describe, items, platform_file, without_commands},
    message::{Attachment, MediaKind, Quote, QuoteKind},
};

pub(super) const PLAIN: u64 = 0;
pub(super) const REPLY: u64 = 19;
pub(super) const THREAD_STARTER: u64 = 21;
const COMMAND_RESPONSE: u64 = 20;
const MENU_RESPONSE: u64 = 23;

/// Discord sends a message with its content left out if the bot lacks the Message Content intent.
pub(super) const WITHHELD: &str =
    "[Not shown to you: Discord withholds a message's content unless it pings you]";

/// The bot, as a message names it.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) id: &'a str,
    pub(super) name: &'a str,
    /// The role that Discord has made for it in the server, which has its name.
    pub(super) role: Option<&'a str>,
}

/// A message's content, by whose it is.
#[derive(Default)]
pub(super) struct Content {
    /// What its author typed, shared and uploaded.
    pub(super) own: Passage,
    /// Its forwards and its embeds.
    pub(super) quoted: Vec<(QuoteKind, Passage)>,
}

impl Content {
    pub(super) fn is_empty(&self) -> bool {
        self.own.is_empty() && self.quoted.is_empty()
    }

    /// All of it, to be quoted in another message.
    pub(super) fn flatten(self) -> Passage {
        let mut whole = self.own;
        let is_sticker = |file: &mut Attachment| file.kind() == MediaKind::Sticker;
        let stickers = whole.files.extract_if(.., is_sticker);
        let stickers = stickers.map(|it| describe("Sticker", [it.name().map(Into::into)]));
        whole.lines.extend(stickers);
        for (kind, passage) in self.quoted {
            let heading = match kind {
                QuoteKind::Forward => "[Forwarded, from an author whom Discord does not name]",
                _ => "[Embed]",
            };
            whole.lines.push(heading.into());
            whole.append(passage);
        }
        whole
    }
}

pub(super) fn type_of(message: &Value) -> u64 {
    message["type"].as_u64().unwrap_or(PLAIN)
}

/// Whether somebody wrote it. The other types are notices, such as that of a pin.
pub(super) fn is_talk(message: &Value) -> bool {
    let kind = type_of(message);
    matches!(kind, PLAIN | REPLY | COMMAND_RESPONSE | MENU_RESPONSE)
}

impl Reader<'_> {
    /// Whether `message` pings the bot or its role.
    pub(super) fn is_mentioned_in(self, message: &Value) -> bool {
        let (users, roles) = (
            items(&message["mentions"]),
            items(&message["mention_roles"]),
        );
        users.iter().any(|user| user["id"] == self.id)
            || self
                .role
                .is_some_and(|own| roles.iter().any(|id| id == own))
    }

    /// `text`, which is part of `message`, with the names that need no request.
    pub(super) fn readable(self, text: &str, message: &Value) -> String {
        readable(text, |mention| match mention {
            Mention::User(id) if id == self.id => Some(self.name.to_owned()),
            Mention::Role(id) if Some(id) == self.role => Some(self.name.to_owned()),
            _ => mention.name_in(message),
        })
    }

    pub(super) fn content(self, message: &Value) -> Content {
        let mut content = Content {
            own: own_content(message),
            quoted: Vec::new(),
        };
        for embed in items(&message["embeds"]) {
            (content.quoted).push((QuoteKind::Preview, Passage::of_embed(embed)));
        }
        let embeds = content.quoted.iter_mut().map(|(_, passage)| passage);
        for passage in embeds.chain([&mut content.own]) {
            for line in &mut passage.lines {
                *line = self.readable(line, message);
            }
        }
        for snapshot in items(&message["message_snapshots"]) {
            let mut forward = self.content(&snapshot["message"]).flatten();
            if forward.is_empty() {
                forward.lines.push(WITHHELD.into());
            }
            content.quoted.push((QuoteKind::Forward, forward));
        }
        content
    }

    /// `message` as a quote in another one, and its files.
    pub(super) fn quote(self, message: &Value, kind: QuoteKind) -> (Quote, Vec<Attachment>) {
        let mut passage = self.content(message).flatten();
        if !is_talk(message) {
            passage.lines.insert(0, notice(message));
        }
        let is_withheld = passage.is_empty();
        if is_withheld {
            passage.lines.push(WITHHELD.into());
        }
        add_surroundings(&mut passage, message);
        let author = &message["author"];
        let name = display_name(author, &message["member"]);
        let mut quote = Quote::new(name.map(Into::into), passage.text())
            .with_kind(kind)
            .with_from_bot(author["id"] == self.id)
            .with_incomplete(is_withheld);
        (quote.author_id, quote.message_id) = (owned(&author["id"]), owned(&message["id"]));
        (quote, passage.files)
    }
}

/// Only its first line can be a command.
fn own_content(message: &Value) -> Passage {
    let mut own = Passage::default();
    own.add_components(&message["components"]);
    for line in &mut own.lines {
        *line = without_commands(line);
    }
    own.lines.splice(..0, owned(&message["content"]));
    for file in items(&message["attachments"]) {
        let (attachment, description) = (files::uploaded(file), owned(&file["description"]));
        if attachment.is_none() || description.is_some() {
            own.describe("File", [files::name_of(file), description]);
        }
        own.files.extend(attachment);
    }
    // `stickers` is the older form of the same list.
    let stickers = match items(&message["sticker_items"]) {
        [] => items(&message["stickers"]),
        stickers => stickers,
    };
    for sticker in stickers {
        let (id, name) = (words(&sticker["id"]), words(&sticker["name"]));
        let sticker = platform_file(MediaKind::Sticker, id.unwrap_or_default(), None, name);
        own.files.push(sticker);
    }
    if message["poll"].is_object() {
        own.describe("Poll", poll(&message["poll"]));
    }
    let product = &message["purchase_notification"]["guild_product_purchase"]["product_name"];
    let tier = &message["role_subscription_data"]["tier_name"];
    for (field, what, detail) in [
        ("activity", "Invitation", &message["application"]["name"]),
        ("call", "Call", &Value::Null),
        ("purchase_notification", "Purchase", product),
        ("role_subscription_data", "Subscription", tier),
        ("shared_client_theme", "Colour theme", &Value::Null),
    ] {
        if message[field].is_object() {
            own.describe(what, [owned(detail)]);
        }
    }
    own
}

fn poll(poll: &Value) -> Vec<Option<String>> {
    let label = |media: &Value| with_emoji(&media["emoji"], &media["text"]);
    let counts = items(&poll["results"]["answer_counts"]);
    let answers = items(&poll["answers"]).iter().map(|answer| {
        let label = label(&answer["poll_media"])?;
        let count = counts.iter().find(|it| it["id"] == answer["answer_id"]);
        Some(match count.and_then(|it| it["count"].as_u64()) {
            Some(votes) => format!("{label} (votes: {votes})"),
            None => label,
        })
    });
    let is_multiple = poll["allow_multiselect"] == true;
    let rules = [
        is_multiple.then(|| "several answers allowed".to_owned()),
        words(&poll["expiry"]).map(|time| format!("open until {time}")),
    ];
    let question = [label(&poll["question"])];
    question.into_iter().chain(answers).chain(rules).collect()
}

/// What Discord shows around a message. It does not withhold that.
fn add_surroundings(passage: &mut Passage, message: &Value) {
    let (old, new) = (&message["interaction"], &message["interaction_metadata"]);
    if old.is_object() || new.is_object() {
        let user = [new, old].map(|it| display_name(&it["user"], &it["member"]));
        let user = user[0].or(user[1]).map(|name| format!("used by {name}"));
        passage.describe("Response to a command", [owned(&old["name"]), user]);
    }
    if let Some(name) = owned(&message["thread"]["name"]) {
        passage.describe("Has a thread", [Some(name)]);
    }
    let reactions = items(&message["reactions"]);
    if !reactions.is_empty() {
        let count = |reaction: &Value| {
            let emoji = with_emoji(&reaction["emoji"], &Value::Null)?;
            Some(format!("{emoji} {}", reaction["count"].as_u64()?))
        };
        passage.describe("Reactions", reactions.iter().map(count));
    }
}

/// Discord's client words a notice by its type alone.
fn notice(message: &Value) -> String {
    let what = match type_of(message) {
        1 => "added someone",
        2 => "removed someone",
        3 => "started a call",
        4 => "renamed the channel",
        6 => "pinned a message",
        7 => "joined the server",
        8..=11 => "boosted the server",
        18 | THREAD_STARTER => "started a thread",
        24 => "were flagged by AutoMod",
        46 => "had a poll close",
        _ => return describe("A notice from Discord", []),
    };
    describe("A notice from Discord", [Some(format!("they {what}"))])
}
