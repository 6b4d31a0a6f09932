//! Sends a message again when its platform accepts it, and later reports that it failed.
//!
//! WhatsApp and Twilio answer a send before they have tried to deliver it, so a
//! [retry layer](crate::PerRequestRetryLayer) never sees such a failure. [`ResendLayer`] wraps the
//! platform's own sink, and keeps each text or file that it accepts. The platform's receiver passes
//! on the reports, with [`Resend::delivered`] and [`Resend::failed`].
//!
//! | The report says | The message |
//! | --- | --- |
//! | delivered | is forgotten |
//! | failed, with a transient error | is sent again after 5 s, then 20 s, then 80 s |
//! | failed [permanently](crate::message::SendError::is_permanent), or a fourth time | becomes a [`DeadLetter`](crate::inbox::DeadLetter), and a replay sends it again |
//! | nothing | is forgotten after 7 days |
//!
//! A report may come twice, before the response to its send, or to another process on the same
//! store.
//!
//! The `whatsapp` and `sms` channels have this built in. A channel of your own uses it like this:
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{Layer, ServiceExt, service_fn};
//! use tower_reply::channel::resend::ResendLayer;
//! use tower_reply::message::{Action, SendError, SendErrorKind, Text};
//! use tower_reply::{Address, Outbound, Receipt};
//!
//! let (posted, mut posts) = tokio::sync::mpsc::channel(2);
//! let sink = ResendLayer::default().layer(service_fn(move |piece: Outbound| {
//!     posted.try_send(piece).unwrap();
//!     async { Ok::<_, SendError>(Receipt::new(fastrand::u64(..).to_string())) }
//! }));
//! let hello = Outbound::new(Address::new("pager", "7"), Action::Text(Text::new("hello")));
//! let receipt = sink.clone().oneshot(hello).await?;
//!
//! // Later, in the receiver:
//! let error = SendError::new(SendErrorKind::Server, "the pager is out of range");
//! sink.failed(receipt.message_id().unwrap(), &error).await?;
//! for _ in 0..2 {
//!     assert_eq!(posts.recv().await.unwrap().text(), Some("hello"));
//! }
//! # Ok(()) }
//! ```

mod format;
mod layer;
mod reports;
mod service;
mod worker;

pub use self::{layer::ResendLayer, service::Resend};
