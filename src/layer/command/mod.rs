//! Answers `/commands` and directives without calling the model.
//!
//! [`CommandLayer`] goes between [`DeliverLayer`](crate::DeliverLayer) and
//! [`SessionLayer`](crate::SessionLayer). One registry, [`Commands`], holds the built-in commands
//! and your own. An unknown `/word` is passed on as text. Use it so that people can start over, stop
//! a reply and change settings from the chat.
//!
//! A command that acts on the session is a call of its [`SessionControl`](crate::turn::SessionControl),
//! so a quota or any other layer between the two does not answer in its place.
//! [`CommandLayer::with_session`] connects them by hand.
//!
//! | Command | What it does |
//! | --- | --- |
//! | `/new`, `/reset`, `/clear` | Starts a new session. Any text after it is the first message. |
//! | `/stop` | Acknowledges the stop, which [`QueueLayer`](crate::QueueLayer) has carried out. |
//! | `/status` | Shows a [`Status`]. |
//! | `/compact` | Replaces the history by a summary. |
//! | `/help` | Lists what the sender may use. |
//! | `/start` | Says the [welcome](crate::message::common_lines::WELCOME). Any text after it goes to the model as a link's payload. |
//! | `/whoami` | Shows the sender's id. |
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::command::{Command, Commands, Invocation};
//! use tower_reply::{Address, BoxError, CommandLayer, Inbound, Reply};
//!
//! let shout = async |call: Invocation| Ok::<_, BoxError>(Reply::text(call.arguments().to_uppercase()));
//! let mut commands = Commands::default();
//! commands.register(Command::new("shout", shout).with_arguments("<text>").with_help("Say it louder"))?;
//!
//! let service = ServiceBuilder::new()
//!     .layer(CommandLayer::new(commands))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("from the model")) });
//! let reply = service.oneshot(Inbound::new(Address::new("sms", "1"), "ann", "/shout hi")).await?;
//! assert_eq!(reply.into_text().await?, "HI");
//! # Ok(()) }
//! ```

mod config;
mod definition;
mod layer;
pub mod lines;
mod registry;
mod service;
mod status;
mod status_lines;
mod wording;

pub use self::config::CommandsConfig;
pub use self::{
    definition::{Command, Invocation},
    layer::CommandLayer,
    registry::{Commands, RegistryError},
    service::{CommandService, ResponseFuture},
    status::Status,
    status_lines::StatusLines,
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::command";

#[cfg(doctest)]
#[doc = include_str!("../../../docs/conversation.md")]
struct Manual;
