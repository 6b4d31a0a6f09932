use std::{num::NonZeroUsize, time::Duration};

use serde::{Deserialize, Serialize};

use super::ConfigError;
use crate::{
    ChunkLayer, DeliverLayer, HumanDelayLayer,
    chunk::Streaming,
    chunker::{Break, ChunkMode, ChunkOptions, ReasoningTags},
    deliver::Notices,
    markup::Format,
    message::DeliverySink,
};

const MIN_CHARS: usize = 800;
const MAX_CHARS: usize = 1_200;

/// `[reply]`, or what a channel overrides of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReplyConfig {
    streaming: Option<Streaming>,
    min_chars: Option<usize>,
    max_chars: Option<NonZeroUsize>,
    chunk_mode: Option<ChunkMode>,
    break_preference: Option<Break>,
    markdown: Option<bool>,
    reasoning_tags: Option<Vec<String>>,
    typing: Option<bool>,
    pub(crate) prefix: Option<String>,
    human_delay: Option<HumanDelayConfig>,
    notices: Option<Notices>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct HumanDelayConfig {
    mode: Option<HumanDelayMode>,
    min_ms: Option<u64>,
    max_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum HumanDelayMode {
    Off,
    #[serde(alias = "default")]
    Natural,
    Custom,
}

impl ReplyConfig {
    /// The layers' own defaults, so that `check` can show them.
    pub(super) fn defaults() -> Self {
        Self {
            streaming: Some(Streaming::Block),
            // Left out, since either one follows the other when only that is set.
            min_chars: None,
            max_chars: None,
            chunk_mode: Some(ChunkMode::Length),
            break_preference: Some(Break::Paragraph),
            markdown: Some(true),
            reasoning_tags: None,
            typing: Some(true),
            prefix: None,
            human_delay: Some(HumanDelayConfig {
                mode: Some(HumanDelayMode::Off),
                ..HumanDelayConfig::default()
            }),
            notices: Some(Notices::default()),
        }
    }

    pub(crate) fn or(&self, base: &Self) -> Self {
        let (own, base) = (self.clone(), base.clone());
        Self {
            streaming: own.streaming.or(base.streaming),
            min_chars: own.min_chars.or(base.min_chars),
            max_chars: own.max_chars.or(base.max_chars),
            chunk_mode: own.chunk_mode.or(base.chunk_mode),
            break_preference: own.break_preference.or(base.break_preference),
            markdown: own.markdown.or(base.markdown),
            reasoning_tags: own.reasoning_tags.or(base.reasoning_tags),
            typing: own.typing.or(base.typing),
            prefix: own.prefix.or(base.prefix),
            human_delay: own.human_delay.or(base.human_delay),
            notices: own.notices.or(base.notices),
        }
    }

    pub(crate) fn chunk(&self, format: Format) -> Result<ChunkLayer, ConfigError> {
        let (min, max) = match (self.min_chars, self.max_chars.map(NonZeroUsize::get)) {
            (Some(min), Some(max)) if min > max => {
                return Err(ConfigError::at(
                    "min_chars",
                    "must not be above `max_chars`",
                ));
            }
            (Some(min), max) => (
                min,
                max.unwrap_or(MAX_CHARS.max(min.saturating_add(min / 2))),
            ),
            (None, max) => (MIN_CHARS, max.unwrap_or(MAX_CHARS)),
        };
        let options = (ChunkOptions::default()
            .with_min_chars(min)
            .with_max_chars(max))
        .with_mode(self.chunk_mode.unwrap_or(ChunkMode::Length))
        .with_break_preference(self.break_preference.unwrap_or(Break::Paragraph))
        .with_markdown(self.markdown.unwrap_or(true));
        let tags = self
            .reasoning_tags
            .as_ref()
            .map(ReasoningTags::new)
            .unwrap_or_default();
        let layer = ChunkLayer::new(format)
            .with_options(options)
            .with_streaming(self.streaming.unwrap_or_default())
            .with_reasoning_tags(tags);
        layer
            .validate()
            .map_err(|error| ConfigError::at("max_chars", error))?;
        Ok(layer)
    }

    pub(crate) fn human_delay(&self) -> HumanDelayLayer {
        let HumanDelayConfig {
            mode,
            min_ms,
            max_ms,
        } = self.human_delay.unwrap_or_default();
        let implied = if min_ms.or(max_ms).is_some() {
            HumanDelayMode::Custom
        } else {
            HumanDelayMode::Off
        };
        match mode.unwrap_or(implied) {
            HumanDelayMode::Off => HumanDelayLayer::off(),
            HumanDelayMode::Natural => HumanDelayLayer::natural(),
            HumanDelayMode::Custom => HumanDelayLayer::custom(
                min_ms.map(Duration::from_millis),
                max_ms.map(Duration::from_millis),
            ),
        }
    }

    pub(crate) fn deliver<K: DeliverySink>(&self, sink: K, has_typing: bool) -> DeliverLayer<K> {
        let layer = DeliverLayer::new(sink).with_notices(self.notices.clone().unwrap_or_default());
        if self.typing == Some(false) || !has_typing {
            layer.with_typing(None)
        } else {
            layer
        }
    }
}
