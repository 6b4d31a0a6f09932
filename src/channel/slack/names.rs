//! Gives people, channels and user groups their names.

use std::{collections::HashMap, ops::Range, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use tokio::time::{Instant, timeout};

use super::{
    api::{items, string},
    content::profile_name,
    queries::Queries,
};
use crate::channel::{Recent, inbound::without_commands};

/// After this a name is asked for again, since people change theirs.
const LIFETIME: Duration = Duration::from_secs(3_600);
const DEADLINE: Duration = Duration::from_secs(3);
const MOST_IDS: usize = 50;
const AT_ONCE: usize = 8;
const LONGEST_NAME: usize = 80;
const LONGEST_ID: usize = 24;

/// The names that Slack has told, and when. `None` for a user group that it does not list.
pub(super) struct Directory(Recent<String, (Instant, Option<String>)>);

/// The names of one message, by id.
pub(super) struct Names(HashMap<String, String>);

impl Directory {
    pub(super) fn new() -> Self {
        Self(Recent::new(LIFETIME))
    }

    /// The names of the first 50 of `ids`, as far as Slack tells them in time.
    pub(super) async fn names(&self, queries: &Queries, ids: Vec<String>) -> Names {
        let mut wanted = Vec::new();
        for id in ids {
            if wanted.len() < MOST_IDS && !wanted.contains(&id) {
                wanted.push(id);
            }
        }
        let mut missing = wanted.clone();
        missing.retain(|id| self.known(id).is_none());
        // One call lists all user groups.
        let (groups, others): (Vec<_>, Vec<_>) =
            missing.into_iter().partition(|id| id.starts_with('S'));
        let mut calls = vec![self.ask_for_groups(queries, groups).boxed()];
        calls.extend(others.into_iter().map(|id| self.ask(queries, id).boxed()));
        let all = stream::iter(calls)
            .buffer_unordered(AT_ONCE)
            .count()
            .boxed();
        let _ = timeout(DEADLINE, all).await;
        let named = |id: String| self.known(&id)?.map(|name| (id, name));
        Names(wanted.into_iter().filter_map(named).collect())
    }

    fn known(&self, id: &str) -> Option<Option<String>> {
        let (asked, name) = self.0.get(id.to_owned())?;
        (asked.elapsed() < LIFETIME).then_some(name)
    }

    fn keep(&self, id: String, name: Option<&str>) {
        let on_one_line = |c: char| if c.is_control() { ' ' } else { c };
        let name = name.map(|name| name.chars().take(LONGEST_NAME).map(on_one_line).collect());
        self.0.set(id, Some((Instant::now(), name)));
    }

    async fn ask(&self, queries: &Queries, id: String) {
        if id.starts_with(['U', 'W']) {
            if let Some(answer) = queries.ask("users.info", &[("user", &id)]).await {
                let user = &answer["user"];
                self.keep(id, profile_name(&user["profile"]).or(profile_name(user)));
            }
        } else if id.starts_with(['C', 'G'])
            && let Some(answer) = queries.ask("conversations.info", &[("channel", &id)]).await
        {
            // The bot may be in a private channel whose name the sender is not to know.
            let name = match answer["channel"]["is_private"] == true {
                true => Some("private-channel"),
                false => string(&answer["channel"], "name"),
            };
            self.keep(id, name);
        }
    }

    async fn ask_for_groups(&self, queries: &Queries, ids: Vec<String>) {
        if !ids.is_empty()
            && let Some(answer) = queries.ask("usergroups.list", &[]).await
        {
            for id in ids {
                let group = items(&answer, "usergroups")
                    .iter()
                    .find(|it| it["id"] == *id);
                self.keep(
                    id,
                    group.and_then(|it| string(it, "handle").or(string(it, "name"))),
                );
            }
        }
    }
}

impl Names {
    pub(super) fn get(&self, id: &str) -> Option<&str> {
        self.0.get(id).map(String::as_str)
    }

    /// Replaces the ids in `text`. Those who share a name, with each other or with the bot, keep
    /// their id beside it.
    pub(super) fn fill_in(&self, text: &mut String, bot_name: &str) {
        let (mut filled, mut copied) = (String::new(), 0);
        for range in id_ranges(text) {
            let id = &text[range.clone()];
            let Some(name) = self.get(id) else { continue };
            filled += &text[copied..range.start];
            filled += &without_commands(name);
            if name == bot_name || self.0.iter().any(|(other, it)| it == name && other != id) {
                filled += &format!(" ({id})");
            }
            copied = range.end;
        }
        text.replace_range(..copied, &filled);
    }
}

/// The ids that `text` mentions, as in `@U2` and `#C1`.
pub(super) fn mentioned(text: &str) -> impl Iterator<Item = &str> {
    id_ranges(text).map(|range| &text[range])
}

fn id_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(['@', '#']).filter_map(|(at, sigil)| {
        let rest = &text[at + 1..];
        let id = &rest[..rest.bytes().take_while(u8::is_ascii_alphanumeric).count()];
        let kinds: &[char] = if sigil == "@" {
            &['U', 'W', 'S']
        } else {
            &['C', 'G']
        };
        // A short word in capitals is one that somebody typed.
        let is_id = id.starts_with(kinds)
            && id.len() <= LONGEST_ID
            && !id.contains(|c: char| c.is_ascii_lowercase())
            && (id.len() >= 9 || id.contains(|c: char| c.is_ascii_digit()));
        is_id.then_some(at + 1..at + 1 + id.len())
    })
}
