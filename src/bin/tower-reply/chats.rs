use std::io::{self, Write};

use tower_reply::{
    BoxError,
    gateway::{ChatError, ChatExport, ChatPage, ChatRef, ExportedMessage, Gateway, Loader},
};

use crate::{
    Misuse,
    dead_letters::printable,
    logging::say,
    setup::Setup,
    store::{self, Access},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON: one object a line, and for `show` with the files' bytes
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show each chat, and how much is stored of it (the default)
    List,
    /// Show a chat's history, waiting messages and dead letters
    Show(Chat),
    /// Delete all that is stored of a chat, and drop its running turns; this cannot be undone
    Erase(Chat),
}

#[derive(Debug, clap::Args)]
struct Chat {
    /// The channel, as `list` shows it
    channel: String,
    /// The platform's id of the chat
    #[arg(allow_negative_numbers = true)]
    chat: String,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    // The channels tell which bot is whose, and keep records of their own.
    let (gateway, _) = setup.gateway(Loader::new())?;
    store::require(&gateway, Access::Read, "/admin/chats").await?;
    match args.action.unwrap_or(Action::List) {
        Action::List => list(&gateway, args.json).await,
        Action::Show(chat) => show(&gateway, chat, args.json, setup).await,
        Action::Erase(chat) => erase(&gateway, chat, args.json, setup).await,
    }
}

async fn list(gateway: &Gateway, as_json: bool) -> Result<(), BoxError> {
    let (mut out, mut cursor) = (io::stdout(), None);
    loop {
        let page = gateway.chats(cursor.as_deref(), ChatPage::MAX_LIMIT);
        let page = page.await.map_err(reported)?;
        if page.chats.is_empty() && cursor.is_none() && !as_json {
            say("There are no chats.");
        }
        for chat in &page.chats {
            let line = match as_json {
                true => json(chat)?,
                false => {
                    let counts = counts(chat.sessions, chat.waiting, chat.dead_letters);
                    printable(&format!("{}  {}  {counts}", chat.channel, chat.chat))
                }
            };
            writeln!(out, "{line}")?;
        }
        match page.next {
            Some(next) => cursor = Some(next),
            None => return Ok(()),
        }
    }
}

async fn show(gateway: &Gateway, chat: Chat, as_json: bool, setup: &Setup) -> Result<(), BoxError> {
    let chat = ChatRef::new(chat.channel, chat.chat);
    let Some(export) = gateway.export_chat(&chat).await.map_err(reported)? else {
        return Err(nothing_stored(setup).into());
    };
    if export.truncated {
        say("warning: some of the chat is left out, since it is too large or damaged");
    }
    match as_json {
        true => Ok(writeln!(io::stdout(), "{}", json(&export)?)?),
        false => Ok(write_export(&mut io::stdout().lock(), &export)?),
    }
}

async fn erase(
    gateway: &Gateway,
    chat: Chat,
    as_json: bool,
    setup: &Setup,
) -> Result<(), BoxError> {
    let chat = ChatRef::new(chat.channel, chat.chat);
    let erased = gateway.erase_chat(&chat).await.map_err(reported)?;
    if erased == Default::default() {
        say(format_args!("warning: {}", nothing_stored(setup)));
    }
    let line = match as_json {
        true => json(&erased)?,
        false => format!(
            "Erased: {}",
            counts(erased.sessions, erased.waiting, erased.dead_letters)
        ),
    };
    Ok(writeln!(io::stdout(), "{line}")?)
}

fn counts(sessions: u64, waiting: u64, dead_letters: u64) -> String {
    format!("sessions: {sessions}, waiting: {waiting}, dead letters: {dead_letters}")
}

fn nothing_stored(setup: &Setup) -> String {
    let list = setup.command("chats");
    format!("that chat has no history and no stored message; `{list}` shows those that have")
}

/// A mistake's words may be the platform's.
pub fn reported(error: ChatError) -> BoxError {
    match error {
        ChatError::Unavailable(cause) => cause.into(),
        mistake => Misuse(printable(&mistake.to_string())).into(),
    }
}

/// JSON lets DEL and the C1 controls stand, and some terminals obey those.
fn json(value: &impl serde::Serialize) -> Result<String, BoxError> {
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        match character.is_control() {
            true => line += &format!("\\u{:04x}", u32::from(character)),
            false => line.push(character),
        }
    }
    Ok(line)
}

fn write_export(out: &mut impl Write, export: &ChatExport) -> io::Result<()> {
    for session in &export.sessions {
        let thread = session.thread.iter().map(|it| format!(", thread {it}"));
        let name = session.name.iter().map(|it| format!(", session {it}"));
        writeln!(
            out,
            "History{}",
            printable(&String::from_iter(thread.chain(name)))
        )?;
        if let Some(summary) = &session.summary {
            write_text(out, "summary", summary)?;
        }
        for message in &session.messages {
            write_message(out, message)?;
        }
    }
    for (title, messages) in [
        ("Waiting", &export.waiting),
        ("Dead letters", &export.dead_letters),
    ] {
        if !messages.is_empty() {
            writeln!(out, "{title}")?;
        }
        for message in messages {
            write_message(out, message)?;
        }
    }
    Ok(())
}

fn write_message(out: &mut impl Write, message: &ExportedMessage) -> io::Result<()> {
    write_text(
        out,
        message.sender.as_ref().unwrap_or(&message.role),
        &message.text,
    )?;
    let files = message.files.iter().map(|file| {
        let name = file.name.as_ref().or(file.media_type.as_ref());
        format!("file: {}", name.map_or("unnamed", String::as_str))
    });
    let calls = (message.tool_calls.iter()).map(|it| format!("call: {} {}", it.name, it.arguments));
    let reason = message.reason.iter().map(|it| format!("given up: {it}"));
    for note in files.chain(calls).chain(reason) {
        writeln!(out, "    {}", printable(&note))?;
    }
    Ok(())
}

/// Each line is marked, so that none can pose as another speaker.
fn write_text(out: &mut impl Write, speaker: &str, text: &str) -> io::Result<()> {
    writeln!(out, "  {}:", printable(speaker))?;
    text.lines()
        .try_for_each(|line| writeln!(out, "    | {}", printable(line)))
}
