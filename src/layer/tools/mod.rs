//! Runs the tools that a model calls, once and only with leave.

mod call;
mod handler;
mod schema;

pub use self::{
    call::{ToolContext, ToolOutput, ToolRequest},
    handler::{BoxTool, Permission, ToolHandler, ToolSource},
};
