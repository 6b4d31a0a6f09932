//! What Chat Completions and Responses have in common.

use sha2::{Digest, Sha256};

use super::vendor::short_digest;
use crate::message::{Think, ToolCall, ToolResult};

/// After a failover a call's id is another provider's, and may be longer than this API takes.
pub(in crate::llm) fn call_id(id: &str, max_len: usize) -> String {
    if id.len() <= max_len {
        id.to_owned()
    } else {
        format!("call_{}", short_digest(Sha256::new_with_prefix(id)))
    }
}

/// A result finds its call by the id, which some servers leave out.
pub(in crate::llm) fn with_id(mut call: ToolCall) -> ToolCall {
    if call.id.is_empty() {
        call.id = format!("call_{:016x}", fastrand::u64(..));
    }
    call
}

/// A level as OpenAI's APIs name it.
pub(in crate::llm) fn effort(level: Think) -> &'static str {
    match level {
        Think::Off => "none",
        _ => level.as_str(),
    }
}

/// A tool's output, for an API that has no flag for a failure.
pub(in crate::llm) fn labelled_output(result: &ToolResult) -> String {
    let label = if result.is_error { "Error: " } else { "" };
    format!("{label}{}", result.output)
}
