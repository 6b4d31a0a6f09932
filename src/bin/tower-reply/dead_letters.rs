use std::{
    fmt,
    io::{self, Write},
    time::Duration,
};

use serde_json::{Value, json};
use tower_reply::{
    BoxError,
    gateway::{Config, Gateway},
    inbox::{DeadLetter, InboxStore},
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

pub async fn run(args: Args, config: Config) -> Result<(), BoxError> {
    let gateway = Gateway::new(config)?;
    let (choice, replays) = match args.action.unwrap_or(Action::List) {
        Action::List => {
            let stored = gateway.stored().await?;
            return each(stored.inbox(), |letter| show(letter, args.json)).await;
        }
        Action::Replay(choice) => (choice, true),
        Action::Drop(choice) => (choice, false),
    };
    let stored = gateway.stored_for_writing().await?;
    let (store, mut ids) = (stored.inbox(), choice.ids);
    if choice.all {
        // All first, or a replay that fails again would be found again.
        each(store, |letter| {
            ids.push(letter.id);
            Ok(())
        })
        .await?;
    }
    let (mut done, mut missing) = (0, Vec::new());
    for id in ids {
        let change = if replays {
            store.replay(id)
        } else {
            store.discard(id)
        };
        match change.await? {
            true => done += 1,
            false => missing.push(id.to_string()),
        }
    }
    let verb = if replays { "Replayed" } else { "Dropped" };
    writeln!(io::stdout(), "{verb}: {done}")?;
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!("no dead letter has the id {}", missing.join(", ")).into())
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
        let mut object = summary_json(letter);
        object["sender"] = json!(message.as_ref().map(|message| message.sender().id()));
        object["text"] = json!(message.as_ref().map(|message| message.text()));
        return writeln!(out, "{object}");
    }
    writeln!(out, "{}", summary(letter))?;
    message.map_or(Ok(()), |message| {
        let preview: String = message.text().chars().take(PREVIEW_CHARS).collect();
        let more = if preview.len() < message.text().len() {
            "…"
        } else {
            ""
        };
        let line = format!("{}: {preview}{more}", message.sender().id());
        writeln!(out, "    {}", printable(&line))
    })
}

/// One line, without the message's text.
pub fn summary(letter: &DeadLetter) -> String {
    let chat = chat_of(letter).unwrap_or_else(|| letter.inbox.clone());
    let (id, age) = (letter.id, Span(letter.age));
    printable(&format!("{id}  {chat}  {age} ago  {}", letter.reason))
}

pub fn summary_json(letter: &DeadLetter) -> Value {
    json!({
        "id": letter.id,
        "inbox": letter.inbox,
        "chat": chat_of(letter),
        "age_seconds": letter.age.as_secs(),
        "reason": letter.reason,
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
pub struct Span(pub Duration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs().try_into().unwrap_or(i64::MAX);
        write!(f, "{:#}", jiff::SignedDuration::from_secs(seconds))
    }
}
