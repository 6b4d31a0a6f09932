//! Finds instructions such as `/think high` in a message.
//!
//! [`DirectiveLayer`] takes them out of the text, checks who may use them, and leaves them in
//! [`Inbound::directives`](crate::Inbound::directives). It acts on none:
//! [`SessionLayer`](crate::SessionLayer) applies them and [`CommandLayer`](crate::CommandLayer)
//! answers them, or your own service does. [`Parser`] is the same without tower.
//!
//! Use it to let people steer the model from the chat. Put it below Debounce, so that it reads the
//! whole burst, and above Mention and Queue, which read what it finds.
//!
//! | Directive | Values |
//! | --- | --- |
//! | `/think`, `/thinking`, `/t` | off, minimal, low, medium, high, xhigh |
//! | `/verbose`, `/v` | on, off, full |
//! | `/reasoning` | on, off, stream |
//! | `/elevated` (owners) | on, off, ask, full |
//! | `/model` (owners by default) | `provider/model`, a model or an alias, and an optional `@profile` |
//! | `/status` | |
//!
//! At the start of a message a directive always counts. Further in, it counts only as a word of its
//! own, outside code, with a valid value; `/status` only as the last word. Everything else stays
//! byte for byte.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::message::{Argument, Directive, Think};
//! use tower_reply::{Address, BoxError, DirectiveLayer, Inbound};
//!
//! let service = ServiceBuilder::new()
//!     .layer(DirectiveLayer::default())
//!     .service_fn(|message: Inbound| async { Ok::<_, BoxError>(message) });
//!
//! let seen = service.oneshot(Inbound::new(Address::new("line", "1"), "ann", "/think high สวัสดี")).await?;
//! assert_eq!(seen.text(), "สวัสดี");
//! assert_eq!(seen.directives(), [Directive::Think(Argument::Value(Think::High))]);
//! # Ok(()) }
//! ```

mod config;
#[cfg(feature = "http")]
mod http;
mod layer;
mod models;
mod parser;

pub use self::config::DirectiveConfig;
#[cfg(feature = "http")]
pub use self::http::{HttpDirectiveLayer, HttpDirectives};
pub use self::{
    layer::{DirectiveLayer, Directives},
    models::Models,
    parser::{Parsed, Parser},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::directive";
