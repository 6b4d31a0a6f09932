//! The layers, alone and stacked, under a paused clock.
#![cfg(feature = "testing")]

mod access;
mod chunk;
mod chunk_asides;
mod chunk_cap;
mod chunk_edits;
mod chunk_filters;
mod chunk_properties;
mod client_contract;
mod command;
mod compaction;
mod config;
mod contract;
mod conversation;
mod debounce;
mod dedupe;
mod deliver;
mod directive;
mod guests;
mod handler;
mod harness;
mod history_edits;
mod history_upkeep;
mod human_delay;
mod logs;
mod memory;
mod queue;
mod races;
mod retry;
mod session;
mod stack;
mod steering;
mod stress;
mod support;
mod traits;
