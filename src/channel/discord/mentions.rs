//! Writes tags such as `<@id>`, `<#id>` and `<:emoji:id>` as Discord's client shows them.

use jiff::Timestamp;
use serde_json::Value;

use super::json::{display_name, is_id, words};
use crate::channel::inbound::{items, without_commands};

/// A tag that holds only an id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Mention<'a> {
    User(&'a str),
    Role(&'a str),
    Channel(&'a str),
}

impl<'a> Mention<'a> {
    fn parse(tag: &'a str) -> Option<Self> {
        let id = |prefix| tag.strip_prefix(prefix).filter(|id: &&str| is_id(id));
        (id("@").or(id("@!")).map(Self::User))
            .or(id("@&").map(Self::Role))
            .or(id("#").map(Self::Channel))
    }

    /// Its name, if the message that it is in tells it.
    pub(super) fn name_in(self, message: &Value) -> Option<String> {
        let resolved = &message["resolved"];
        let listed = |list: &str, id: &str| items(&message[list]).iter().find(|it| it["id"] == id);
        match self {
            Self::User(id) => match listed("mentions", id) {
                Some(user) => user_label(user, &user["member"]),
                None => user_label(&resolved["users"][id], &resolved["members"][id]),
            },
            Self::Role(id) => words(&resolved["roles"][id]["name"]).map(Into::into),
            Self::Channel(id) => {
                let channel = listed("mention_channels", id).unwrap_or(&resolved["channels"][id]);
                words(&channel["name"]).map(Into::into)
            }
        }
    }
}

/// Anybody can take any display name, so the unique username follows it.
pub(super) fn user_label(user: &Value, member: &Value) -> Option<String> {
    let shown = display_name(user, member)?;
    Some(match words(&user["username"]) {
        Some(unique) if !unique.eq_ignore_ascii_case(shown) => format!("{shown} ({unique})"),
        _ => shown.to_owned(),
    })
}

/// `text` with its tags in words. A mention that `name` does not know stays, as does all code.
pub(super) fn readable<'a>(
    text: &'a str,
    mut name: impl FnMut(Mention<'a>) -> Option<String>,
) -> String {
    let (mut read, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(['<', '`']) {
        read.push_str(&rest[..start]);
        rest = &rest[start..];
        let shown = tag_at(rest).and_then(|tag| Some((tag.len() + 2, show(tag, &mut name)?)));
        let length = match shown {
            Some((length, shown)) => {
                read.push_str(&without_commands(shown.trim_end()));
                length
            }
            None => {
                let length = code_length(rest).max(1);
                read.push_str(&rest[..length]);
                length
            }
        };
        rest = &rest[length..];
    }
    read + rest
}

fn tag_at(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('<')?;
    let end = inside.find(['<', '>'])?;
    inside[end..].starts_with('>').then(|| &inside[..end])
}

/// Of the code that `text` starts with, or of its backticks if nothing closes them.
fn code_length(text: &str) -> usize {
    let (fence, after) = text.split_at(text.len() - text.trim_start_matches('`').len());
    let closed = after.find(fence).map_or(0, |end| end + fence.len());
    fence.len() + closed
}

fn show<'a>(tag: &'a str, name: impl FnOnce(Mention<'a>) -> Option<String>) -> Option<String> {
    if let Some(mention) = Mention::parse(tag) {
        return Some(format!("{}{}", &tag[..1], name(mention)?));
    }
    if let Some(time) = tag.strip_prefix("t:") {
        let time = Timestamp::from_second(time.split(':').next()?.parse().ok()?).ok()?;
        return Some(time.strftime("%a %Y-%m-%d %H:%M UTC").to_string());
    }
    let (label, _) = tag.rsplit_once(':').filter(|(_, id)| is_id(id))?;
    match label.strip_prefix("a:").or(label.strip_prefix(':')) {
        Some(emoji) => Some(format!(":{emoji}:")),
        None => label.starts_with('/').then(|| label.to_owned()),
    }
}
