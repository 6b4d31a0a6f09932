use std::sync::Arc;

use super::unopened_reasoning::UnopenedReasoning;
use crate::{
    chunker::{ChunkError, ChunkOptions, Chunker, ReasoningTags},
    markup::Format,
};

pub(super) const DEFAULT_MAX_MESSAGES: usize = 100;

/// What a layer shares with its services.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) format: Format,
    pub(super) options: ChunkOptions,
    pub(super) streaming: Streaming,
    pub(super) tags: ReasoningTags,
    pub(super) unopened: Arc<UnopenedReasoning>,
    pub(super) read_ahead: usize,
    pub(super) max_messages: Option<usize>,
}

/// When the text of a streamed reply goes out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Streaming {
    /// In blocks, each as soon as it is complete.
    Block,
    /// When the reply is complete, cut only at the channel's limit.
    Off,
    /// As one message that grows by edits, and a new one at the limit. On a platform without edits,
    /// or whose format caps its messages, this is [`Block`](Self::Block).
    Edit,
    /// As suits the platform: [`Off`](Self::Off) where its format asks for
    /// [whole replies](Format::with_whole_replies), and otherwise [`Block`](Self::Block).
    #[default]
    Auto,
}

impl Settings {
    /// Never [`Streaming::Auto`].
    pub(super) fn streaming(&self) -> Streaming {
        let may_edit =
            self.format.edit_interval().is_some() && self.format.max_messages().is_none();
        match self.streaming {
            Streaming::Edit if !may_edit => Streaming::Block,
            Streaming::Auto if self.format.whole_replies() => Streaming::Off,
            Streaming::Auto => Streaming::Block,
            streaming => streaming,
        }
    }

    /// The most messages of a streamed reply.
    pub(super) fn max_messages(&self) -> usize {
        let caps = [self.max_messages, self.format.max_messages()];
        let lowest = caps.into_iter().flatten().min();
        lowest.unwrap_or(DEFAULT_MAX_MESSAGES)
    }

    pub(super) fn chunker(&self, streaming: Streaming) -> Result<Chunker, ChunkError> {
        match streaming {
            Streaming::Block => Chunker::streaming(self.format.clone(), &self.options),
            Streaming::Edit => Chunker::whole(self.format.for_edits(), &self.options),
            _ => Chunker::whole(self.format.clone(), &self.options),
        }
    }
}
