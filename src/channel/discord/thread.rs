//! Brings a thread's start and its latest messages to a mention in it.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    content::{PLAIN, REPLY, Reader, THREAD_STARTER, is_talk, type_of},
    history::{History, add_quote},
    json::is_id,
};
use crate::{
    channel::inbound::{describe, items},
    message::{
        Attachment, CommandLine, Inbound, MediaKind, Quote, QuoteKind, SendError, SendErrorKind,
    },
    util::prefix,
};

const MOST_MESSAGES: usize = 20;
const MOST_BYTES: usize = 16 << 10;
/// Any further files are only named.
const MOST_FILES: usize = 4;

/// More than are brought, since the bot's own messages and notices are among them.
const PAGE: usize = 50;
/// Short of the whole lookup's, so that there is time to tell the model of a failure.
const DEADLINE: Duration = Duration::from_secs(4);

/// A thread up to one message.
#[derive(Default)]
struct Thread {
    start: Option<Value>,
    /// The latest page's worth after the start, oldest first.
    replies: Vec<Value>,
    /// Whether the replies reach back to the start.
    is_whole: bool,
}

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
    let Some(place) = (directory.place(api, channel).await).filter(|it| it.is_thread) else {
        return Ok(());
    };
    if let Some(title) = (directory.channel(api, channel).await).and_then(|it| it.name.clone()) {
        let title = Quote::new(None, describe("The thread's title", [Some(title)]));
        (message.quotes_mut()).insert(0, title.with_kind(QuoteKind::Earlier));
    }
    // A forum post's first message has the id of its thread.
    if own_id == channel {
        return Ok(());
    }

    let (mut thread, deadline) = (Thread::default(), Instant::now() + DEADLINE);
    let read = timeout_at(deadline, thread.read(history, &own_id)).await;
    let mentions_role = |said: &Value| !items(&said["mention_roles"]).is_empty();
    let mut role = None;
    if let Some(server) = place
        .server
        .filter(|_| thread.messages().any(mentions_role))
    {
        let asked = timeout_at(deadline, directory.role_of_bot(api, &server, reader.id)).await;
        role = asked.ok().and_then(Result::ok).flatten();
    }
    let role = role.as_deref();

    let (quotes, missing) = thread.select(Reader { role, ..reader }, message);
    for (mut quote, files) in quotes {
        // The sender is told of a withheld message only if they have replied to it.
        if std::mem::take(&mut quote.is_incomplete) {
            discord.warnings.content_is_withheld();
        }
        add_quote(message, quote, files);
    }
    // Another layer may have added earlier messages too. Ids grow with time.
    let order = |quote: &Quote| {
        let id = quote.message_id.as_deref().and_then(|id| id.parse().ok());
        (quote.kind == QuoteKind::Earlier).then_some::<Option<u64>>(id)
    };
    let quotes = message.quotes_mut();
    quotes.sort_by_key(order);
    if let Some(what) = missing {
        let start = Some(thread.start.as_ref().and_then(number));
        let after_start = quotes.partition_point(|quote| order(quote) <= start);
        let gap = Quote::new(None, describe("Not shown to you", [Some(what.into())]));
        quotes.insert(after_start, gap.with_kind(QuoteKind::Earlier));
    }
    let late = "Discord did not show a thread in time";
    read.map_err(|_| SendError::new(SendErrorKind::Server, late))?
}

/// One message of a thread.
type Earlier = (Quote, Vec<Attachment>);

impl Thread {
    /// What it has read stays, also if it then fails.
    async fn read(&mut self, history: History<'_>, before: &str) -> Result<(), SendError> {
        let query = format!("?before={before}&limit={PAGE}");
        let latest = history.get(&query).await?;
        // That is Discord's answer without the permission, and to the first message of a bare thread.
        if latest.as_array().is_some_and(Vec::is_empty) {
            history.discord.warnings.history_is_closed();
        }
        self.replies = items(&latest).iter().rev().cloned().collect();
        let first = if self.replies.len() < PAGE {
            self.is_whole = true;
            self.replies.first().cloned()
        } else {
            let oldest = history.get("?after=0&limit=2").await?;
            let is_read = |it: &Value| self.replies.iter().any(|said| said["id"] == it["id"]);
            self.is_whole = items(&oldest).iter().any(is_read);
            items(&oldest).iter().min_by_key(|it| number(it)).cloned()
        };
        if let Some(first) = first {
            self.replies.retain(|said| said["id"] != first["id"]);
            // A thread that was started from a message begins with a pointer to that.
            self.start = Some(match &first["referenced_message"] {
                start @ Value::Object(_) if type_of(&first) == THREAD_STARTER => start.clone(),
                _ => first,
            });
        }
        Ok(())
    }

    fn messages(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.start.iter().chain(&self.replies)
    }

    /// The id of the latest question that the model has answered. The session has all up to it.
    fn last_answered(&self, reader: Reader) -> Option<u64> {
        let is_own = |said: &Value| said["author"]["id"] == reader.id;
        let messages: Vec<_> = self.messages().collect();
        messages.iter().enumerate().rev().find_map(|(at, answer)| {
            // The response to a slash command is of another type.
            if !is_own(answer) || !matches!(type_of(answer), PLAIN | REPLY) {
                return None;
            }
            // Others may have written between a question and its answer.
            let before = messages[..at].iter().rev().copied();
            let mut others = before.take_while(|said| !is_own(said));
            let asked = match &answer["referenced_message"] {
                asked @ Value::Object(_) => asked,
                _ => others.find(|said| reader.is_mentioned_in(said))?,
            };
            // The answer to a command was not the model's.
            number(asked).filter(|_| !is_command(asked, reader))
        })
    }

    /// The start and the latest messages that the session lacks, and what is missing of those.
    fn select(&self, reader: Reader, message: &Inbound) -> (Vec<Earlier>, Option<&'static str>) {
        let is_quoted = |it: &Value| {
            let ids = message.quotes().iter().map(|it| it.message_id.as_deref());
            ids.flatten().any(|id| it["id"] == id)
        };
        let answered = self.last_answered(reader);
        let is_seen = |said: &Value| answered.is_some() && number(said) <= answered;
        let unseen = self.replies.iter().rev().filter(|said| {
            is_talk(said) && said["author"]["id"] != reader.id && !is_seen(said) && !is_quoted(said)
        });
        let unseen: Vec<_> = unseen.collect();

        let (mut bytes_left, mut files_left) = (MOST_BYTES, MOST_FILES);
        let mut take = |earlier: &Value, most_bytes: usize, brings_files: bool| {
            let (mut quote, all_files) = reader.quote(earlier, QuoteKind::Earlier);
            let mut files = Vec::new();
            for file in all_files {
                // Nobody has asked for these to be transcribed, which the operator would pay for.
                let is_recording = matches!(file.kind(), MediaKind::Audio | MediaKind::Video);
                if brings_files && !is_recording && files.len() < files_left {
                    files.push(file);
                } else {
                    let (kind, name) = (file.kind(), file.name().map(Into::into));
                    quote.text += "\n";
                    quote.text += &describe(&format!("Its {kind}, not attached here"), [name]);
                }
            }
            cut(&mut quote.text, most_bytes.min(bytes_left))?;
            bytes_left -= quote.text.len();
            files_left -= files.len();
            Some((quote, files))
        };
        // Once the model has answered, the session has the files of the start.
        let start = self.start.as_ref().filter(|it| !is_quoted(it));
        let start = start.and_then(|it| take(it, MOST_BYTES / 2, answered.is_none()));
        let latest = unseen.iter().take(MOST_MESSAGES);
        let mut quotes: Vec<_> = latest.map_while(|it| take(it, MOST_BYTES, true)).collect();

        let has_read_all = self.is_whole || self.replies.iter().any(is_seen);
        let missing = match self.start {
            None if self.replies.is_empty() => {
                Some("earlier messages of this thread, if it has any")
            }
            Some(_) if has_read_all && quotes.len() == unseen.len() => None,
            _ => Some("older messages of this thread"),
        };
        quotes.extend(start);
        quotes.reverse();
        (quotes, missing)
    }
}

fn number(message: &Value) -> Option<u64> {
    message["id"].as_str()?.parse().ok()
}

fn is_command(said: &Value, reader: Reader) -> bool {
    let text = reader.readable(said["content"].as_str().unwrap_or_default(), said);
    // A command with a question after it, as in `/think high why?`, reaches the model.
    let line = CommandLine::parse(&text, Some(reader.name));
    line.is_some_and(|line| line.arguments().split_whitespace().nth(1).is_none())
}

/// Shortens `text` to `room` bytes, and says so in it. `None` if nothing of it would be left.
fn cut(text: &mut String, room: usize) -> Option<()> {
    const MARK: &str = "\n[Not shown to you: the rest]";
    if text.len() > room {
        let longest = room.checked_sub(MARK.len())?;
        text.truncate(Some(prefix(text, longest).len()).filter(|end| *end > 0)?);
        text.push_str(MARK);
    }
    Some(())
}
