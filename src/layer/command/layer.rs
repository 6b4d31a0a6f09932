use std::sync::Arc;

use tower::{Layer, Service};

use super::{CommandService, Commands, Status};
use crate::{
    message::{Address, Inbound, Opened, Reply},
    util::debug_fields,
};

/// Answers commands and directives. See the [module](super) for which.
#[derive(Clone, Default)]
pub struct CommandLayer {
    pub(super) commands: Arc<Commands>,
    pub(super) opened: Opened,
    pub(super) complete_status: Option<Arc<CompleteStatus>>,
}

type CompleteStatus = dyn Fn(Status, &Address, bool) -> Status + Send + Sync;

impl CommandLayer {
    /// Answers these commands.
    pub fn new(commands: Commands) -> Self {
        Self {
            opened: commands.opened(),
            commands: Arc::new(commands),
            complete_status: None,
        }
    }

    /// Adds to `/status` what the session does not know. `complete` gets the session's figures, the
    /// chat, and whether an owner is asking. A guest is shown only their settings and the queue.
    ///
    /// ```
    /// use tower_reply::{CommandLayer, QueueLayer};
    ///
    /// let queue = QueueLayer::default().handle();
    /// let commands = CommandLayer::default().with_status(move |status, chat, _is_owner| {
    ///     let line = queue.chat(chat);
    ///     status.with_queue(line.mode, line.waiting).with_emoji(true)
    /// });
    /// ```
    #[must_use]
    pub fn with_status(
        mut self,
        complete: impl Fn(Status, &Address, bool) -> Status + Send + Sync + 'static,
    ) -> Self {
        self.complete_status = Some(Arc::new(complete));
        self
    }
}

impl<S> Layer<S> for CommandLayer
where
    S: Service<Inbound, Response = Reply>,
{
    type Service = CommandService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        CommandService {
            inner,
            layer: self.clone(),
        }
    }
}

debug_fields!(CommandLayer, commands);
