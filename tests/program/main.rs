//! Drives the built program against stand-ins on loopback. These tests alone use real time.
#![cfg(all(feature = "cli", unix))]

mod chat;
mod config;
mod conversation;
mod real_peers;
mod support;
mod telegram;
