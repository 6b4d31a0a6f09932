//! The inbox and the stores. Tests that need a Redis or Valkey server are ignored, and start one.
#![cfg(all(
    feature = "testing",
    feature = "sqlite",
    feature = "redis",
    feature = "telegram",
    feature = "tools"
))]

mod acknowledging;
#[cfg(feature = "budget")]
mod budget;
mod chats;
mod checkpoints;
mod clock;
mod conformance;
mod erasing;
mod floods;
mod formats;
#[cfg(feature = "handoff")]
mod handoff;
mod inbox;
mod inbox_cost;
mod inbox_formats;
mod leases;
mod model_outages;
mod outage;
mod recovery;
mod redis;
mod resuming;
mod sending;
mod sentinel;
mod session_cost;
mod simulation;
mod sqlite;
mod store_health;
mod support;
mod tools;
mod version_1;
mod webhooks;
mod worker;
