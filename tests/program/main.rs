//! Drives the built program against stand-ins on loopback. These tests alone use real time.
#![cfg(all(feature = "cli", unix))]

mod chat;
mod config;
mod conversation;
mod discord;
mod line;
mod real_peers;
mod slack;
mod sms;
mod support;
mod telegram;
mod whatsapp;
