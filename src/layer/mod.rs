//! The layers, one folder each. None imports another.

pub mod access;
pub mod chunk;
pub mod command;
pub mod debounce;
pub mod dedupe;
pub mod deliver;
pub mod directive;
pub mod download;
pub mod empty_reply;
pub mod failover;
pub mod human_delay;
pub mod inbox;
pub mod mention;
pub mod queue;
pub mod rate_limit;
pub mod retry;
pub mod session;
