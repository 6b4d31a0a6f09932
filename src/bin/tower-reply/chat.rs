mod attach;

use std::{
    io::{self, BufRead, IsTerminal, Read, Write},
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use rustyline::{DefaultEditor, ExternalPrinter, error::ReadlineError};
use tokio::sync::mpsc;
use tower::ServiceExt;
use tower_reply::{
    BoxError, Inbound,
    channel::{Intake, terminal::Terminal},
    gateway::{Config, Gateway, Loader},
    message::{Attachment, SendError, SendErrorKind},
};
use tracing_subscriber::fmt::MakeWriter;

use crate::{explain, logging, setup::Setup};

const LONGEST_LINE: u64 = 4 << 20;

const ECHO_NOTICE: &str = "\
No model is configured, so a built-in echo repeats what you write.
For a real model, set OPENAI_API_KEY (and OPENAI_BASE_URL, OPENAI_MODEL) or ANTHROPIC_API_KEY
(and ANTHROPIC_BASE_URL, ANTHROPIC_MODEL), in the environment or in";

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// In a chat, show on standard error what each layer did with a message
    #[arg(long)]
    pub explain: bool,
    /// In a chat, send this file with the first message; may be repeated
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    let (gateway, config) = setup.gateway(Loader::new().without_channels())?;
    for warning in config.warnings() {
        logging::say(format_args!("warning: {warning}"));
    }
    let mut files = Vec::new();
    for path in &args.attach {
        files.push(attach::read(path.clone()).await?);
    }
    match gateway.model() {
        Some(model) => logging::say(format_args!("Model: {model}")),
        None => logging::say(format_args!(
            "{ECHO_NOTICE} {}, or run `{}`.",
            setup.env_file().display(),
            setup.command("init")
        )),
    }
    for server in gateway.start_mcp_servers().await {
        logging::say(format_args!(
            "warning: the MCP server `{server}` is down; `tower-reply check --probe` says why"
        ));
    }
    let ended = if io::stdin().is_terminal() {
        converse(&args, &config, &gateway, files).await
    } else {
        start_logging(&args, &config, io::stderr);
        answer_piped_lines(&gateway, files).await
    };
    gateway.stop_mcp_servers().await;
    ended
}

/// The message for `text`, which takes the files that are waiting.
fn message(terminal: &Terminal, text: &str, files: &mut Vec<Attachment>) -> Inbound {
    (files.drain(..)).fold(terminal.message(text), Inbound::with_attachment)
}

fn start_logging<W: for<'a> MakeWriter<'a> + Send + Sync + 'static>(
    args: &Args,
    config: &Config,
    writer: W,
) {
    if args.explain {
        explain::start(writer);
    } else {
        // A failed turn logs its cause as an error; the warnings would only repeat it.
        logging::start(writer, "error", false, config);
    }
}

/// Writes above the line that is being typed, and draws that again.
#[derive(Clone)]
struct AbovePrompt(Arc<Mutex<dyn ExternalPrinter + Send>>);

impl Write for AbovePrompt {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let mut printer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        printer
            .print(String::from_utf8_lossy(text).into_owned())
            .map_err(io::Error::other)?;
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lines are typed while replies come in, as in any chat: a burst merges, and `/stop` overtakes.
async fn converse(
    args: &Args,
    config: &Config,
    gateway: &Gateway,
    mut files: Vec<Attachment>,
) -> Result<(), BoxError> {
    logging::say(format_args!(
        "/help lists the commands. {} Ctrl-D quits once the reply is complete, Ctrl-C at once.\n",
        attach::USAGE
    ));
    let mut editor = DefaultEditor::new()?;
    // There is none if the output is redirected, or the terminal cannot move its cursor.
    let printer = editor.create_external_printer().ok();
    let screen = printer.map(|printer| AbovePrompt(Arc::new(Mutex::new(printer))));
    match screen.clone().filter(|_| io::stderr().is_terminal()) {
        Some(screen) => start_logging(args, config, move || screen.clone()),
        None => start_logging(args, config, io::stderr),
    }
    let terminal = screen.map_or_else(Terminal::stdout, |screen| {
        Terminal::new(move |piece| screen.clone().write_all(format!("{piece}\n\n").as_bytes()))
    });
    let intake = Intake::new(gateway.terminal_bot(&terminal, true)?);

    let mut lines = read_on_thread(move || {
        let line = editor.readline("> ")?;
        editor.add_history_entry(&line)?;
        Ok(line)
    });
    while let Some(line) = lines.recv().await {
        match line {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => {
                let mut text = line.as_str();
                if let Some((path, rest)) = attach::parse(&line) {
                    match attach::read(path).await {
                        Ok(file) => files.push(file),
                        Err(problem) => {
                            terminal.show(&problem)?;
                            continue;
                        }
                    }
                    text = rest;
                }
                intake.accept(message(&terminal, text, &mut files)).await?;
            }
            Err(ReadlineError::Eof) => break,
            Err(ReadlineError::Interrupted) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
    intake.drain().await;
    Ok(())
}

/// Each line is answered before the next is read, so a script gives the same result every time.
///
/// There is no `/attach` here, since someone else may have written the input.
async fn answer_piped_lines(gateway: &Gateway, mut files: Vec<Attachment>) -> Result<(), BoxError> {
    let terminal = Terminal::new(|piece| match writeln!(io::stdout(), "{piece}\n") {
        // A closed output, as with `| head`, is not a failed turn.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written,
    });
    let bot = gateway.terminal_bot(&terminal, false)?;
    let mut lines = read_on_thread(read_piped_line);
    let (mut number, mut failed) = (0, 0);
    while let Some(line) = lines.recv().await {
        number += 1;
        let line = match line {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => None,
            line => Some(
                line.map_err(|error| format!("cannot read line {number} of the input: {error}"))?,
            ),
        };
        let text = (line.as_deref().unwrap_or_default())
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n']);
        // With no text at all, the files go alone.
        if text.trim().is_empty() && (line.is_some() || files.is_empty()) {
            continue;
        }
        let message = message(&terminal, text, &mut files);
        if let Err(error) = bot.clone().oneshot(message).await {
            if error.find().map(SendError::kind) == Some(SendErrorKind::ChatGone) {
                return Err(error.into());
            }
            failed += 1;
        }
    }
    if failed == 0 {
        Ok(())
    } else {
        Err(format!("{failed} of the lines could not be answered").into())
    }
}

fn read_piped_line() -> io::Result<String> {
    let mut line = String::new();
    match io::stdin()
        .lock()
        .take(LONGEST_LINE + 1)
        .read_line(&mut line)? as u64
    {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        1..=LONGEST_LINE => Ok(line),
        _ => Err(io::Error::other("it is longer than 4 MiB")),
    }
}

/// Calls `read`, which blocks, until its first error.
fn read_on_thread<E: Send + 'static>(
    mut read: impl FnMut() -> Result<String, E> + Send + 'static,
) -> mpsc::Receiver<Result<String, E>> {
    let (sender, receiver) = mpsc::channel(1);
    thread::spawn(move || {
        loop {
            let line = read();
            let was_last = line.is_err();
            if sender.blocking_send(line).is_err() || was_last {
                return;
            }
        }
    });
    receiver
}
