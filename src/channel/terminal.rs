//! A chat in the terminal, for trying a stack without any platform.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{Layer, ServiceBuilder, ServiceExt};
//! use tower_reply::{BoxError, ChunkLayer, DeliverLayer, Inbound, Reply, channel::terminal::Terminal};
//!
//! let terminal = Terminal::stdout();
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(ChunkLayer::new(terminal.format()).layer(terminal.sink())))
//!     .service_fn(|line: Inbound| async move { Ok::<_, BoxError>(Reply::text(line.text())) });
//! bot.oneshot(terminal.message("hello")).await?;
//! # Ok(()) }
//! ```

use std::{
    future::ready,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{Capability, Channel, PlatformSink, api::unsupported};
use crate::{
    markup::Format,
    message::{Action, Address, BoxSink, Inbound, Outbound, Receipt, SendError, SendErrorKind},
    util::debug_fields,
};

type Print = Arc<dyn Fn(&str) -> io::Result<()> + Send + Sync>;

/// One chat with the person at the keyboard, who is the bot's owner.
#[derive(Clone)]
pub struct Terminal {
    print: Print,
    lines: Arc<AtomicU64>,
}

impl Terminal {
    /// Prints each piece to standard output, with a blank line after it.
    pub fn stdout() -> Self {
        Self::new(|piece| writeln!(io::stdout(), "{piece}\n"))
    }

    /// Shows each piece through `print`, such as a line editor's printer.
    pub fn new(print: impl Fn(&str) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self {
            print: Arc::new(print),
            lines: Arc::default(),
        }
    }

    /// The message for a line that was typed.
    pub fn message(&self, line: impl Into<String>) -> Inbound {
        let number = self.lines.fetch_add(1, Ordering::Relaxed) + 1;
        Inbound::new(Address::new("terminal", "local"), "you", line)
            .with_id(number.to_string())
            .with_owner(true)
    }

    /// Plain text.
    pub fn format(&self) -> Format {
        Format::plain()
    }

    /// Prints pieces. Control characters are made visible, so that a model cannot steer the
    /// terminal.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| {
            !matches!(
                action,
                Action::Buttons { .. } | Action::Edit { .. } | Action::Typing
            )
        };
        PlatformSink::from_fn(supports, self.clone(), |terminal, piece| {
            ready(terminal.send(&piece))
        })
    }

    /// Prints a line of your own, as the sink prints a piece.
    pub fn show(&self, text: &str) -> Result<(), SendError> {
        let is_command = |c: char| c.is_control() && c != '\n' && c != '\t';
        let harmless = text.replace("\r\n", "\n").replace(is_command, "\u{fffd}");
        (self.print)(&harmless).map_err(|error| {
            SendError::new(SendErrorKind::ChatGone, "the terminal is closed").with_source(error)
        })
    }

    fn send(&self, piece: &Outbound) -> Result<Receipt, SendError> {
        let shown = match piece.action() {
            Action::Text(text) => self.show(text.plain()),
            Action::Batch(texts) => texts.iter().try_for_each(|text| self.show(text.plain())),
            Action::Reaction { emoji, .. } => self.show(emoji),
            Action::Attachment(file) => self.show(&format!(
                "[{}: {}]",
                file.kind(),
                file.name().unwrap_or("unnamed")
            )),
            Action::Poll(poll) => self.show(&format!(
                "{}\n- {}",
                poll.question,
                poll.options.join("\n- ")
            )),
            Action::Buttons { .. } | Action::Edit { .. } | Action::Typing => Err(unsupported(
                "the terminal has no buttons, edits or typing sign",
            )),
        };
        shown.map(|()| Receipt::default())
    }
}

impl Channel for Terminal {
    fn format(&self) -> Format {
        self.format()
    }

    fn sink(&self) -> BoxSink {
        BoxSink::new(self.sink())
    }

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[Reactions, Polls, Uploads]
    }
}

debug_fields!(Terminal);
