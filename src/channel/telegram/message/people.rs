//! Who wrote a message.

use serde_json::Value;

use super::json::{object, string};
use crate::{channel::inbound::named_sender, message::Sender};

/// The author of quoted words, as far as Telegram tells.
#[derive(Default)]
pub(super) struct Author {
    pub(super) name: Option<String>,
    pub(super) id: Option<String>,
}

/// The name of a `User`, a `Chat` or a `Contact`.
pub(super) fn name_of(who: &Value) -> Option<String> {
    let names = ["title", "first_name", "last_name"].map(|key| who[key].as_str());
    let name = names.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let username = || Some(format!("@{}", who["username"].as_str()?));
    Some(name).filter(|name| !name.is_empty()).or_else(username)
}

/// Who sent `message` to its chat.
pub fn sender_of(message: &Value) -> Option<Sender> {
    let Author { name, id } = Author::of_message(message);
    let is_bot = object(message, "sender_chat").is_none() && message["from"]["is_bot"] == true;
    Some(named_sender(Sender::new(id?), name.as_deref()).with_bot(is_bot))
}

impl Author {
    /// A `User` or a `Chat`.
    pub(super) fn new(who: &Value) -> Self {
        Self {
            name: name_of(who),
            id: string(&who["id"]),
        }
    }

    pub(super) fn of_message(message: &Value) -> Self {
        // For an anonymous admin, `from` is a stand-in bot.
        let who = object(message, "sender_chat").unwrap_or(&message["from"]);
        let tag = string(&message["author_signature"]).or_else(|| string(&message["sender_tag"]));
        Self::new(who).with_tag(tag)
    }

    /// From a `MessageOrigin` of any kind.
    pub(super) fn of_origin(origin: &Value) -> Self {
        let keys = ["sender_user", "sender_chat", "chat"];
        let hidden_user = || Self {
            name: string(&origin["sender_user_name"]),
            id: None,
        };
        let who = keys.into_iter().find_map(|key| object(origin, key));
        let author = who.map_or_else(hidden_user, Self::new);
        author.with_tag(string(&origin["author_signature"]))
    }

    /// Adds what the chat shows beside the name: a signature, or a member's title.
    fn with_tag(mut self, tag: Option<String>) -> Self {
        self.name = match (self.name, tag) {
            (Some(name), Some(tag)) => Some(format!("{name} ({tag})")),
            (name, tag) => name.or(tag),
        };
        self
    }
}
