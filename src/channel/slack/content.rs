//! Reads all that a person sees of a message, whether it comes in an event or with a thread.
//!
//! Each field is read by itself, so one of an unexpected shape costs none of the others.

use serde_json::Value;

use super::{
    api::{Bot, items, string},
    blocks, file,
    mrkdwn::{self, escape, link},
};
use crate::{
    channel::inbound::{describe, without_commands},
    message::{Attachment, Quote, QuoteKind},
};

/// The subtypes that are the sender's own words.
const TALK: [&str; 7] = [
    "file_share",
    "file_comment",
    "file_mention",
    "thread_broadcast",
    "reply_broadcast",
    "me_message",
    "bot_message",
];

/// How the subtypes start that are changes, deletions and Slack's own notices.
const NOTICES: [&str; 18] = [
    "app_conversation_",
    "assistant_app_thread",
    "bot_add",
    "bot_disable",
    "bot_enable",
    "bot_remove",
    "channel_",
    "ekm_access_denied",
    "group_",
    "huddle_",
    "joiner_notification",
    "message_",
    "pinned_item",
    "reminder_",
    "sh_room_",
    "tabbed_",
    "tombstone",
    "unpinned_item",
];

#[derive(Default)]
pub(super) struct Content {
    /// What the sender typed, and then what they shared.
    pub(super) text: String,
    pub(super) files: Vec<Attachment>,
    /// Forwards and previews, each with its files.
    pub(super) quotes: Vec<(Quote, Vec<Attachment>)>,
    pub(super) mentions_bot: bool,
    /// Whether a forward or a preview mentions the bot.
    pub(super) quotes_a_mention: bool,
}

pub(super) fn is_notice(message: &Value) -> bool {
    let subtype = string(message, "subtype").unwrap_or_default();
    message["hidden"] == true
        || subtype == "slackbot_response"
        || NOTICES.iter().any(|start| subtype.starts_with(start))
}

/// The name of a message's author, if it comes with the message: for an app, and for the people of
/// another workspace.
pub(super) fn author(message: &Value) -> Option<&str> {
    profile_name(&message["user_profile"])
        .or(string(message, "username"))
        .or(string(&message["bot_profile"], "name"))
}

pub(super) fn profile_name(profile: &Value) -> Option<&str> {
    let names = ["display_name", "real_name", "name"];
    names.into_iter().find_map(|name| string(profile, name))
}

impl Content {
    pub(super) fn of(message: &Value, bot: &Bot) -> Self {
        let (mut content, text) = (Self::default(), string(message, "text").unwrap_or_default());
        match string(message, "subtype") {
            Some(kind) if !TALK.contains(&kind) => {
                content.add_line(&describe("Message of a special kind", [Some(kind.into())]));
                content.add_mrkdwn(text, bot);
            }
            _ => {
                content.text = mrkdwn::readable(text, bot);
                content.mentions_bot = mrkdwn::mentions(text, bot);
            }
        }
        content.add_blocks(text, message, bot);
        if let Some(comment) = string(&message["comment"], "comment")
            && !text.contains(comment)
        {
            content.add_mrkdwn(comment, bot);
        }
        content.add_files(message);
        for attachment in items(message, "attachments") {
            content.add_attachment(attachment, bot);
        }
        let is_preview = |(quote, _): &(Quote, _)| quote.kind == QuoteKind::Preview;
        if content.text.is_empty() && content.quotes.iter().any(is_preview) {
            content.add_line(&describe("Link", []));
        }
        let reactions = items(message, "reactions");
        if !reactions.is_empty() {
            let reaction = |it| Some(format!(":{}: {}", string(it, "name")?, it["count"]));
            content.add_line(&describe("Reactions", reactions.iter().map(reaction)));
        }
        content
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.files.is_empty() && self.quotes.is_empty()
    }

    /// The text with its quotes below it, and all files, for a message that is itself quoted.
    pub(super) fn flatten(mut self) -> (String, Vec<Attachment>) {
        for (quote, files) in std::mem::take(&mut self.quotes) {
            let what = match quote.kind {
                QuoteKind::Forward => "Forwarded",
                _ => "Preview",
            };
            let id = quote.author_id.map(|id| format!("@{id}"));
            self.add_line(&describe(what, [quote.author.or(id)]));
            for line in quote.text.lines() {
                self.add_line(&format!("> {line}"));
            }
            self.files.extend(files);
        }
        (self.text, self.files)
    }

    fn add_line(&mut self, line: &str) {
        if !self.text.is_empty() && !line.is_empty() {
            self.text.push('\n');
        }
        self.text += &without_commands(line);
    }

    fn add_mrkdwn(&mut self, text: &str, bot: &Bot) {
        self.mentions_bot |= mrkdwn::mentions(text, bot);
        self.add_line(&mrkdwn::readable(text, bot));
    }

    fn add_blocks(&mut self, text: &str, holder: &Value, bot: &Bot) {
        for block in blocks::beyond(text, items(holder, "blocks")) {
            self.add_mrkdwn(&block, bot);
        }
    }

    fn add_files(&mut self, holder: &Value) {
        let files = items(holder, "files");
        let single = holder
            .get("file")
            .filter(|it| it.is_object() && files.is_empty());
        for (file, line) in files.iter().chain(single).map(file::read) {
            self.files.extend(file);
            self.add_line(&line.unwrap_or_default());
        }
    }

    /// An attachment is a shared message, a link's preview, or else the sender's own: a pasted
    /// table, or an app's card.
    fn add_attachment(&mut self, attachment: &Value, bot: &Bot) {
        let field = |name| string(attachment, name);
        let is_message = attachment["is_share"] == true || attachment["is_msg_unfurl"] == true;
        let source = ["from_url", "original_url", "app_unfurl_url"];
        let source = source.into_iter().find_map(field);
        let author = field("author_name").or(field("author_subname"));
        let mut card = Self::card(attachment, bot);
        if !is_message && source.is_none() {
            if let Some(author) = author {
                self.add_mrkdwn(&link(&escape(author), field("author_link")), bot);
            }
            self.mentions_bot |= card.mentions_bot;
            let (text, files) = card.flatten();
            self.add_line(&text);
            self.files.extend(files);
            return;
        }
        let channel = field("channel_name").map(|name| format!("#{name}"));
        let site = field("service_name").filter(|_| author.is_some());
        let origin = [channel, site.map(Into::into), source.map(Into::into)];
        if origin.iter().any(Option::is_some) {
            card.add_line(&describe("From", origin));
        }
        self.quotes_a_mention |= card.mentions_bot || card.quotes_a_mention;
        let (text, files) = card.flatten();
        let mut quote = Quote::new(author.or(field("service_name")).map(Into::into), text);
        quote.author_id = field("author_id").map(Into::into);
        quote.is_from_bot = field("author_id") == Some(&bot.user_id);
        let kind = match is_message {
            true => QuoteKind::Forward,
            false => QuoteKind::Preview,
        };
        self.quotes.push((quote.with_kind(kind), files));
    }

    /// What an attachment shows, but for its author.
    fn card(attachment: &Value, bot: &Bot) -> Self {
        let field = |name| string(attachment, name).unwrap_or_default();
        let mut card = Self::default();
        card.add_mrkdwn(field("pretext"), bot);
        card.add_mrkdwn(&link(field("title"), string(attachment, "title_link")), bot);
        card.add_mrkdwn(field("text"), bot);
        for entry in items(attachment, "fields") {
            let parts = ["title", "value"]
                .into_iter()
                .filter_map(|name| match &entry[name] {
                    Value::Number(number) => Some(number.to_string()),
                    _ => string(entry, name).map(str::to_owned),
                });
            card.add_mrkdwn(&Vec::from_iter(parts).join(": "), bot);
        }
        card.add_blocks(field("text"), attachment, bot);
        let shared = items(attachment, "message_blocks").iter();
        for message in shared.map(|it| &it["message"]) {
            if items(attachment, "blocks").is_empty() {
                card.add_blocks(field("text"), message, bot);
            }
            for inner in items(message, "attachments") {
                card.add_attachment(inner, bot);
            }
        }
        card.add_files(attachment);
        if card.is_empty() {
            card.add_mrkdwn(field("fallback"), bot);
        }
        for (what, name) in [("Image", "image_url"), ("Video", "video_url")] {
            if let Some(url) = string(attachment, name) {
                card.add_line(&describe(what, [Some(url.into())]));
            }
        }
        for action in items(attachment, "actions") {
            let details = ["text", "url"].map(|name| string(action, name).map(Into::into));
            card.add_line(&describe("Button", details));
        }
        card.add_mrkdwn(field("footer"), bot);
        if card.is_empty() {
            card.add_line(&describe("Attachment, not shown to you", []));
        }
        card
    }
}
