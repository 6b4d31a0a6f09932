//! The `tower-reply` program: a chat in the terminal, the gateway, and tools around them.

mod backup;
mod chat;
mod chats;
mod check;
mod chunk;
mod completions;
mod dead_letters;
mod explain;
mod init;
mod logging;
mod send;
mod serve;
mod setup;
mod status;
mod store;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use tower_reply::{
    BoxError, Error,
    chunker::ChunkError,
    gateway::ConfigError,
    store::{StoreError, sqlite::OpenError},
};

use crate::setup::Setup;

/// Under load the system's allocator takes a fifth of the gateway's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  tower-reply                                  chat; OPENAI_API_KEY or ANTHROPIC_API_KEY connects a model
  tower-reply --explain                        chat, and see what each layer does with a message
  tower-reply init telegram line               write a config, and see the next steps
  tower-reply check --probe                    try each key and token against its server
  tower-reply serve                            run the gateway
  tower-reply dead-letters replay --all        answer the messages that were given up
  tower-reply send telegram 4242 'Hello'       write to a chat first
  tower-reply chunk --channel discord FILE     show how a text would be sent

Exit status: 0 on success, 1 on a failure, 2 on a mistake in the command line or the config.";

/// A chat bot between messaging platforms and language models.
#[derive(Debug, Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    setup: Setup,

    #[command(flatten)]
    chat: chat::Args,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Talk to the bot in the terminal, or answer piped lines (the default)
    Chat(chat::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// Write a short config for the channels that you name; never overwrites
    Init(init::Args),
    /// Validate the config and print it as resolved, with secrets hidden
    Check(check::Args),
    /// Show the profiles' health, the backlog and the dead letters, from the store
    Status(status::Args),
    /// List, replay or drop the messages that were given up
    DeadLetters(dead_letters::Args),
    /// Have `serve` send a text to a chat, or have the model write to it
    Send(send::Args),
    /// List the stored chats, or show or erase one
    Chats(chats::Args),
    /// Copy a SQLite store to a new file, even while `serve` runs
    Backup(backup::Args),
    /// Show how a text would be sent
    Chunk(chunk::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// A mistake on the command line that its parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Misuse(String);

fn main() -> ExitCode {
    let cli = Cli::parse();
    let logs_json = matches!(&cli.command, Some(Command::Serve(args)) if args.log_json);
    let is_check = matches!(cli.command, Some(Command::Check(_)));
    let Err(error) = run(cli).map_err(Error::new) else {
        return ExitCode::SUCCESS;
    };
    // A closed output, as with `| head`, is no failure. A store's broken connection is one.
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    if error.find().is_some_and(is_closed_pipe) && error.find::<StoreError>().is_none() {
        return ExitCode::SUCCESS;
    }
    let mut report = format!("{error:#}");
    if error.find::<OpenError>().is_some() {
        report += "; mend that, or name another file in `store.url`";
    }
    match error.find::<ConfigError>() {
        Some(_) => logging::fatal(report.lines(), logs_json),
        None => logging::fatal([&*report], logs_json),
    }
    if is_check && let Some(error) = error.find::<ConfigError>() {
        check::warn(error.warnings());
    }
    let is_mistake = error.find::<ConfigError>().is_some()
        || error.find::<ChunkError>().is_some()
        || error.find::<Misuse>().is_some();
    ExitCode::from(if is_mistake { 2 } else { 1 })
}

fn run(cli: Cli) -> Result<(), BoxError> {
    let setup = &cli.setup;
    match cli.command.unwrap_or(Command::Chat(chat::Args::default())) {
        Command::Chat(mut args) => {
            args.explain |= cli.chat.explain;
            args.attach = [cli.chat.attach, args.attach].concat();
            block_on(chat::run(args, setup))
        }
        _ if !cli.chat.attach.is_empty() => Err(Misuse("--attach is for `chat`".into()).into()),
        _ if cli.chat.explain => {
            let problem = "--explain is for `chat`; elsewhere, set RUST_LOG=tower_reply=debug";
            Err(Misuse(problem.into()).into())
        }
        Command::Serve(args) => block_on(serve::run(args, setup)),
        Command::Init(args) => init::run(args, setup),
        Command::Check(args) => block_on(check::run(args, setup)),
        Command::Status(args) => block_on(status::run(args, setup)),
        Command::DeadLetters(args) => block_on(dead_letters::run(args, setup)),
        Command::Send(args) => block_on(send::run(args, setup)),
        Command::Chats(args) => block_on(chats::run(args, setup)),
        Command::Backup(args) => block_on(backup::run(args, setup)),
        Command::Chunk(args) => chunk::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    }
}

fn block_on(command: impl Future<Output = Result<(), BoxError>>) -> Result<(), BoxError> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not keep the program from ending.
    runtime.shutdown_background();
    result
}
