use std::sync::Arc;

use tower::Layer;

use super::{Chunk, Streaming, settings::Settings};
use crate::{
    chunker::{ChunkError, ChunkOptions, ReasoningTags},
    markup::Format,
};

/// Cuts replies into platform requests. See the [module](super) for how.
#[derive(Clone, Debug)]
#[must_use]
pub struct ChunkLayer(Arc<Settings>);

impl ChunkLayer {
    /// Streams blocks of the [default size](ChunkOptions), in the markup and within the limit of `format`.
    /// On LINE and WhatsApp, where each message costs, it waits for the whole reply.
    pub fn new(format: Format) -> Self {
        Self(Arc::new(Settings {
            format,
            options: ChunkOptions::default(),
            streaming: Streaming::default(),
            tags: ReasoningTags::default(),
            unopened: Arc::default(),
            read_ahead: 64 << 10,
            max_messages: None,
        }))
    }

    /// Says where to cut.
    pub fn with_options(mut self, options: ChunkOptions) -> Self {
        Arc::make_mut(&mut self.0).options = options;
        self
    }

    /// Says when to send.
    pub fn with_streaming(mut self, streaming: Streaming) -> Self {
        Arc::make_mut(&mut self.0).streaming = streaming;
        self
    }

    /// Replaces the tags whose content is reasoning.
    pub fn with_reasoning_tags(mut self, tags: ReasoningTags) -> Self {
        Arc::make_mut(&mut self.0).tags = tags;
        self
    }

    /// Stops reading the model once this many bytes wait to be sent: 64 KiB by default.
    pub fn with_read_ahead(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).read_ahead = bytes.max(1);
        self
    }

    /// Ends a reply at this many messages: by default the [format's cap](Format::with_max_messages),
    /// or else 100. It does not raise the format's cap.
    ///
    /// In a longer reply the last of them is a [notice](Format::with_shortened_notice), so fewer
    /// than two count as two.
    pub fn with_max_messages(mut self, messages: usize) -> Self {
        Arc::make_mut(&mut self.0).max_messages = Some(messages.max(2));
        self
    }

    /// Reports now a limit or options that would fail every delivery.
    pub fn validate(&self) -> Result<(), ChunkError> {
        self.0.chunker(self.0.streaming()).map(drop)
    }
}

impl<S> Layer<S> for ChunkLayer {
    type Service = Chunk<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Chunk {
            inner,
            settings: self.0.clone(),
        }
    }
}
