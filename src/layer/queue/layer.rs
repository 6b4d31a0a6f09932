use std::sync::Arc;

use tower::{Layer, Service};

use super::{LOG, Queue, QueueConfig, QueueHandle, QueueMode, lines::OVERFLOW, service::Shared};
use crate::{
    message::{BoxError, Delivery, Lines},
    util::{
        call_ready,
        config::{InvalidValue, at_least},
    },
};

/// Runs one turn at a time in each chat. The [module](super) says how, and where the layer goes.
/// [`QueueConfig`] has its defaults.
///
/// Its clones, and all the services that it wraps, share the queues.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct QueueLayer(Shared);

impl QueueConfig {
    /// The layer.
    pub fn layer(&self) -> Result<QueueLayer, InvalidValue> {
        at_least("max_turns", self.max_turns as u64, 1)?;
        let mut layer = QueueLayer::default();
        layer.0.config = *self;
        Ok(layer)
    }
}

impl QueueLayer {
    /// A queue in the given mode.
    pub fn new(mode: QueueMode) -> Self {
        let mut layer = Self::default();
        layer.0.config.mode = mode;
        layer
    }

    /// Lets this many messages wait in one chat.
    pub fn with_max_depth(mut self, messages: usize) -> Self {
        self.0.config.max_depth = messages;
        self
    }

    /// Lets this many turns run or wait, over all chats.
    pub fn with_max_turns(mut self, turns: usize) -> Self {
        self.0.config.max_turns = turns;
        self
    }

    /// Also tells the chat of an overflow, with a line of Markdown sent through `sink`. A chat is
    /// told once, until its own queue has had room again; past the cap on all chats, each time.
    /// The turn's table can [reword](OVERFLOW) it.
    pub fn with_overflow_notice<K>(mut self, sink: K, notice: impl Into<String>) -> Self
    where
        K: Service<Delivery, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        let notice = notice.into();
        self.0.overflow_notice = Some(Arc::new(move |chat, lines: Lines| {
            let text = lines.reworded(&OVERFLOW, &[]);
            let (mut sink, text) = (sink.clone(), text.unwrap_or_else(|| notice.clone()));
            Box::pin(async move {
                if !text.is_empty()
                    && let Err(error) =
                        call_ready(&mut sink, Delivery::markdown(chat, text).with_lines(&lines))
                            .await
                {
                    tracing::warn!(
                        target: LOG,
                        error = format_args!("{error:#}"),
                        "could not report an overflow to the chat"
                    );
                }
            })
        }));
        self
    }

    /// A view of the queues.
    pub fn handle(&self) -> QueueHandle {
        QueueHandle {
            mode: self.0.config.mode,
            chats: self.0.chats.clone(),
        }
    }
}

impl<S> Layer<S> for QueueLayer {
    type Service = Queue<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Queue {
            inner,
            shared: self.0.clone(),
        }
    }
}
