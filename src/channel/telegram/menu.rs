//! Adds commands to the bot's menus, beside those that its operator made.
//!
//! Telegram keeps a list for each scope, can only replace a list whole, and shows a user only the
//! narrowest list that is set. So each list is read before it is written, and one that hides
//! another takes copies of the operator's entries in the hidden list.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::{Telegram, api::Api};
use crate::{
    channel::{Menu, Menus},
    message::{SendError, SendErrorKind},
};

const MOST_ENTRIES: usize = 100;
const LONGEST_DESCRIPTION: usize = 256;

/// A mark is eight of these invisible characters, which spell a byte of its entry's hash.
const MARK_DIGITS: [char; 2] = ['\u{200b}', '\u{2060}'];
const MARK_LENGTH: usize = 8;

/// Keeps a long list of users from using up the bot's overall rate.
const BETWEEN_USERS: Duration = Duration::from_millis(200);

/// What version 0.1 wrote, without marks.
const UNMARKED: [(&str, &str); 11] = [
    ("new", "Start a new conversation"),
    ("stop", "Stop the reply"),
    ("status", "Show the model, usage and settings"),
    ("compact", "Summarise the conversation so far"),
    ("whoami", "Show your id"),
    ("help", "List the commands"),
    ("start", "Say hello"),
    ("think", "Set how hard the model thinks"),
    ("verbose", "Show tool results and model switches"),
    ("reasoning", "Show the model's reasoning"),
    ("model", "Choose the model"),
];

impl Telegram {
    /// Offers the same commands in every chat, as [`set_menus`](Self::set_menus) does.
    pub async fn set_commands<'a>(
        &self,
        commands: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), SendError> {
        self.set_menus(&Menus::new(commands)).await
    }

    /// Puts these commands in the menus, in place of those from an earlier call.
    ///
    /// An entry that was made or edited elsewhere, such as in @BotFather, stays, and comes before
    /// these in Telegram's limit of a hundred. A user who has never written to the bot cannot have
    /// a menu, and is skipped.
    pub async fn set_menus(&self, menus: &Menus) -> Result<(), SendError> {
        let (api, everyone, groups) = (&self.api, &entries(&menus.direct), &entries(&menus.groups));
        let scope = |name: &str| json!({ "type": name });
        let none = Shown::default();
        let default = update(api, scope("default"), everyone, &none).await?;
        let direct = update(api, scope("all_private_chats"), everyone, &default).await?;
        let group = update(api, scope("all_group_chats"), groups, &default).await?;
        update(api, scope("all_chat_administrators"), groups, &group).await?;
        for (id, commands) in &menus.users {
            let Ok(id) = id.parse::<u64>() else { continue };
            let chat = json!({ "type": "chat", "chat_id": id });
            match update(api, chat, &entries(commands), &direct).await {
                Err(error) if is_about_one_chat(&error) => {
                    tracing::debug!(user = id, %error, "a user has no menu of their own yet");
                }
                result => drop(result?),
            }
            sleep(BETWEEN_USERS).await;
        }
        Ok(())
    }
}

fn is_about_one_chat(error: &SendError) -> bool {
    matches!(
        error.kind(),
        SendErrorKind::ChatGone | SendErrorKind::Rejected
    )
}

/// What the users of one scope are shown.
#[derive(Default)]
struct Shown {
    operators: Vec<Entry>,
    ours: Vec<Entry>,
}

/// Brings the list of one scope up to date. `wider` is what Telegram shows if it has none.
async fn update(
    api: &Api,
    scope: Value,
    ours: &[Entry],
    wider: &Shown,
) -> Result<Shown, SendError> {
    let mut body = json!({ "scope": scope });
    let old = match api.read_setting("getMyCommands", &body).await? {
        list @ Value::Array(_) => Vec::<Entry>::deserialize(list).map_err(|_| {
            SendError::new(SendErrorKind::Server, "Telegram's menu could not be read")
        })?,
        _ => Vec::new(),
    };
    let is_operators = |entry: &&Entry| !entry.is_ours() && !ours.contains(entry);
    let mut new: Vec<_> = old.iter().filter(is_operators).cloned().collect();
    let is_needed = !new.is_empty() || ours != wider.ours;
    // A list that the operator made for this scope hides the wider one on purpose.
    let is_copy = |entry: &Entry| {
        entry.is_ours() && entry.is_named_in(&wider.operators) && !entry.is_named_in(ours)
    };
    if new.is_empty() || old.iter().any(is_copy) {
        add(&mut new, &wider.operators);
    }
    let menu = Shown {
        operators: new.clone(),
        ours: ours.to_vec(),
    };
    add(&mut new, ours);
    if !is_needed {
        new.clear();
    }
    if new.is_empty() && !old.is_empty() {
        api.call("deleteMyCommands", &body).await?;
    } else if new != old {
        body["commands"] = json!(new);
        api.call("setMyCommands", &body).await?;
    }
    Ok(menu)
}

/// Appends a marked copy of each entry whose name is free.
fn add(list: &mut Vec<Entry>, entries: &[Entry]) {
    for entry in entries {
        if entry.is_named_in(list) {
            continue;
        }
        if list.len() >= MOST_ENTRIES {
            return tracing::warn!("a Telegram menu is full, so some commands are not in it");
        }
        list.push(entry.marked());
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    command: String,
    description: String,
    /// Whatever else Telegram keeps of an entry.
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
}

fn entries(menu: &Menu) -> Vec<Entry> {
    let entry = |(name, help): &(String, String)| Entry {
        command: name.clone(),
        description: if help.trim().is_empty() { name } else { help }.clone(),
        rest: serde_json::Map::new(),
    };
    menu.iter().map(entry).collect()
}

impl Entry {
    /// The mark is how any later start, on any machine, knows the entry as ours. It depends on the
    /// words, so an entry that the operator edits becomes theirs.
    fn marked(&self) -> Self {
        let words = self
            .description
            .trim_end_matches(MARK_DIGITS)
            .trim()
            .chars();
        let words: String = words.take(LONGEST_DESCRIPTION - MARK_LENGTH).collect();
        let words = words.trim_end();
        let hash = Sha256::digest(format!("{} {words}", self.command))[0];
        let mark = (0..MARK_LENGTH).map(|bit| MARK_DIGITS[usize::from(hash >> bit & 1)]);
        Self {
            description: words.chars().chain(mark).collect(),
            ..self.clone()
        }
    }

    fn is_named_in(&self, list: &[Self]) -> bool {
        list.iter().any(|listed| listed.command == self.command)
    }

    fn is_ours(&self) -> bool {
        *self == self.marked() || UNMARKED.contains(&(&self.command, &self.description))
    }
}
