//! The layers around services that know nothing of this crate.

#[cfg(feature = "agent")]
mod agent;
mod batches;
mod body_budget;
mod both_orders;
mod client;
mod debounce;
mod dedupe;
mod directive;
mod idempotency;
#[path = "../models/support/logs.rs"]
mod logs;
mod merging;
mod missing_fields;
mod mistakes;
mod neighbours;
#[cfg(feature = "proxy")]
mod proxy;
mod repeats;
#[cfg(feature = "testing")]
mod stack;
mod support;
