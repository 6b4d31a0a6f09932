//! Reads what was said in a thread before a message.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    api::{Bot, items, string},
    content::{self, Content},
    mrkdwn,
    queries::Queries,
};
use crate::{
    channel::inbound::describe,
    message::{Attachment, CommandLine, Inbound, MediaKind, Quote, QuoteKind},
    util::prefix,
};

const MOST_MESSAGES: usize = 20;
const MOST_BYTES: usize = 16 << 10;
/// Of the messages after the start, whose files all come along.
const MOST_FILES: usize = 4;

const PAGE: usize = 200;
const MOST_PAGES: usize = 10;
const DEADLINE: Duration = Duration::from_secs(4);

/// A thread up to one message.
#[derive(Default)]
pub(super) struct Thread {
    start: Option<Value>,
    /// The latest page's worth, oldest first.
    replies: Vec<Value>,
    /// Whether the replies reach up to that message.
    is_whole: bool,
}

/// One message of a thread.
pub(super) type Earlier = (Quote, Vec<Attachment>);

impl Thread {
    /// Slack gives the oldest first, so the latest are on the last page.
    pub(super) async fn before(message: &Inbound, start: &str, queries: &Queries) -> Self {
        let (mut thread, mut cursor) = (Self::default(), String::new());
        let (deadline, limit) = (Instant::now() + DEADLINE, PAGE.to_string());
        let latest = message.id().unwrap_or_default();
        for _ in 0..MOST_PAGES {
            let mut fields = vec![
                ("channel", message.address().chat()),
                ("ts", start),
                ("latest", latest),
                ("limit", &limit),
                ("cursor", &cursor),
            ];
            fields.retain(|(_, value)| !value.is_empty());
            let page = timeout_at(deadline, queries.ask("conversations.replies", &fields)).await;
            let Ok(Some(page)) = page else { break };
            for said in items(&page, "messages") {
                let ts = string(said, "ts").unwrap_or_default();
                if ts == start {
                    thread.start = Some(said.clone());
                } else if !content::is_notice(said) && message.ids().all(|own| own != ts) {
                    thread.replies.push(said.clone());
                }
            }
            let excess = thread.replies.len().saturating_sub(PAGE);
            thread.replies.drain(..excess);
            match string(&page["response_metadata"], "next_cursor") {
                Some(next) => cursor = next.to_owned(),
                None => {
                    thread.is_whole = page["has_more"] != true;
                    break;
                }
            }
        }
        thread
    }

    /// Where the replies start that the session lacks. `None` if the model has not answered here.
    pub(super) fn first_unseen(&self, bot: &Bot) -> Option<usize> {
        let mut end = self.replies.len();
        loop {
            let before = &self.replies[..end];
            let answer = before.iter().rposition(|said| bot.has_written(said))?;
            let Some(last) = before[..answer]
                .iter()
                .rposition(|said| !bot.has_written(said))
            else {
                let start = self.start.as_ref();
                return (!start.is_some_and(|start| is_command(start, bot))).then_some(answer + 1);
            };
            // Others may have written between a question and its answer.
            let mut others = (0..=last)
                .rev()
                .take_while(|&at| !bot.has_written(&before[at]));
            let asked = others.find(|&at| Content::of(&before[at], bot).mentions_bot);
            let asked = asked.unwrap_or(last);
            // The answer to a command was not the model's.
            if !is_command(&before[asked], bot) {
                return Some(asked + 1);
            }
            end = asked;
        }
    }

    /// The start, and the latest messages that the session lacks. Each gap is named.
    pub(super) fn into_quotes(self, bot: &Bot) -> Vec<Earlier> {
        let first_unseen = self.first_unseen(bot);
        let mut room = MOST_BYTES / 2;
        // Slack itself starts the thread of an app's side panel, with a fixed line.
        let start = self
            .start
            .filter(|it| it["subtype"] != "assistant_app_thread");
        let start = start.map(|start| earlier(&start, bot, &mut room, |_| first_unseen.is_none()));
        room += MOST_BYTES / 2;

        let mut quotes = Vec::new();
        if !self.is_whole {
            quotes.push(gap("the latest messages of this thread"));
        }
        let unseen = self.replies[first_unseen.unwrap_or(0)..].iter();
        let mut files = 0;
        for (count, said) in unseen
            .filter(|said| !bot.has_written(said))
            .rev()
            .enumerate()
        {
            if count == MOST_MESSAGES || room == 0 {
                quotes.push(gap("older messages of this thread"));
                break;
            }
            quotes.push(earlier(said, bot, &mut room, |file| {
                let is_wanted = !matches!(file.kind(), MediaKind::Audio | MediaKind::Video);
                files += usize::from(is_wanted);
                is_wanted && files <= MOST_FILES
            }));
        }
        quotes.extend(start);
        quotes.reverse();
        quotes
    }
}

fn is_command(said: &Value, bot: &Bot) -> bool {
    // Only what was typed, since reactions would count as a question.
    let text = mrkdwn::readable(string(said, "text").unwrap_or_default(), bot);
    // A command with a question after it, as in `/think high why?`, reaches the model.
    CommandLine::parse(&text, Some(&bot.name))
        .is_some_and(|line| line.arguments().split_whitespace().count() <= 1)
}

/// `said` within `room`, with the files that it `brings`. The others are named.
fn earlier(
    said: &Value,
    bot: &Bot,
    room: &mut usize,
    brings: impl FnMut(&Attachment) -> bool,
) -> Earlier {
    let (mut text, files) = Content::of(said, bot).flatten();
    let (files, left): (Vec<_>, Vec<_>) = files.into_iter().partition(brings);
    for file in left {
        let details = [Some(file.name_or_default())];
        text += &format!("\n{}", describe("File, not attached here", details));
    }
    if text.len() > *room {
        text.truncate(prefix(&text, *room).len());
        text += "\n[Not shown to you: the rest of it]";
    }
    *room = room.saturating_sub(text.len());
    let mut quote = Quote::new(content::author(said).map(Into::into), text)
        .with_kind(QuoteKind::Earlier)
        .with_from_bot(bot.has_written(said));
    quote.message_id = string(said, "ts").map(Into::into);
    quote.author_id = string(said, "user")
        .or(string(said, "bot_id"))
        .map(Into::into);
    (quote, files)
}

fn gap(what: &str) -> Earlier {
    let text = describe("Not shown to you", [Some(what.into())]);
    (
        Quote::new(None, text).with_kind(QuoteKind::Earlier),
        Vec::new(),
    )
}
