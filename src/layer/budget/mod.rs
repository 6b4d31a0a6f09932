//! Limits what a sender, a chat and everybody together may spend.
//!
//! Each of the three can have [`Limits`]: turns a minute, tokens a day and dollars a day. Use it for a
//! bot that strangers can reach. Unlike a rate limit it refuses and does not wait, and its counters
//! are in a [`RecordStore`](crate::store::RecordStore), so they hold through restarts and across replicas.
//!
//! It works at two places, and `DefaultStack::with_budget` puts it at both:
//!
//! | Layer | Goes | Does |
//! | --- | --- | --- |
//! | [`BudgetLayer`] | below Command, above Download | counts turns, and tells a refused sender when to come back |
//! | [its meter](BudgetLayer::meter) | below Failover and Retry | charges each model call, and refuses one that has no budget left |
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, BudgetLayer, Inbound, Prompt, Reply, SessionLayer, budget::Limits};
//!
//! let budget = BudgetLayer::new().with_sender(Limits::new().with_turns_per_minute(1).with_tokens_per_day(50_000));
//! let answer = ServiceBuilder::new()
//!     .layer(budget.clone())
//!     .layer(SessionLayer::default())
//!     .layer(budget.meter())
//!     .service_fn(async |_: Prompt| Ok::<_, BoxError>(Reply::text("Hello!")));
//!
//! let hi = || Inbound::new(Address::new("sms", "1"), "ann", "hi");
//! assert_eq!(answer.clone().oneshot(hi()).await?.into_text().await?, "Hello!");
//! // This reply has only a note, which says when to come back.
//! assert_eq!(answer.oneshot(hi()).await?.into_text().await?, "");
//! # Ok(()) }
//! ```
//!
//! A [`Ledger`] keeps the counters, and can charge any other [`Account`] too, such as an API key's.
//! [Its page](Ledger#overshoot) says how far a limit can be overshot.

mod account;
mod charge;
mod config;
mod error;
mod estimate;
mod gate;
mod layer;
mod ledger;
mod limits;
pub mod lines;
mod meter;
mod notice;
mod status;

pub use self::{
    account::{Account, Scope},
    config::BudgetConfig,
    error::{OverBudget, Unpriced},
    gate::{Budget, CommandBudgetLayer, ResponseFuture},
    layer::BudgetLayer,
    ledger::{Ledger, Level, Reservation},
    limits::{Limit, Limits},
    meter::{Meter, MeterLayer},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::budget";

#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../../../docs/budgets.md")]
struct Manual;
