use std::io::{self, Read, Write};

use serde_json::json;
use tower_reply::{
    BoxError,
    gateway::{ChatRef, Loader, Outgoing},
};

use crate::{
    Misuse,
    chats::reported,
    logging::say,
    setup::Setup,
    store::{self, Access},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A platform such as telegram, or one of its accounts such as telegram/work
    channel: String,
    /// The platform's id of the chat
    #[arg(allow_negative_numbers = true)]
    chat: String,
    /// Markdown to send as it is; `-` reads it from standard input
    #[arg(required_unless_present = "prompt", allow_hyphen_values = true, value_parser = no_option)]
    text: Option<String>,
    /// Have the model write the message, by this instruction; `-` reads it from standard input
    #[arg(long, conflicts_with = "text", value_name = "INSTRUCTION")]
    #[arg(allow_hyphen_values = true, value_parser = no_option)]
    prompt: Option<String>,
    /// The platform's id of a thread in the chat
    #[arg(long)]
    thread: Option<String>,
    /// Send it once, however often the command runs with this id for this chat
    #[arg(long)]
    id: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    let mut chat = ChatRef::new(args.channel, args.chat);
    chat.thread = args.thread;
    let mut outgoing = match args.prompt {
        Some(instruction) => Outgoing::prompt(chat, read(instruction)?),
        None => Outgoing::text(chat, read(args.text.unwrap_or_default())?),
    };
    if let Some(id) = args.id {
        outgoing = outgoing.with_id(id);
    }
    // With its channels, since a chat's address has the bot's id.
    let (gateway, _) = setup.gateway(Loader::new())?;
    // In a new store that nobody serves, it would wait for ever.
    let stored = store::require(&gateway, Access::Write, "POST /admin/send").await?;
    let accepted = gateway.send(outgoing).await.map_err(reported)?;
    // It is stored, so no failure from here on may have a script send it again.
    for inbox in stored
        .inbox()
        .backlog()
        .await
        .unwrap_or_default()
        .entries
        .keys()
    {
        if matches!(stored.is_served(inbox).await, Ok(false)) {
            say(format_args!(
                "warning: nobody serves the inbox {} now; its messages wait until `serve` runs with that bot",
                crate::dead_letters::printable(inbox)
            ));
        }
    }
    let (id, duplicate) = (accepted.id, accepted.is_duplicate);
    let line = match duplicate {
        _ if args.json => json!({ "id": id, "duplicate": duplicate }).to_string(),
        true => format!("Already accepted, so not sent again: {id}"),
        false => format!("Accepted: {id}"),
    };
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// A text may start with a hyphen, as a list does, but a mistyped option must not reach the chat.
fn no_option(text: &str) -> Result<String, &'static str> {
    let name = text.trim_start_matches('-');
    match text.starts_with('-') && name.starts_with(|it: char| it.is_ascii_alphabetic()) {
        true => Err("it looks like an option; to send it, give `-` and use standard input"),
        false => Ok(text.into()),
    }
}

fn read(argument: String) -> Result<String, BoxError> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let limit = Outgoing::MAX_BYTES as u64;
    io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() > Outgoing::MAX_BYTES {
        return Err(Misuse(format!("the input must have at most {limit} bytes")).into());
    }
    String::from_utf8(bytes).map_err(|_| Misuse("the input is not UTF-8".into()).into())
}
