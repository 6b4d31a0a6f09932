//! MCP servers as a source of tools.
#![cfg(feature = "mcp")]

mod calls;
mod config;
mod content;
mod listing;
#[path = "../models/support/logs.rs"]
mod logs;
mod names;
#[cfg(all(unix, feature = "client"))]
mod peers;
mod restarts;
mod scripted;
#[cfg(unix)]
mod stdio;
mod support;
