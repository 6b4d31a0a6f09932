//! Brings a prompt's tools, calls and results into a form that the server takes, whoever made them.

#[cfg(feature = "_vendor")]
mod call_ids;
mod history;
mod schema;

#[cfg(feature = "_vendor")]
pub(in crate::llm) use self::call_ids::CallIds;
pub(super) use self::history::{calls_in_words, has_tool_parts, pair_calls};
use super::heal::Adjustments;
use crate::message::Tool;

/// The tools that the model is not known to refuse.
pub(super) fn select(tools: &[Tool], adjustments: &Adjustments) -> Vec<Tool> {
    let taken = tools.iter().filter(|tool| adjustments.takes_tool(tool));
    taken.map(schema::with_plain_root).collect()
}
