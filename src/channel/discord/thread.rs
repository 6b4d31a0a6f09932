//! Brings a thread's start and its latest messages to a mention in it.

use serde_json::Value;

use super::{
    content::{PLAIN, REPLY, Reader, THREAD_STARTER, is_talk, type_of},
    history::{History, add_quote},
    json::{is_id, items},
};
use crate::{
    channel::inbound::describe,
    message::{Attachment, Inbound, Quote, QuoteKind, SendError},
};

const MOST_MESSAGES: usize = 20;
const MOST_BYTES: usize = 16 << 10;
/// Any further files are only named.
const MOST_FILES: usize = 4;

pub(super) async fn add(
    history: History<'_>,
    reader: Reader<'_>,
    message: &mut Inbound,
) -> Result<(), SendError> {
    let History { discord, channel } = history;
    let (api, directory) = (&discord.api, &discord.directory);
    // A slash command has no message, but its id is of the same series.
    let own_id = message.ids().next().or(message.event_id());
    let Some(own_id) = own_id.filter(|id| is_id(id)).map(str::to_owned) else {
        return Ok(());
    };
    if !message.is_group() || !message.mentions_bot() {
        return Ok(());
    }
    if !(directory.place(api, channel).await).is_some_and(|place| place.is_thread) {
        return Ok(());
    }
    if let Some(title) = (directory.channel(api, channel).await).and_then(|it| it.name.clone()) {
        let title = Quote::new(None, describe("The thread's title", [Some(title)]));
        (message.quotes_mut()).insert(0, title.with_kind(QuoteKind::Earlier));
    }
    // A forum post's first message has the id of its thread.
    if own_id == channel {
        return Ok(());
    }

    let query = format!("?before={own_id}&limit={MOST_MESSAGES}");
    let latest = history.get(&query).await?;
    // That is Discord's answer without the permission, and to the first message of a bare thread.
    if latest.as_array().is_some_and(Vec::is_empty) {
        discord.warnings.history_is_closed();
    }
    let latest = items(&latest);
    let oldest = match latest.len() < MOST_MESSAGES {
        true => Ok(Value::Null),
        false => history.get("?after=0&limit=1").await,
    };
    let first = (oldest.as_ref().ok().and_then(|list| list.get(0))).or(latest.last());
    let quotes = first.map(|first| select(reader, first, latest, message));
    for (mut quote, files) in quotes.into_iter().flatten() {
        // The sender is told of a withheld message only if they have replied to it.
        if std::mem::take(&mut quote.is_incomplete) {
            discord.warnings.content_is_withheld();
        }
        add_quote(message, quote, files);
    }
    // Another layer may have added earlier messages too. Ids grow with time.
    message.quotes_mut().sort_by_key(|quote| {
        let id = quote.message_id.as_deref().and_then(|id| id.parse().ok());
        (quote.kind == QuoteKind::Earlier).then_some::<Option<u64>>(id)
    });
    oldest.map(drop)
}

/// The start, and what the session lacks of `latest`, which has the newest first. The oldest comes first.
fn select(
    reader: Reader,
    first: &Value,
    latest: &[Value],
    message: &Inbound,
) -> Vec<(Quote, Vec<Attachment>)> {
    let is_reply_of_bot =
        |it: &Value| it["author"]["id"] == reader.id && matches!(type_of(it), PLAIN | REPLY);
    let is_quoted = |it: &Value| {
        let ids = message.quotes().iter().map(|it| it.message_id.as_deref());
        ids.flatten().any(|id| it["id"] == id)
    };
    // A thread that was started from a message begins with a pointer to that.
    let start = match &first["referenced_message"] {
        start @ Value::Object(_) if type_of(first) == THREAD_STARTER => start,
        _ => first,
    };
    let later = latest.iter().filter(|it| it["id"] != first["id"]);
    let has_replied = later.clone().any(is_reply_of_bot);
    let unseen = later.take_while(|it| !is_reply_of_bot(it));

    let (mut bytes_left, mut files_left) = (MOST_BYTES, MOST_FILES);
    let mut take = |earlier: &Value, most_bytes: usize, brings_files: bool| {
        let (mut quote, mut files) = reader.quote(earlier, QuoteKind::Earlier);
        let brought = files.len().min(if brings_files { files_left } else { 0 });
        for file in files.drain(brought..) {
            let name = file.name().map(Into::into);
            quote.text += "\n";
            quote.text += &describe(&format!("Attached {}", file.kind()), [name]);
        }
        cut(&mut quote.text, most_bytes.min(bytes_left))?;
        bytes_left -= quote.text.len();
        files_left -= brought;
        Some((quote, files))
    };
    // Once the bot has replied, the session has the files of the start.
    let start = Some(start).filter(|it| !is_quoted(it));
    let start = start.and_then(|it| take(it, MOST_BYTES / 2, !has_replied));
    let mut quotes: Vec<_> = unseen
        .filter(|it| is_talk(it) && !is_quoted(it))
        .map_while(|it| take(it, MOST_BYTES, true))
        .collect();
    quotes.extend(start);
    quotes.reverse();
    quotes
}

/// Shortens `text` to `room` bytes, and says so in it. `None` if nothing of it would be left.
fn cut(text: &mut String, room: usize) -> Option<()> {
    const MARK: &str = "\n[Not shown to you: the rest]";
    if text.len() > room {
        let longest = room.checked_sub(MARK.len())?;
        text.truncate((1..=longest).rfind(|end| text.is_char_boundary(*end))?);
        text.push_str(MARK);
    }
    Some(())
}
