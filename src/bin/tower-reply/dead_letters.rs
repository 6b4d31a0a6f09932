use std::{
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use serde_json::{Value, json};
use tower_reply::{
    BoxError, Error, Inbound,
    gateway::Stored,
    inbox::{DeadLetter, InboxStore},
};

use crate::{
    logging::say,
    setup::Setup,
    store::{self, Access},
};

const PAGE: usize = 100;
const PREVIEW_CHARS: usize = 200;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List them as JSON, one object a line, with the whole text
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show each with its reason and its text, oldest first (the default)
    List,
    /// Put them back in their inbox, for `serve` to answer
    Replay(Choice),
    /// Delete them
    Drop(Choice),
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// The ids that `list` shows
    #[arg(value_name = "ID")]
    ids: Vec<u64>,
    /// Every dead letter
    #[arg(long)]
    all: bool,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    let (choice, replays) = match args.action.unwrap_or(Action::List) {
        Action::List => return list(args.json, setup).await,
        Action::Replay(choice) => (choice, true),
        Action::Drop(choice) => (choice, false),
    };
    let stored = store::open(setup, Access::Write).await?;
    let (store, mut ids, mut inboxes) = (stored.inbox(), choice.ids, BTreeMap::new());
    // List them all before any change, or a replay that fails again would be listed again.
    each(store, |letter| {
        inboxes.insert(letter.id, letter.inbox.clone());
        Ok(())
    })
    .await?;
    if choice.all {
        ids.extend(inboxes.keys());
    }
    let (mut done, mut missing) = (Vec::new(), Vec::new());
    for id in ids {
        let change = if replays {
            store.replay(id)
        } else {
            store.discard(id)
        };
        match change.await? {
            true => done.push(id),
            false => missing.push(id.to_string()),
        }
    }
    let verb = if replays { "Replayed" } else { "Dropped" };
    // Before the output, which may be closed.
    let finished = match replays {
        true => warn_of_unserved(&stored, done.iter().filter_map(|id| inboxes.get(id))).await,
        false => stored.erase_deleted().await,
    };
    writeln!(io::stdout(), "{verb}: {}", done.len())?;
    finished?;
    if missing.is_empty() {
        return Ok(());
    }
    let (missing, list) = (missing.join(", "), setup.command("dead-letters"));
    Err(format!("no dead letter has the id {missing}; `{list}` shows the ids").into())
}

async fn list(as_json: bool, setup: &Setup) -> Result<(), BoxError> {
    let stored = store::open(setup, Access::Read).await?;
    let mut is_empty = true;
    each(stored.inbox(), |letter| {
        is_empty = false;
        show(letter, as_json)
    })
    .await?;
    match is_empty {
        _ if as_json || !stored.exists() => {}
        true => say("There are no dead letters."),
        false => say(how_to_replay(setup)),
    }
    Ok(())
}

pub fn how_to_replay(setup: &Setup) -> String {
    let replay = setup.command("dead-letters replay --all");
    format!("`{replay}` has them answered; give ids in place of `--all` to choose")
}

/// `inboxes` has the inbox of each letter that was replayed.
async fn warn_of_unserved(
    stored: &Stored,
    inboxes: impl Iterator<Item = &String>,
) -> Result<(), Error> {
    let mut counts = BTreeMap::<_, u64>::new();
    inboxes.for_each(|inbox| *counts.entry(inbox).or_default() += 1);
    for (inbox, count) in counts {
        if !stored.is_served(inbox).await? {
            say(format_args!(
                "warning: nobody serves the inbox {} now; {count} will not be sent until `serve` runs with that bot",
                printable(inbox)
            ));
        }
    }
    Ok(())
}

async fn each(
    store: &dyn InboxStore,
    mut visit: impl FnMut(&DeadLetter) -> io::Result<()>,
) -> Result<(), BoxError> {
    let mut after = 0;
    loop {
        let letters = store.dead_letters(after, PAGE).await?;
        letters.iter().try_for_each(&mut visit)?;
        match letters.last() {
            Some(last) => after = last.id,
            None => return Ok(()),
        }
    }
}

fn show(letter: &DeadLetter, as_json: bool) -> io::Result<()> {
    let (mut out, message) = (io::stdout(), letter.to_inbound().ok());
    if as_json {
        let mut object = summary_json(letter, &letter.reason);
        object["sender"] = json!(message.as_ref().map(|message| message.sender().id()));
        object["text"] = json!(message.as_ref().map(|message| message.text()));
        if let Some(message) = message.as_ref().filter(|message| message.is_send()) {
            object["send"] = json!({ "kind": kind_of_send(message), "id": message.event_id() });
        }
        return writeln!(out, "{object}");
    }
    writeln!(out, "{}", summary(letter, &letter.reason))?;
    message.map_or(Ok(()), |message| {
        let preview: String = message.text().chars().take(PREVIEW_CHARS).collect();
        let more = if preview.len() < message.text().len() {
            "…"
        } else {
            ""
        };
        let origin = match (message.is_send(), message.event_id()) {
            (true, Some(id)) => format!("{} to send, id {id}", kind_of_send(&message)),
            (true, None) => format!("{} to send", kind_of_send(&message)),
            (false, _) => message.sender().id().to_owned(),
        };
        let line = format!("{origin}: {preview}{more}");
        writeln!(out, "    {}", printable(&line))
    })
}

fn kind_of_send(message: &Inbound) -> &'static str {
    if message.asks_model() {
        "prompt"
    } else {
        "text"
    }
}

/// One line, without the message's text.
pub fn summary(letter: &DeadLetter, reason: &str) -> String {
    let chat = chat_of(letter).unwrap_or_else(|| letter.inbox.clone());
    let (id, age) = (letter.id, seconds(letter.age));
    printable(&format!("{id}  {chat}  {age} ago  {reason}"))
}

pub fn summary_json(letter: &DeadLetter, reason: &str) -> Value {
    json!({
        "id": letter.id,
        "inbox": letter.inbox,
        "chat": chat_of(letter),
        "age_seconds": letter.age.as_secs(),
        "reason": reason,
    })
}

fn chat_of(letter: &DeadLetter) -> Option<String> {
    Some(letter.to_inbound().ok()?.address().to_string())
}

/// Text from outside must not steer the terminal, or pose as another line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Shows a duration to the second: `1h 2m 3s`.
pub fn seconds(duration: Duration) -> String {
    let seconds = duration.as_secs().try_into().unwrap_or(i64::MAX);
    format!("{:#}", jiff::SignedDuration::from_secs(seconds))
}
