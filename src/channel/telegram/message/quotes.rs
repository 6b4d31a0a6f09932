//! The words in a message that are not its sender's.

use serde_json::Value;

use super::{
    entities::formatted,
    json::{object, string},
    people::{Author, name_of},
    read::{read, read_known},
    shared,
};
use crate::{
    channel::inbound::{describe, items, unread_quote},
    message::{Attachment, Quote, QuoteKind},
};

/// The quote, as yet without text, of a message that its sender passed on and did not write: a
/// forward, or the result of an inline bot.
pub fn forward_of(message: &Value, bot_id: &str) -> Option<Quote> {
    let quote = quote_by(first_author(message)?, bot_id).with_kind(QuoteKind::Forward);
    Some(with_id_of(quote, message))
}

/// The message of the same chat that `message` replies to.
pub fn replied_message(message: &Value) -> Option<&Value> {
    // Each message of a topic "replies" to the topic's creation.
    object(message, "reply_to_message").filter(|it| it["forum_topic_created"].is_null())
}

/// What `message` replies to, in this chat or another, and the files of that.
pub fn reply_of(message: &Value, bot_id: &str) -> Option<(Quote, Vec<Attachment>)> {
    let part = formatted(&message["quote"], "text", "entities");
    // In a topic or a thread, an external reply also has the start of that as `reply_to_message`.
    if let Some(external) = object(message, "external_reply") {
        let mut quote = quote_by(Author::of_origin(&external["origin"]), bot_id);
        let content = read_known(external);
        let lines = part.into_iter().chain([content.text]);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        quote.text = match lines.is_empty() && content.files.is_empty() {
            true => unread_quote().text,
            false => lines.join("\n"),
        };
        return Some((quote, content.files));
    }
    if let Some(story) = object(message, "reply_to_story") {
        let mut quote = quote_by(Author::new(&story["chat"]), bot_id);
        quote.text = shared::story(story);
        return Some((quote.with_incomplete(true), Vec::new()));
    }
    let Some(replied) = replied_message(message) else {
        return part.map(|part| (Quote::new(None, part), Vec::new()));
    };
    let mut content = read(replied);
    let first_author = first_author(replied);
    if first_author.is_some() {
        let sender = Author::of_message(replied).name;
        content.push_line(&describe("Sent to this chat by", [sender]));
    }
    let part = part.or_else(|| chosen_item(message, replied));
    if let Some(part) = part.filter(|part| *part != content.text) {
        content.push_line(&describe("The reply is to this part", [Some(part)]));
    }
    let author = first_author.unwrap_or_else(|| Author::of_message(replied));
    let mut quote = with_id_of(quote_by(author, bot_id), replied);
    quote.text = content.text;
    Some((quote, content.files))
}

/// Who wrote `message`, if its sender did not.
fn first_author(message: &Value) -> Option<Author> {
    let inline_bot = || {
        let bot = object(message, "via_bot")?;
        let name = string(&bot["username"]).map(|name| format!("@{name}"));
        let name = name.or_else(|| name_of(bot));
        Some(Author {
            name: Some(format!("the inline bot {}", name.unwrap_or_default())),
            id: string(&bot["id"]),
        })
    };
    let origin = object(message, "forward_origin").map(Author::of_origin);
    origin.or_else(inline_bot)
}

/// The task of a checklist, or the option of a poll, that `message` replies to.
fn chosen_item(message: &Value, replied: &Value) -> Option<String> {
    let find = |list: &Value, key: &str, id: &Value| {
        let mut list = items(list).iter();
        string(&list.find(|item| !id.is_null() && item[key] == *id)?["text"])
    };
    let (tasks, options) = (&replied["checklist"]["tasks"], &replied["poll"]["options"]);
    find(tasks, "id", &message["reply_to_checklist_task_id"]).or_else(|| {
        let id = &message["reply_to_poll_option_id"];
        find(options, "persistent_id", id)
    })
}

fn quote_by(Author { name, id }: Author, bot_id: &str) -> Quote {
    let mut quote = Quote::new(name, "").with_from_bot(id.as_deref() == Some(bot_id));
    quote.author_id = id;
    quote
}

fn with_id_of(mut quote: Quote, message: &Value) -> Quote {
    quote.message_id = string(&message["message_id"]);
    quote
}
