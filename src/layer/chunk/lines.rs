//! The words around what `/reasoning` and `/verbose` show.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// The heading of the model's reasoning.
    REASONING_HEADING = Line::markdown("reasoning_heading", "*Reasoning*").required();
    /// Under `/verbose`, the model has called a tool. The arguments follow.
    TOOL_CALL = Line::markdown("tool_call", "Calling **{tool}**");
    /// Under `/verbose`, a tool has given a result, which follows.
    TOOL_RESULT = Line::markdown("tool_result", "**{tool}**");
    /// Under `/verbose`, a tool has failed. Its error follows.
    TOOL_FAILED = Line::markdown("tool_failed", "**{tool}** failed");
    /// Under `/verbose`, a fallback answers in place of the model that was wanted.
    MODEL_SWITCHED = Line::markdown("model_switched", "Switched from {wanted} to {model}.");
    /// Under `/verbose full`, the model answers with another credential than the first.
    PROFILE_SWITCHED = Line::markdown("profile_switched", "{model} answers on another profile.");
    /// Under `/verbose full`, one call that failed before such a switch.
    ATTEMPT_FAILED = Line::markdown("attempt_failed", "{model} ({profile}): {error}");
}
