//! The layers that take a reply to the chat.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    InvalidValue, at_least,
    mode::{in_any_case, optional_in_any_case},
    require,
};
use crate::{
    chunk::{ChunkLayer, Streaming},
    chunker::{Break, ChunkMode, ChunkOptions, ReasoningTags},
    deliver::{DeliverLayer, Notices},
    human_delay::HumanDelayLayer,
    markup::Format,
    message::DeliverySink,
};

const MIN_CHARS: usize = 800;
const MAX_CHARS: usize = 1_200;

/// The settings of a [`DeliverLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeliverConfig {
    /// Whether to show the typing sign. The default is `true`.
    pub typing: bool,
    /// What the chat is told when a reply fails or is incomplete.
    pub notices: Notices,
}

impl Default for DeliverConfig {
    fn default() -> Self {
        Self {
            typing: true,
            notices: Notices::default(),
        }
    }
}

impl DeliverConfig {
    /// The layer, delivering to `sink`.
    pub fn layer<K: DeliverySink>(&self, sink: K) -> Result<DeliverLayer<K>, InvalidValue> {
        let layer = DeliverLayer::new(sink).with_notices(self.notices.clone());
        Ok(match self.typing {
            true => layer,
            false => layer.with_typing(None),
        })
    }
}

/// The settings of a [`ChunkLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ChunkConfig {
    /// When to send.
    #[serde(deserialize_with = "in_any_case")]
    pub streaming: Streaming,
    /// The least size of a block: 800 by default, or half of a maximum that is below that.
    #[serde(alias = "minChars", skip_serializing_if = "Option::is_none")]
    pub min_chars: Option<usize>,
    /// The greatest size of a block: 1,200 by default, or half as much again as a larger minimum.
    #[serde(alias = "maxChars", skip_serializing_if = "Option::is_none")]
    pub max_chars: Option<usize>,
    /// Whether each paragraph is a message.
    #[serde(alias = "chunkMode", deserialize_with = "in_any_case")]
    pub chunk_mode: ChunkMode,
    /// The kind of break to look for first.
    #[serde(alias = "breakPreference", deserialize_with = "in_any_case")]
    pub break_preference: Break,
    /// With `false`, the reply is cut as plain text. The default is `true`.
    pub markdown: bool,
    /// Replaces the tags whose content is reasoning.
    #[serde(alias = "reasoningTags", skip_serializing_if = "Option::is_none")]
    pub reasoning_tags: Option<Vec<String>>,
}

impl Default for ChunkConfig {
    fn default() -> Self {
        Self {
            streaming: Streaming::default(),
            min_chars: None,
            max_chars: None,
            chunk_mode: ChunkMode::default(),
            break_preference: Break::default(),
            markdown: true,
            reasoning_tags: None,
        }
    }
}

impl ChunkConfig {
    /// The layer, for a platform's `format`.
    pub fn layer(&self, format: Format) -> Result<ChunkLayer, InvalidValue> {
        let min = self.min_chars.unwrap_or(MIN_CHARS);
        let max = (self.max_chars).unwrap_or(MAX_CHARS.max(min.saturating_add(min / 2)));
        at_least("max_chars", max as u64, 1)?;
        let is_ordered = self.min_chars.is_none() || min <= max;
        require(is_ordered, "min_chars", "must not be above `max_chars`")?;
        let options = ChunkOptions::default()
            .with_min_chars(min)
            .with_max_chars(max)
            .with_mode(self.chunk_mode)
            .with_break_preference(self.break_preference)
            .with_markdown(self.markdown);
        let tags = self.reasoning_tags.as_ref().map(ReasoningTags::new);
        let layer = ChunkLayer::new(format)
            .with_options(options)
            .with_streaming(self.streaming)
            .with_reasoning_tags(tags.unwrap_or_default());
        (layer.validate()).map_err(|error| InvalidValue::new("max_chars", error))?;
        Ok(layer)
    }
}

/// The settings of a [`HumanDelayLayer`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HumanDelayConfig {
    /// Without one it is `custom` if a bound is set, and else `off`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "optional_in_any_case")]
    pub mode: Option<HumanDelayMode>,
    /// The shortest `custom` pause: 800 ms by default.
    #[serde(alias = "minMs", skip_serializing_if = "Option::is_none")]
    pub min_ms: Option<u64>,
    /// The longest `custom` pause: 2,500 ms by default. One below the shortest counts as that.
    #[serde(alias = "maxMs", skip_serializing_if = "Option::is_none")]
    pub max_ms: Option<u64>,
}

/// Whether to pause between blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HumanDelayMode {
    /// Not at all.
    Off,
    /// For 800 to 2,500 ms. It is also spelled `default`.
    #[serde(alias = "default")]
    Natural,
    /// Within the config's bounds.
    Custom,
}

impl HumanDelayConfig {
    /// The layer.
    pub fn layer(&self) -> Result<HumanDelayLayer, InvalidValue> {
        let [min, max] = [self.min_ms, self.max_ms].map(|bound| bound.map(Duration::from_millis));
        Ok(match self.mode {
            None if min.or(max).is_none() => HumanDelayLayer::off(),
            Some(HumanDelayMode::Off) => HumanDelayLayer::off(),
            Some(HumanDelayMode::Natural) => HumanDelayLayer::natural(),
            Some(HumanDelayMode::Custom) | None => HumanDelayLayer::custom(min, max),
        })
    }
}
