use std::sync::Arc;

use tower::Layer;

use super::{Chunk, unopened_reasoning::UnopenedReasoning};
use crate::{
    chunker::{ChunkError, ChunkOptions, Chunker, ReasoningTags},
    markup::Format,
};

/// Cuts replies into platform requests. See the [module](super) for how.
#[derive(Clone, Debug)]
pub struct ChunkLayer(Arc<Config>);

#[derive(Clone, Debug)]
pub(super) struct Config {
    pub(super) format: Format,
    pub(super) options: ChunkOptions,
    pub(super) streaming: Streaming,
    pub(super) tags: ReasoningTags,
    pub(super) unopened: Arc<UnopenedReasoning>,
    pub(super) read_ahead: usize,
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
    /// or with a cap on messages, this is [`Block`](Self::Block).
    Edit,
    /// As suits the platform: [`Off`](Self::Off) where its format asks for
    /// [whole replies](Format::with_whole_replies), and otherwise [`Block`](Self::Block).
    #[default]
    Auto,
}

impl ChunkLayer {
    /// Streams blocks of 800 to 1,200 characters, in the markup and within the limit of `format`.
    /// On LINE and WhatsApp, where each message costs, it waits for the whole reply.
    pub fn new(format: Format) -> Self {
        Self(Arc::new(Config {
            format,
            options: ChunkOptions::default(),
            streaming: Streaming::Auto,
            tags: ReasoningTags::default(),
            unopened: Arc::default(),
            read_ahead: 64 << 10,
        }))
    }

    /// Says where to cut.
    #[must_use]
    pub fn with_options(mut self, options: ChunkOptions) -> Self {
        Arc::make_mut(&mut self.0).options = options;
        self
    }

    /// Says when to send.
    #[must_use]
    pub fn with_streaming(mut self, streaming: Streaming) -> Self {
        Arc::make_mut(&mut self.0).streaming = streaming;
        self
    }

    /// Replaces the tags whose content is reasoning.
    #[must_use]
    pub fn with_reasoning_tags(mut self, tags: ReasoningTags) -> Self {
        Arc::make_mut(&mut self.0).tags = tags;
        self
    }

    /// Stops reading the model once this many bytes wait to be sent: 64 KiB by default.
    #[must_use]
    pub fn with_read_ahead(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).read_ahead = bytes.max(1);
        self
    }

    /// Reports now a limit or options that would fail every delivery.
    pub fn validate(&self) -> Result<(), ChunkError> {
        self.0.chunker(self.0.streaming()).map(drop)
    }
}

impl Config {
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

    pub(super) fn chunker(&self, streaming: Streaming) -> Result<Chunker, ChunkError> {
        match streaming {
            Streaming::Block => Chunker::streaming(self.format.clone(), &self.options),
            _ => Chunker::whole(self.format.clone(), &self.options),
        }
    }
}

impl<S> Layer<S> for ChunkLayer {
    type Service = Chunk<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Chunk {
            inner,
            config: self.0.clone(),
        }
    }
}
