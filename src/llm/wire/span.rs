//! The span of one call, with OpenTelemetry's names for its fields.

use tracing::{
    Span,
    field::{Empty, display},
};

use crate::message::{FinishReason, LlmError, Usage};

/// A span that lasts to the end of the call's reply.
pub(super) fn for_call(provider: &str, model: &str, is_chat: bool) -> Span {
    tracing::info_span!(
        "model",
        gen_ai.operation.name = if is_chat { "chat" } else { "transcription" },
        gen_ai.provider.name = provider,
        gen_ai.request.model = model,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn record_finish(span: &Span, reason: FinishReason) {
    let name = match reason {
        FinishReason::Stop => "stop",
        FinishReason::Length => "length",
        FinishReason::ToolCalls => "tool_call",
        FinishReason::Filtered => "content_filter",
        FinishReason::Other => "other",
    };
    span.record("gen_ai.response.finish_reasons", name);
}

pub(super) fn record_usage(span: &Span, usage: &Usage) {
    span.record("gen_ai.usage.input_tokens", usage.input_tokens)
        .record("gen_ai.usage.output_tokens", usage.output_tokens)
        .record("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
        .record(
            "gen_ai.usage.cache_creation.input_tokens",
            usage.cache_write_tokens,
        );
}

pub(super) fn record_error(span: &Span, error: &LlmError) {
    span.record("error.type", display(error.class()));
}
