//! Accounts for one call, whether or not its reply is read to the end.

use tracing::Span;

use super::span::record_usage;
use crate::{
    llm::Prices,
    message::{Message, Part, Prompt, Usage, UsageListeners},
};

/// Rough sizes, for what the server has not counted.
pub(super) const BYTES_PER_TOKEN: usize = 4;
pub(super) const TOKENS_PER_IMAGE: usize = 1_500;

/// Knows what a call has used. If it is dropped before a reader has got that as an event, it tells
/// the prompt's [`UsageListeners`].
pub(super) struct UsageMeter {
    prompt: Prompt,
    prices: Option<Prices>,
    pub(super) span: Span,
    /// The server's latest counts.
    pub(super) reported: Option<Usage>,
    /// The pages of the PDFs that went as files.
    pub(super) pages: usize,
    /// The bytes that the model has written.
    pub(super) written: usize,
    /// The server has accepted the request, and has not ended its reply.
    pub(super) is_running: bool,
    pub(super) was_read: bool,
}

impl UsageMeter {
    pub(super) fn new(prompt: Prompt, prices: Option<Prices>, span: Span) -> Self {
        Self {
            prompt,
            prices,
            span,
            reported: None,
            pages: 0,
            written: 0,
            is_running: false,
            was_read: false,
        }
    }

    /// What the call has used so far, with its price.
    pub(super) fn usage(&self) -> Option<Usage> {
        let mut usage = match self.is_running {
            true => self.estimate(),
            false => self.reported?,
        };
        usage.cost = self.prices.map(|prices| prices.cost(&usage));
        Some(usage)
    }

    /// Most servers count only at the end, but they charge for a reply that is abandoned too.
    fn estimate(&self) -> Usage {
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let mut usage = self.reported.unwrap_or_default();
        if usage.input_tokens == 0 {
            let parts = self.prompt.messages().iter().flat_map(Message::parts);
            let system = self.prompt.system().map_or(0, str::len);
            let pictures = (self.pages as u64).saturating_mul(TOKENS_PER_IMAGE as u64);
            let text = tokens(system + parts.map(bytes_of).sum::<usize>());
            usage.input_tokens = text.saturating_add(pictures);
        }
        usage.output_tokens = usage.output_tokens.max(tokens(self.written));
        usage.is_estimate = true;
        usage
    }
}

fn bytes_of(part: &Part) -> usize {
    match part {
        Part::Text(text) => text.len(),
        Part::Image(_) => TOKENS_PER_IMAGE * BYTES_PER_TOKEN,
        Part::ToolCall(call) => call.arguments.len(),
        Part::ToolResult(result) => result.output.len(),
        Part::File(file) => file.text().map_or(0, str::len),
        Part::Opaque(_) => 0,
    }
}

impl Drop for UsageMeter {
    fn drop(&mut self) {
        let Some(usage) = self.usage() else { return };
        record_usage(&self.span, &usage);
        if !self.was_read {
            UsageListeners::tell(&self.prompt, &usage);
        }
    }
}
