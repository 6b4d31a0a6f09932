use serde::{Deserialize, Serialize};

use super::{ChunkLayer, Streaming, settings::DEFAULT_MAX_MESSAGES};
use crate::{
    chunker::{Break, ChunkMode, ChunkOptions, Chunker, ReasoningTags},
    markup::Format,
    util::config::{InvalidValue, at_least, in_any_case, require},
};

/// The settings of a [`ChunkLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ChunkConfig {
    /// When to send.
    #[serde(deserialize_with = "in_any_case")]
    pub streaming: Streaming,
    /// The least size of a block: by default that of [`ChunkOptions`], or half of
    /// a maximum that is below that.
    #[serde(alias = "minChars", skip_serializing_if = "Option::is_none")]
    pub min_chars: Option<usize>,
    /// The greatest size of a block: by default that of [`ChunkOptions`], or half
    /// as much again as a larger minimum.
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
    /// The most messages of one reply: 100 by default, and at least 2. It does not raise the
    /// [format's cap](Format::with_max_messages).
    #[serde(alias = "maxMessages")]
    pub max_messages: usize,
    /// Replaces the Markdown that ends a longer reply. It has to fit in one message.
    #[serde(alias = "shortenedNotice", skip_serializing_if = "Option::is_none")]
    pub shortened_notice: Option<String>,
}

impl Default for ChunkConfig {
    fn default() -> Self {
        Self {
            streaming: Streaming::default(),
            min_chars: None,
            max_chars: None,
            chunk_mode: ChunkMode::default(),
            break_preference: Break::default(),
            markdown: ChunkOptions::default().is_markdown(),
            reasoning_tags: None,
            max_messages: DEFAULT_MAX_MESSAGES,
            shortened_notice: None,
        }
    }
}

impl ChunkConfig {
    /// The layer, for a platform's `format`.
    pub fn layer(&self, mut format: Format) -> Result<ChunkLayer, InvalidValue> {
        at_least("max_messages", self.max_messages as u64, 2)?;
        if let Some(notice) = &self.shortened_notice {
            let fits = !needs_several_messages(notice, &format);
            require(fits, "shortened_notice", "must fit in one message")?;
            format = format.with_shortened_notice(notice.as_str());
        }
        let defaults = ChunkOptions::default();
        let min = self.min_chars.unwrap_or(defaults.min_chars());
        let max = self
            .max_chars
            .unwrap_or(defaults.max_chars().max(min.saturating_add(min / 2)));
        at_least("max_chars", max as u64, 1)?;
        let is_ordered = self.min_chars.is_none() || min <= max;
        require(is_ordered, "min_chars", "must not be above `max_chars`")
            .map_err(|error| error.with_related("max_chars"))?;
        let options = defaults
            .with_min_chars(min)
            .with_max_chars(max)
            .with_mode(self.chunk_mode)
            .with_break_preference(self.break_preference)
            .with_markdown(self.markdown);
        let tags = self.reasoning_tags.as_ref().map(ReasoningTags::new);
        let layer = ChunkLayer::new(format)
            .with_options(options)
            .with_streaming(self.streaming)
            .with_max_messages(self.max_messages)
            .with_reasoning_tags(tags.unwrap_or_default());
        layer
            .validate()
            .map_err(|error| InvalidValue::new("max_chars", error))?;
        Ok(layer)
    }
}

fn needs_several_messages(text: &str, format: &Format) -> bool {
    Chunker::whole(format.clone(), &ChunkOptions::default()).is_ok_and(|mut chunker| {
        chunker.push(text);
        chunker.finish();
        chunker
            .next_piece()
            .and_then(|_| chunker.next_piece())
            .is_some()
    })
}
