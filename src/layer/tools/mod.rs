//! Runs the tools that a model calls: once, and only with leave.
//!
//! [`ToolLayer`] offers its tools with each prompt, runs the calls, and asks the model again with
//! their results, until it answers. Put it below Session, which keeps the calls in the history, and
//! above Failover and Retry, which then repeat one call of the model and never a tool. Under an inbox
//! each step is stored before the next, so a crash repeats no tool either.
//!
//! A tool that needs a person's [permission](Permission) also needs the [`ApprovalLayer`].
//! `DefaultStack::with_tools` puts both in place. A [`Route`](crate::turn::Route) narrows the tools
//! of a turn.
//!
//! A tool that is on the prompt already is the caller's. A reply that calls only such tools ends the
//! loop, and its calls are passed up. Beside a call of ours, the model is told to make them again.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{Layer, ServiceExt, service_fn};
//! use tower_reply::{BoxError, Prompt, Reply, ToolLayer, message::*, tools::ToolHandler};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Night {
//!     /// As in 2027-01-31.
//!     date: String,
//! }
//!
//! let rooms = ToolHandler::from_fn("rooms", "Counts the free rooms", async |night: Night, _| {
//!     Ok(format!("3 rooms are free on {}.", night.date))
//! });
//! # let model = service_fn(async |prompt: Prompt| {
//! #     Ok::<_, BoxError>(Reply::from_events([match prompt.messages().last().map(Message::parts) {
//! #         Some([Part::ToolResult(result)]) => Event::text(&result.output),
//! #         _ => Event::ToolCall(ToolCall::new("1", "rooms", r#"{"date": "2027-01-31"}"#)),
//! #     }]))
//! # });
//! let llm = ToolLayer::new().with_tool(rooms).layer(model);
//! let reply = llm.oneshot(Prompt::user("Any room on the 31st?")).await?;
//! assert_eq!(reply.into_text().await?, "3 rooms are free on 2027-01-31.");
//! # Ok(()) }
//! ```

mod approval;
mod call;
mod chat;
mod config;
mod conversation;
mod draft;
mod handler;
mod layer;
pub mod lines;
mod offer;
mod passed_up;
mod runner;
mod schema;
mod tool_loop;

pub use self::{
    approval::{APPROVE, Approval, ApprovalFuture, ApprovalLayer, DENY},
    call::{ToolContext, ToolOutput, ToolRequest},
    chat::{ChatTool, ChatTools},
    config::ToolsConfig,
    handler::{BoxTool, Permission, ToolHandler, ToolSource},
    layer::{ResponseFuture, ToolLayer, Tools},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::tools";
