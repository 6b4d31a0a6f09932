use super::LOG;
use crate::message::{Message, Part, Prompt};

/// A prompt that grows by this much, and is counted as no larger, is being cut.
const STALLED_BYTES: u64 = 4 << 10;
/// No text has more bytes to a token, so a smaller rise in the count is only noise.
const MOST_BYTES_PER_TOKEN: u64 = 16;
/// No model has a smaller context, so a count that stalls below this is not a context size.
const SMALLEST_CONTEXT: u64 = 1_000;

/// The size of a prompt, to compare with the tokens that the server counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct PromptSize {
    pub(super) bytes: u64,
    pub(super) images: u64,
    /// A new file may crowd out an older one, and the count of tokens then falls.
    pub(super) files: u64,
    /// How many tools went with it. They differ from sender to sender.
    pub(super) tools: u64,
}

impl PromptSize {
    pub(super) fn of(prompt: &Prompt) -> Self {
        let (mut bytes, mut images) = (prompt.system().map_or(0, str::len) as u64, 0);
        let mut files = 0;
        for part in prompt.messages().iter().flat_map(Message::parts) {
            match part {
                Part::Text(text) => bytes += text.len() as u64,
                Part::File(file) => {
                    bytes += file.text().map_or(0, str::len) as u64;
                    files += 1;
                }
                Part::ToolCall(call) => bytes += call.arguments.len() as u64,
                Part::ToolResult(result) => bytes += result.output.len() as u64,
                _ => images += 1,
            }
        }
        Self {
            bytes,
            images,
            files,
            tools: 0,
        }
    }
}

/// Detects a server that silently drops the start of a long prompt, as Ollama does.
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
            // A file that went whole may now have gone as its text, which takes far fewer tokens.
            Some(Self::NotSeen {
                tokens: counted, ..
            }) if size.files > 0 && tokens < counted => latest,
            Some(
                mark @ Self::NotSeen {
                    tokens: counted,
                    size: before,
                },
            ) if size.bytes >= before.bytes
                && size.images >= before.images
                && size.files == before.files
                && size.tools == before.tools =>
            {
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
