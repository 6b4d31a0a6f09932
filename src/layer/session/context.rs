//! Judges how full the model's context is.

use super::{LOG, SessionState};
use crate::message::{Message, ModelChoice, Part, Prompt};

/// The share of the context at which the history is compacted, leaving room for the answer.
const NEARLY_FULL: f64 = 0.8;

/// Rough sizes, for what no model has counted yet.
const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: u64 = 1_500;

/// A prompt that grows by this much, and is counted as no larger, is being cut.
const STALLED_BYTES: u64 = 4 << 10;
/// No text is sparser than this, so a smaller rise in the count is no rise.
const MOST_BYTES_PER_TOKEN: u64 = 16;
/// No context is smaller, so a count that stays below this is not the model's.
const SMALLEST_CONTEXT: u64 = 1_000;

/// What a server has to count of a prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct PromptSize {
    pub(super) bytes: u64,
    pub(super) images: u64,
}

impl PromptSize {
    pub(super) fn of(prompt: &Prompt) -> Self {
        let (mut bytes, mut images) = (prompt.system().map_or(0, str::len) as u64, 0);
        for part in prompt.messages().iter().flat_map(Message::parts) {
            match part {
                Part::Text(text) => bytes += text.len() as u64,
                _ => images += 1,
            }
        }
        Self { bytes, images }
    }
}

/// Notices a server that drops the start of a long prompt without a word, as Ollama does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Truncation {
    /// The input tokens and the size of the last prompt whose count had risen.
    NotSeen { tokens: u64, size: PromptSize },
    /// The server reads about this many tokens.
    At { tokens: u64 },
}

impl Truncation {
    /// What is known after a prompt of `size` was counted as `tokens`.
    pub(super) fn after(known: Option<Self>, tokens: u64, size: PromptSize) -> Self {
        let latest = Self::NotSeen { tokens, size };
        match known {
            Some(Self::At { tokens: most }) if tokens <= most.saturating_add(most / 4) => {
                Self::At { tokens: most }
            }
            Some(
                mark @ Self::NotSeen {
                    tokens: counted,
                    size: before,
                },
            ) if size.bytes >= before.bytes && size.images >= before.images => {
                let growth = size.bytes - before.bytes;
                if tokens.saturating_sub(counted) > growth / MOST_BYTES_PER_TOKEN
                    || counted < SMALLEST_CONTEXT
                {
                    latest
                } else if growth < STALLED_BYTES {
                    mark
                } else {
                    tracing::warn!(
                        target: LOG,
                        tokens,
                        "the server cuts long prompts; set the model's `context_size`"
                    );
                    Self::At {
                        tokens: tokens.max(counted),
                    }
                }
            }
            _ => latest,
        }
    }
}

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
        let half_the_context = |tokens: u64| {
            usize::try_from(tokens)
                .ok()?
                .checked_mul(BYTES_PER_TOKEN / 2)
        };
        self.truncated_at()
            .and_then(half_the_context)
            .unwrap_or(usize::MAX)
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
        let estimated = || {
            self.history
                .messages()
                .map(|message| estimate(&message))
                .sum()
        };
        let so_far = match self.truncated_at() {
            // Such a server's count says little of what it was sent.
            Some(_) => u64::max(
                estimated(),
                self.context_tokens
                    .unwrap_or(0)
                    .min(self.history.size() as u64),
            ),
            None => self.context_tokens.unwrap_or_else(estimated),
        };
        so_far.saturating_add(estimate(question)) as f64 >= size as f64 * NEARLY_FULL
    }
}

fn estimate(message: &Message) -> u64 {
    let tokens = |part: &Part| match part {
        Part::Text(text) => text.len().div_ceil(BYTES_PER_TOKEN) as u64,
        _ => TOKENS_PER_IMAGE,
    };
    message.parts().iter().map(tokens).sum()
}
