//! Drives the built program against stand-ins on loopback. These tests alone use real time.
#![cfg(all(feature = "cli", unix))]

mod builder;
mod canaries;
mod chat;
mod config;
mod conversation;
mod deleting;
mod delivery;
mod discord;
mod durability;
mod durability_load;
mod finding;
mod history;
mod line;
mod mistakes;
mod models;
mod operating;
mod private;
mod real_peers;
#[path = "../stores/support/redis_server.rs"]
mod redis_server;
mod replicas;
mod side_by_side;
mod slack;
mod sms;
mod support;
mod telegram;
mod telegram_defaults;
mod whatsapp;
