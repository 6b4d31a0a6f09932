use std::{
    fmt,
    sync::{Arc, Mutex},
};

use futures::future::BoxFuture;
use tower::{Layer, Service};

use super::{LOG, Queue, QueueHandle, lines::Lines};
use crate::{
    message::{Address, BoxError, Delivery},
    util::{call_ready, debug_fields},
};

/// Keeps each chat's turns in line. See the [module](super) for how.
///
/// Its clones, and all the services that it wraps, share the lines.
#[derive(Clone)]
pub struct QueueLayer {
    pub(super) limits: Limits,
    pub(super) lines: Arc<Mutex<Lines>>,
    pub(super) overflow_notice: Option<Arc<Notify>>,
}

type Notify = dyn Fn(Address) -> BoxFuture<'static, ()> + Send + Sync;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) mode: QueueMode,
    pub(super) max_depth: usize,
    pub(super) max_turns: usize,
}

/// What becomes of a message that arrives during a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QueueMode {
    /// One sender's messages become one next turn.
    #[default]
    Collect,
    /// Each gets a turn of its own.
    Followup,
    /// It stops the running answer, if its sender could do so with `/stop`, and is collected. A
    /// command is not interrupted.
    Interrupt,
}

impl QueueLayer {
    /// A queue in the given mode.
    pub fn new(mode: QueueMode) -> Self {
        Self {
            limits: Limits {
                mode,
                max_depth: 20,
                max_turns: 20_000,
            },
            lines: Arc::default(),
            overflow_notice: None,
        }
    }

    /// Lets this many messages wait in one chat: 20 by default.
    #[must_use]
    pub fn with_max_depth(mut self, messages: usize) -> Self {
        self.limits.max_depth = messages;
        self
    }

    /// Lets this many turns run or wait, over all chats: 20,000 by default.
    #[must_use]
    pub fn with_max_turns(mut self, turns: usize) -> Self {
        self.limits.max_turns = turns;
        self
    }

    /// Also tells the chat of an overflow, with a line of Markdown sent through `sink`. A chat is
    /// told once, until its own line has had room again; past the cap on all chats, each time.
    #[must_use]
    pub fn with_overflow_notice<K>(mut self, sink: K, notice: impl Into<String>) -> Self
    where
        K: Service<Delivery, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        let notice = notice.into();
        self.overflow_notice = Some(Arc::new(move |chat| {
            let (mut sink, delivery) = (sink.clone(), Delivery::markdown(chat, notice.clone()));
            Box::pin(async move {
                if let Err(error) = call_ready(&mut sink, delivery).await {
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

    /// A view of the lines.
    pub fn handle(&self) -> QueueHandle {
        QueueHandle {
            mode: self.limits.mode,
            lines: self.lines.clone(),
        }
    }
}

/// [`QueueMode::Collect`].
impl Default for QueueLayer {
    fn default() -> Self {
        Self::new(QueueMode::default())
    }
}

impl<S> Layer<S> for QueueLayer {
    type Service = Queue<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Queue {
            inner,
            layer: self.clone(),
        }
    }
}

debug_fields!(QueueLayer, limits);

impl fmt::Display for QueueMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Collect => "collect",
            Self::Followup => "followup",
            Self::Interrupt => "interrupt",
        })
    }
}
