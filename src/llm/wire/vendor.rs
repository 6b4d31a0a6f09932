//! What the vendors' APIs have in common, and an `Agent` does not need.

use serde_json::Value;

use super::{Call, models::Temperature, think::ALL_LEVELS};
use crate::message::{FinishReason, Opaque, Think};

/// Stands in for an image that is still on the chat platform, so that the model knows of it.
pub(in crate::llm) const MISSING_IMAGE: &str = "[an image that could not be loaded]";

impl Call<'_> {
    /// The data, if this server gave it. Another server would refuse its signatures.
    pub(in crate::llm) fn own<'o>(&self, opaque: &'o Opaque, kind: &str) -> Option<&'o Value> {
        let is_own = opaque.kind.split_once('@') == Some((kind, self.url.server()));
        (is_own && !self.adjustments.omits_signed_reasoning()).then_some(&opaque.data)
    }

    fn stated_levels(&self) -> &[Think] {
        let levels = self.settings.think_levels.as_deref();
        levels.or(self.traits.levels).unwrap_or(ALL_LEVELS)
    }

    /// The levels that the model has, as far as is known.
    pub(in crate::llm) fn levels(&self) -> Vec<Think> {
        let mut levels = self.stated_levels().to_vec();
        levels.retain(|level| !self.adjustments.refused_levels.contains(level));
        levels
    }

    /// A model that cannot think may not know the field for it.
    pub(in crate::llm) fn can_think(&self) -> bool {
        self.stated_levels()
            .iter()
            .any(|&level| level != Think::Off)
    }

    #[cfg(any(feature = "openai", feature = "responses"))]
    pub(in crate::llm) fn token_limit(&self) -> Option<u32> {
        let configured = self.settings.max_tokens.map(Into::into);
        self.adjustments.token_limit(configured)
    }

    /// The configured temperature, unless the model would refuse it.
    pub(in crate::llm) fn temperature(&self, may_think: bool) -> Option<f64> {
        self.settings
            .temperature
            .filter(|_| match self.traits.temperature {
                Temperature::Always => true,
                Temperature::WithoutThinking => !(may_think && self.can_think()),
                Temperature::Never => false,
            })
    }

    /// Whether to send the API's field for prompt caching.
    pub(in crate::llm) fn caches(&self, by_default: bool) -> bool {
        self.settings.cache.unwrap_or(by_default)
    }
}

/// The level among `levels` that is nearest to `asked`; of two as near, the cheaper.
///
/// A request for some thinking is never rounded down to none while the model can think at all.
pub(in crate::llm) fn nearest_level(asked: Think, levels: &[Think]) -> Think {
    let rank = |&level: &Think| {
        let silences = level == Think::Off && asked != Think::Off;
        (silences, (level as u8).abs_diff(asked as u8), level)
    };
    levels
        .iter()
        .copied()
        .min_by_key(rank)
        .unwrap_or(Think::Off)
}

/// What a server means by its word for why the model stopped. One that is not known here may mean
/// that the reply was broken off, so it does not count as done.
pub(in crate::llm) fn finish_reason(word: &str) -> FinishReason {
    match word.to_ascii_lowercase().as_str() {
        "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" => FinishReason::Stop,
        "tool_calls" | "function_call" | "tool_use" => FinishReason::ToolCalls,
        "length"
        | "max_tokens"
        | "max_output_tokens"
        | "model_length"
        | "model_context_window_exceeded" => FinishReason::Length,
        "content_filter" | "refusal" => FinishReason::Filtered,
        _ => FinishReason::Other,
    }
}
