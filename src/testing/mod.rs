//! Stand-ins for both ends of a stack, and a [`Contract`] to hold a layer of your own to.
//!
//! [`ScriptedModel`] replaces the model and [`RecordingSink`] the platform. Both use tokio's clock,
//! so under `#[tokio::test(start_paused = true)]` their pauses take no real time. They record all
//! that they are given, and are not meant for long runs.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{Layer, ServiceBuilder, ServiceExt};
//! use tower_reply::testing::{RecordingSink, ScriptedModel};
//! use tower_reply::{Address, ChunkLayer, DeliverLayer, Inbound, SessionLayer, markup::Format};
//!
//! let (model, sink) = (ScriptedModel::always("Hello!"), RecordingSink::new());
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(ChunkLayer::new(Format::markdown()).layer(sink.clone())))
//!     .layer(SessionLayer::default())
//!     .service(model.clone());
//!
//! bot.oneshot(Inbound::new(Address::new("test", "1"), "ann", "hi")).await?;
//! assert!(model.prompts()[0].last_user_text().ends_with("hi"));
//! assert_eq!(sink.texts(), ["Hello!"]);
//! # Ok(()) }
//! ```

mod contract;
mod model;
mod script;
mod sink;

pub use self::{
    contract::{Contract, StrictService, Subject},
    model::{ModelFuture, ScriptedModel},
    script::Script,
    sink::{Record, RecordingSink, SinkFuture},
};
