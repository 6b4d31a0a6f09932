use std::io::{self, Read, Write};

use serde_json::json;
use tower_reply::{
    BoxError,
    gateway::{ChatError, ChatRef, Loader, Outgoing},
};

use crate::{Misuse, logging::say, setup::Setup};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A platform such as telegram, or one of its accounts such as telegram/work
    channel: String,
    /// The platform's id of the chat
    #[arg(allow_negative_numbers = true)]
    chat: String,
    /// Markdown to send as it is; `-` reads it from standard input
    #[arg(required_unless_present = "prompt")]
    text: Option<String>,
    /// Have the model write the message, by this instruction; `-` reads it from standard input
    #[arg(long, conflicts_with = "text", value_name = "INSTRUCTION")]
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
    let stored = gateway.stored_for_writing().await?;
    if let Some(warning) = stored.warning() {
        say(format_args!("warning: {warning}"));
    }
    match (stored.exists(), stored.file()) {
        (true, _) => {}
        // In a new store that nobody serves, it would wait for ever.
        (false, Some(_)) => {
            return Err(format!(
                "no store was found at {}; `serve` makes it. If that has run with another config, \
                 name it with `--config FILE`",
                stored.location()
            )
            .into());
        }
        (false, None) => {
            let problem = "`store.url` is `memory`, which only `serve` itself can reach; set \
                           `[admin]` and use `POST /admin/send`";
            return Err(Misuse(problem.into()).into());
        }
    }
    let accepted = gateway.send(outgoing).await.map_err(|error| match error {
        ChatError::Unavailable(error) => BoxError::from(error),
        mistake => Misuse(mistake.to_string()).into(),
    })?;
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
