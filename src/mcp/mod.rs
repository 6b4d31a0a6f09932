//! The tools of [MCP](https://modelcontextprotocol.io) servers, as a [`ToolSource`](crate::tools::ToolSource).
//!
//! A server is a child process, or is reached by streamable HTTP. It may speak the protocol of
//! 2026-07-28 or an earlier one. It offers only the tools that its [`McpConfig`] lists, and what it
//! says of them, such as `readOnlyHint`, changes no permission.
//!
//! ```no_run
//! use tower_reply::mcp::{McpConfig, McpServers};
//!
//! # async fn run() -> Result<(), tower_reply::BoxError> {
//! let hotel = McpConfig::command(["python3", "hotel.py"])
//!     .with_env("HOTEL_DB", "rooms.db")
//!     .with_allow(["availability"])
//!     .with_confirm(["book"]);
//! let servers = McpServers::builder().with_server("hotel", hotel).start()?;
//! // Give a clone to `ToolLayer::with_source`, and run the bot.
//! servers.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! # Calls
//!
//! A call is sent at most once. If it is known not to have run, its result is an error that says so.
//! If the connection breaks after it was sent, or the server answers with a JSON-RPC error that is no
//! refusal, the tool's service fails, and the outcome is unknown.
//! Dropping a call cancels it. A server cannot ask the model or the user for anything.
//!
//! # Names
//!
//! The model sees a tool under its own name, or else as `server__tool`, with a hash at the end if it had
//! to be changed. Only the config decides, so a name means the same after a restart and on every replica.
//! A tool gets the prefix if providers would refuse its name, if that name is reserved or in another
//! server's lists, or if only `"*"` covers it and another server has a `"*"` too.
//!
//! # Logs
//!
//! The protocol is spoken by the crate `rmcp`, which logs whole messages. Turn its target off in your
//! subscriber, as with `rmcp=off`, to keep arguments and results out of the log.

mod builder;
mod call;
mod config;
mod connection;
mod connector;
mod content;
mod credentials;
mod error;
mod http;
mod listing;
mod names;
mod probe;
mod process;
mod server;
mod servers;
mod stderr;

pub use self::{
    builder::McpBuilder,
    config::McpConfig,
    error::McpError,
    listing::MissingTool,
    probe::{Probe, ProbedTool},
    servers::{McpServers, ServerStatus},
};
