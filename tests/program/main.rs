//! Drives the built program against stand-ins on loopback. These tests alone use real time.
#![cfg(all(feature = "cli", unix))]

mod backlog;
mod builder;
mod canaries;
mod chat;
mod checking;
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
mod lines;
#[path = "../models/support/logs.rs"]
mod logs;
mod media;
mod mistakes;
mod model_outages;
mod models;
mod next_steps;
mod operating;
mod platform_outages;
mod private;
mod provider_limits;
mod real_peers;
#[path = "../stores/support/redis_server.rs"]
mod redis_server;
mod replicas;
mod server_floods;
mod side_by_side;
mod slack;
mod sms;
mod starter;
mod store_outages;
mod support;
mod telegram;
mod telegram_defaults;
mod tools;
mod tools_config;
mod tools_support;
mod transcribers;
mod upgrading;
mod variables;
mod walkthrough;
mod whatsapp;
