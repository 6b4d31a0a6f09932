//! The layers, alone and stacked, under a paused clock.
#![cfg(feature = "testing")]

mod access;
mod below_session;
mod between;
#[cfg(feature = "budget")]
mod budget;
#[cfg(feature = "tools")]
mod chat_tools;
mod chunk;
mod chunk_asides;
mod chunk_buttons;
mod chunk_cap;
mod chunk_edits;
mod chunk_filters;
mod chunk_properties;
mod client_contract;
mod command;
mod compaction;
mod config;
mod contract;
mod contract_catches;
mod conversation;
mod debounce;
mod dedupe;
mod deliver;
mod directive;
mod group_context;
mod guests;
mod handler;
#[cfg(feature = "handoff")]
mod handoff;
mod history_edits;
#[cfg(feature = "tools")]
mod history_tools;
mod history_upkeep;
mod human_delay;
mod lines;
mod logs;
mod map_text;
mod media;
mod memory;
mod parts;
mod people;
mod queue;
mod races;
mod retry;
mod routes;
mod sending;
mod session;
mod session_files;
mod stack;
mod steering;
mod stress;
mod support;
mod tickets;
#[cfg(feature = "tools")]
mod tools;
mod traits;
mod turn;
mod turn_limits;
mod wrapped;
