//! The inbox and the stores. Tests that need a Redis or Valkey server are ignored, and start one.
#![cfg(all(feature = "testing", feature = "sqlite", feature = "redis"))]

mod acknowledging;
mod checkpoints;
mod conformance;
mod erasing;
mod formats;
mod inbox;
mod leases;
mod outage;
mod recovery;
mod redis;
mod resuming;
mod simulation;
mod sqlite;
mod support;
mod version_1;
mod webhooks;
mod worker;
