//! Judges how full the model's context is.

use super::{SessionState, truncation::Truncation};
use crate::message::{Message, ModelChoice, Part};

/// The share of the context at which the history is compacted, leaving room for the answer.
const NEARLY_FULL: f64 = 0.8;

/// Rough sizes, for what no model has counted yet.
const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: u64 = 1_500;

impl SessionState {
    /// The most tokens that the server reads, if it has been seen to cut prompts.
    fn truncated_at(&self) -> Option<u64> {
        match self.truncation? {
            Truncation::At { tokens } => Some(tokens),
            Truncation::NotSeen { .. } => None,
        }
    }

    /// The most bytes of a transcript that one call may summarise. A server that cuts prompts gives
    /// no error for more.
    pub(super) fn longest_transcript(&self) -> usize {
        let Some(tokens) = self.truncated_at().and_then(|it| usize::try_from(it).ok()) else {
            return usize::MAX;
        };
        // Half of the context.
        tokens.saturating_mul(BYTES_PER_TOKEN / 2)
    }

    /// Whether the next prompt comes near the context size of the model that will read it.
    pub(super) fn is_nearly_full(&self, question: &Message, choice: Option<&ModelChoice>) -> bool {
        let last = self.last_answerer.as_ref();
        if last
            .zip(choice)
            .is_some_and(|(last, choice)| *choice.model() != last.model)
        {
            return false;
        }
        let configured = last.and_then(|last| last.context_size);
        let Some(size) = configured.into_iter().chain(self.truncated_at()).min() else {
            return false;
        };
        let estimated = || self.history.messages().map(|it| estimate(&it)).sum::<u64>();
        let so_far = match (self.context_tokens, self.truncated_at()) {
            (Some(counted), None) => counted,
            // A server that cuts prompts may have counted only a part of the last one.
            (Some(counted), Some(_)) => estimated().max(counted.min(self.history.size() as u64)),
            (None, _) => estimated(),
        };
        so_far.saturating_add(estimate(question)) as f64 >= size as f64 * NEARLY_FULL
    }
}

pub(super) fn tokens_of(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

fn estimate(message: &Message) -> u64 {
    let tokens = |part: &Part| match part {
        Part::Text(text) => tokens_of(text),
        Part::ToolCall(call) => tokens_of(&call.name) + tokens_of(&call.arguments),
        Part::ToolResult(result) => tokens_of(&result.output),
        // Its pages count only if the model takes the file, and the provider keeps those within bounds.
        Part::File(file) => file.text().map_or(TOKENS_PER_IMAGE, tokens_of),
        _ => TOKENS_PER_IMAGE,
    };
    message.parts().iter().map(tokens).sum()
}
