use std::sync::Arc;

use tower::{Layer, Service};

use super::{CommandService, Commands, Status, service::Shared};
use crate::{
    message::{Address, Inbound, Reply},
    turn::{SessionControl, SessionLink},
    util::debug_fields,
};

/// Answers commands and directives. The [module](super) lists them, and says where the layer goes.
#[derive(Clone, Default)]
#[must_use]
pub struct CommandLayer {
    shared: Arc<Shared>,
    session: Option<SessionLink>,
}

impl CommandLayer {
    /// Answers these commands.
    pub fn new(commands: Commands) -> Self {
        let shared = Arc::new(Shared {
            shown_to_guests: commands.shown_to_guests(),
            commands,
            status_hooks: Vec::new(),
        });
        Self {
            shared,
            session: None,
        }
    }

    /// Also answers these commands. See [`Commands::merge`].
    pub fn with_commands(mut self, commands: Commands) -> Self {
        let shared = Arc::make_mut(&mut self.shared);
        shared.commands.merge(commands);
        shared.shown_to_guests = shared.commands.shown_to_guests();
        self
    }

    /// The commands that it answers.
    pub fn commands(&self) -> &Commands {
        &self.shared.commands
    }

    /// Names the session that commands act on, so that none passes the layers in between. Without
    /// this the layer [finds its session](SessionLink), which takes one message.
    ///
    /// The session is that of the message as this layer sees it. So a layer that changes a message's
    /// address or session name must be above this one.
    ///
    /// ```
    /// use tower::{Layer, ServiceBuilder, service_fn};
    /// use tower_reply::{BoxError, CommandLayer, Prompt, Reply, SessionLayer};
    ///
    /// let model = service_fn(|_: Prompt| async { Ok::<_, BoxError>(Reply::text("Hello!")) });
    /// let session = SessionLayer::default().layer(model);
    /// # let quota = tower::layer::util::Identity::new();
    /// let answer = ServiceBuilder::new()
    ///     .layer(CommandLayer::default().with_session(session.handle()))
    ///     .layer(quota)
    ///     .service(session);
    /// ```
    pub fn with_session(mut self, session: Arc<dyn SessionControl>) -> Self {
        self.session = Some(SessionLink::to(session));
        self
    }

    /// Whether [`with_session`](Self::with_session) has named its session.
    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }

    /// Adds to `/status` what the session does not know. `complete` gets the session's figures, the
    /// chat, and whether an owner is asking. A guest is shown only their settings and the queue.
    /// If this is called again, the functions run in that order.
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
    pub fn with_status(
        mut self,
        complete: impl Fn(Status, &Address, bool) -> Status + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.shared)
            .status_hooks
            .push(Arc::new(complete));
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
            shared: self.shared.clone(),
            session: self.session.clone().unwrap_or_default(),
        }
    }
}

debug_fields!(CommandLayer, shared.commands);
