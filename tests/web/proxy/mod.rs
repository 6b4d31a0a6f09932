//! The proxy, before a scripted provider.

mod access;
mod bodies;
mod budgets;
mod failover;
mod loopback;
mod models;
mod passing;
mod secrets;
mod support;
mod usage;
mod waits;
