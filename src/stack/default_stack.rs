//! The one place that puts the layers in order.

use std::any::Any;

use tower::{Layer, ServiceExt, layer::util::Identity};

use super::{StackLayer, Stage, slot::Slot, stage::Added, status};
use crate::{
    AccessLayer, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer,
    DirectiveLayer, HumanDelayLayer, MentionLayer, PerRequestRetryLayer, QueueLayer,
    RateLimitLayer, SessionLayer,
    command::{Commands, Status},
    empty_reply::EmptyReplyLayer,
    markup::Format,
    message::{
        Address, BoxAnswer, BoxBot, BoxDeliverySink, BoxLlm, BoxSink, ChannelSink, Inbound, Lines,
        LlmService, common_lines::WELCOME,
    },
    util::debug_fields,
};

type MakeDeliver = Box<dyn FnOnce(BoxDeliverySink) -> Slot<BoxAnswer, BoxBot> + Send>;
type CompleteStatus = Box<dyn Fn(Status, &Address, bool) -> Status + Send + Sync>;

/// Builds a bot with every layer in its place. See the [module](super) for how to change it, and
/// [`Stage`] for the order.
#[must_use]
pub struct DefaultStack {
    added: Added,
    access: Slot<BoxBot>,
    inbox: Slot<BoxBot>,
    dedupe: Slot<BoxBot>,
    debounce: Slot<BoxBot>,
    directives: Slot<BoxBot>,
    group_context: Slot<BoxBot>,
    mention: Slot<BoxBot>,
    queue: Slot<BoxBot>,
    #[cfg(feature = "handoff")]
    handoff: Option<crate::HandoffLayer>,
    overflow_notice: Option<String>,
    lines: Lines,
    deliver: MakeDeliver,
    commands: Vec<Commands>,
    status: Vec<CompleteStatus>,
    command: Slot<BoxAnswer>,
    download: Slot<BoxAnswer>,
    media: Slot<BoxAnswer>,
    session: Slot<BoxLlm, BoxAnswer>,
    #[cfg(feature = "tools")]
    tools: super::tools::Tools,
    failover: Slot<BoxLlm>,
    llm_retry: Slot<BoxLlm>,
    empty_reply: Slot<BoxLlm>,
    llm: BoxLlm,
    chunk: Slot<BoxSink, BoxDeliverySink>,
    human_delay: Slot<BoxSink>,
    send_retry: Slot<BoxSink>,
    rate_limit: Slot<BoxSink>,
    sink: BoxSink,
}

macro_rules! replaceable {
    ($($(#[$doc:meta])* $method:ident($field:ident): $($service:ty),+;)*) => {$(
        $(#[$doc])*
        pub fn $method(mut self, layer: impl StackLayer<$($service),+>) -> Self {
            self.$field = Box::new(layer);
            self
        }
    )*};
}

impl DefaultStack {
    /// Answers with `llm`, and sends to `sink` in `format`.
    pub fn new(llm: impl LlmService, sink: impl ChannelSink, format: Format) -> Self {
        Self {
            added: Added::default(),
            access: Box::new(AccessLayer::new().with_allowed(["*"])),
            inbox: Box::new(Identity::new()),
            dedupe: Box::new(DedupeLayer::default()),
            debounce: Box::new(DebounceLayer::default()),
            directives: Box::new(DirectiveLayer::default()),
            group_context: Box::new(Identity::new()),
            mention: Box::new(MentionLayer::default()),
            queue: Box::new(QueueLayer::default()),
            #[cfg(feature = "handoff")]
            handoff: None,
            overflow_notice: None,
            lines: Lines::new(),
            deliver: Box::new(|sink| Box::new(DeliverLayer::new(sink))),
            commands: Vec::new(),
            status: Vec::new(),
            command: Box::new(CommandLayer::default()),
            download: Box::new(Identity::new()),
            media: Box::new(Identity::new()),
            session: Box::new(SessionLayer::default()),
            #[cfg(feature = "tools")]
            tools: super::tools::Tools::default(),
            failover: Box::new(Identity::new()),
            llm_retry: Box::new(PerRequestRetryLayer::llm()),
            empty_reply: Box::new(EmptyReplyLayer::new()),
            llm: BoxLlm::new(llm),
            chunk: Box::new(ChunkLayer::new(format)),
            human_delay: Box::new(HumanDelayLayer::natural()),
            send_retry: Box::new(PerRequestRetryLayer::default()),
            rate_limit: Box::new(RateLimitLayer::per_chat()),
            sink: BoxSink::new(sink),
        }
    }

    /// Adds a layer at a stage. Of several at one stage the first is outermost, as in a
    /// `ServiceBuilder`.
    pub fn with_layer<S>(mut self, stage: Stage<S>, layer: impl StackLayer<S>) -> Self {
        (stage.layers)(&mut self.added).push(Box::new(layer));
        self
    }

    replaceable! {
        /// Replaces an [`AccessLayer`] that admits anybody but a bot, and makes nobody an owner.
        with_access(access): BoxBot;
        /// Sets the inbox, usually an [`InboxLayer`](crate::InboxLayer). Without one a crash loses
        /// the turns that were running. With one, an [`AccessLayer`] checks each message again when
        /// it is taken from the store, just above Dedupe.
        with_inbox(inbox): BoxBot;
        /// Replaces the [`DedupeLayer`].
        with_dedupe(dedupe): BoxBot;
        /// Replaces the [`DebounceLayer`].
        with_debounce(debounce): BoxBot;
        /// Replaces the [`DirectiveLayer`].
        with_directives(directives): BoxBot;
        /// Sets a `GroupContextLayer`. Without one, what a group says without a mention is not kept.
        with_group_context(group_context): BoxBot;
        /// Replaces the [`MentionLayer`].
        with_mention(mention): BoxBot;
        /// Replaces the [`QueueLayer`].
        with_queue(queue): BoxBot;
        /// Replaces the [`CommandLayer`]. What [`with_commands`](Self::with_commands) and
        /// [`with_status`](Self::with_status) give is kept: it is added to a `CommandLayer`, and
        /// under any other layer it gets a `CommandLayer` of its own.
        with_command_layer(command): BoxAnswer;
        /// Sets the [`DownloadLayer`](crate::channel::DownloadLayer). Without one the model sees no
        /// image.
        with_download(download): BoxAnswer;
        /// Sets a `MediaLayer`. Without one the model reads no recording or document, and gets no
        /// large photo.
        with_media(media): BoxAnswer;
        /// Replaces the [`SessionLayer`].
        with_session(session): BoxLlm, BoxAnswer;
        /// Sets the failover, usually a [`FailoverLayer`](crate::FailoverLayer). Without one the
        /// model uses its own credential.
        with_failover(failover): BoxLlm;
        /// Replaces [`PerRequestRetryLayer::llm`].
        with_llm_retry(llm_retry): BoxLlm;
        /// Replaces the [`EmptyReplyLayer`], which this crate's providers do not need.
        with_empty_reply(empty_reply): BoxLlm;
        /// Replaces the [`ChunkLayer`], and with it the format.
        with_chunk(chunk): BoxSink, BoxDeliverySink;
        /// Replaces [`HumanDelayLayer::natural`].
        with_human_delay(human_delay): BoxSink;
        /// Replaces the sink's default [`PerRequestRetryLayer`].
        with_send_retry(send_retry): BoxSink;
        /// Replaces [`RateLimitLayer::per_chat`], which only obeys a platform's `Retry-After`.
        with_rate_limit(rate_limit): BoxSink;
    }

    /// Runs the tools of `layer`. If one of them may need approval, this also adds the layer's
    /// [`ApprovalLayer`](crate::tools::ApprovalLayer), and [its commands](super::approval_commands).
    #[cfg(feature = "tools")]
    pub fn with_tools(mut self, layer: crate::ToolLayer) -> Self {
        self.tools.layer = Some(layer);
        self
    }

    /// Adds the tools that `make` builds on the sink's stack, such as
    /// [`ChatTools`](crate::tools::ChatTools). They join those of [`with_tools`](Self::with_tools).
    #[cfg(feature = "tools")]
    pub fn with_tool_source<T: crate::tools::ToolSource>(
        mut self,
        make: impl FnOnce(BoxDeliverySink) -> T + Send + 'static,
    ) -> Self {
        self.tools.layer.get_or_insert_default();
        let add = |layer: crate::ToolLayer, sink| layer.with_source(make(sink));
        self.tools.sources.push(Box::new(add));
        self
    }

    /// Lets a person take over a chat. This adds `layer`, [those that go with it](crate::handoff)
    /// and [its command](super::handoff_commands). For the model to hand over too, add the tool
    /// `HandOffTool`.
    #[cfg(feature = "handoff")]
    pub fn with_handoff(mut self, layer: crate::HandoffLayer) -> Self {
        self.handoff = Some(layer);
        self
    }

    /// Has the queue [send this line](QueueLayer::with_overflow_notice) to a chat that has too many
    /// messages waiting. It needs a [`QueueLayer`]; with any other queue `build` logs a warning.
    pub fn with_overflow_notice(mut self, notice: impl Into<String>) -> Self {
        self.overflow_notice = Some(notice.into());
        self
    }

    /// Rewords what the bot says in its own words, in every layer. Each call adds to the earlier
    /// ones. What a layer of yours [overrides](crate::Turn::override_lines) on the turn wins.
    pub fn with_lines(mut self, lines: Lines) -> Self {
        self.lines = self.lines.merge(&lines);
        self
    }

    /// Answers `/start` and a new follower with this Markdown, which replaces the line [`WELCOME`].
    pub fn with_welcome(self, markdown: impl Into<String>) -> Self {
        self.with_lines(Lines::new().with(WELCOME.key(), markdown))
    }

    /// Replaces the [`DeliverLayer`] by the layer that `make` builds on the sink's stack.
    pub fn with_deliver<L: StackLayer<BoxAnswer, BoxBot>>(
        mut self,
        make: impl FnOnce(BoxDeliverySink) -> L + Send + 'static,
    ) -> Self {
        self.deliver = Box::new(|sink| Box::new(make(sink)));
        self
    }

    /// Answers these commands, and keeps Debounce and Queue from taking them for talk. A second
    /// call [merges](Commands::merge) its commands with the first's.
    pub fn with_commands(mut self, commands: Commands) -> Self {
        self.commands.push(commands);
        self
    }

    /// Adds to `/status`, as [`CommandLayer::with_status`] does. Each call adds to the earlier ones.
    pub fn with_status(
        mut self,
        complete: impl Fn(Status, &Address, bool) -> Status + Send + Sync + 'static,
    ) -> Self {
        self.status.push(Box::new(complete));
        self
    }

    /// Puts the layers together. An inbox starts its worker here, and so needs a tokio runtime.
    #[must_use]
    pub fn build(self) -> BoxBot {
        let added = self.added;
        // Each stack is built from its innermost service outwards.
        let sink = wrap(added.send_attempt, self.sink);
        let sink = wrap([self.human_delay, self.send_retry, self.rate_limit], sink);
        let sink = wrap(added.shape, self.chunk.layer_boxed(wrap(added.send, sink)));

        let (queue, failover) = (bare::<QueueLayer>(&*self.queue), bare(&*self.failover));
        let llm = wrap(added.model_attempt, self.empty_reply.layer_boxed(self.llm));
        let llm = wrap(added.model, wrap([self.failover, self.llm_retry], llm));
        let commands = self.commands;
        #[cfg(feature = "tools")]
        let (approval, llm, commands) = {
            let mut commands = commands;
            let (approval, tools) = self.tools.build(&sink, &mut commands);
            (approval, tools.layer_boxed(llm), commands)
        };

        #[cfg(feature = "handoff")]
        let (mut handoff, commands) = {
            let mut commands = commands;
            let with_command = |layer| super::handoff::with_command(layer, &mut commands);
            (self.handoff.map(with_command), commands)
        };

        let bare_command = bare::<CommandLayer>(&*self.command);
        let is_configured = !commands.is_empty() || !self.status.is_empty();
        let mut command = bare_command.clone().unwrap_or_default();
        command = command.with_status(status::figures(queue.as_ref(), failover.as_ref()));
        command = self
            .status
            .into_iter()
            .fold(command, CommandLayer::with_status);
        command = commands
            .into_iter()
            .fold(command, CommandLayer::with_commands);
        // Any other layer may choose the session, so Command then has to find it.
        let answer = if let Some(layer) = bare::<SessionLayer>(&*self.session) {
            let session = layer.layer(llm);
            if !command.has_session() {
                command = command.with_session(session.handle());
            }
            #[cfg(feature = "handoff")]
            if let Some(layer) = handoff.take_if(|layer| !layer.has_session()) {
                handoff = Some(layer.with_session(session.handle()));
            }
            BoxAnswer::new(session)
        } else {
            self.session.layer_boxed(llm)
        };
        let answer = wrap([self.download, self.media], wrap(added.downloaded, answer));
        let mut answer = wrap(added.answer, answer);
        if bare_command.is_some() || is_configured {
            answer = command.layer_boxed(answer);
        }
        if bare_command.is_none() {
            answer = self.command.layer_boxed(answer);
        }
        #[cfg(feature = "tools")]
        let answer = approval.layer_boxed(answer);
        let answer = wrap(added.reply, answer);
        let bot = (self.deliver)(sink.clone()).layer_boxed(answer);

        let queue: Slot<BoxBot> = match (queue, self.overflow_notice) {
            (Some(queue), Some(notice)) => Box::new(queue.with_overflow_notice(sink, notice)),
            (None, Some(_)) => {
                tracing::warn!("the overflow notice is not sent, since the queue is no QueueLayer");
                self.queue
            }
            (_, None) => self.queue,
        };
        let bot = wrap(added.turn, bot);
        #[cfg(feature = "handoff")]
        let bot = (handoff.iter()).fold(bot, |bot, layer| layer.layer_boxed(bot));
        let bot = wrap([self.group_context, self.mention, queue], bot);
        let bot = wrap([self.debounce, self.directives], bot);
        #[cfg(feature = "handoff")]
        let bot = (handoff.iter()).fold(bot, |bot, layer| layer.staff().layer_boxed(bot));
        let mut bot = self.dedupe.layer_boxed(wrap(added.deduped, bot));
        // The lists may have changed since a message was stored.
        if let (Some(access), None) = (
            bare::<AccessLayer>(&*self.access),
            bare::<Identity>(&*self.inbox),
        ) {
            bot = access.layer_boxed(bot);
        }
        // A stored message comes back on a new turn.
        let bot = add_lines(&self.lines, wrap(added.stored, bot));
        let bot = self.inbox.layer_boxed(bot);
        let classify = move |message| command.commands().classify(message);
        let bot = wrap(added.admit, bot);
        #[cfg(feature = "handoff")]
        let bot = (handoff.iter()).fold(bot, |bot, layer| layer.intents().layer_boxed(bot));
        let bot = self
            .access
            .layer_boxed(BoxBot::new(bot.map_request(classify)));
        #[cfg(feature = "handoff")]
        let bot = (handoff.iter()).fold(bot, |bot, layer| layer.refusals().layer_boxed(bot));
        add_lines(&self.lines, wrap(added.receive, bot))
    }
}

fn add_lines(lines: &Lines, bot: BoxBot) -> BoxBot {
    if lines.is_empty() {
        return bot;
    }
    let lines = lines.clone();
    BoxBot::new(bot.map_request(move |message: Inbound| {
        message.turn().add_lines(&lines);
        message
    }))
}

fn wrap<S: 'static>(outermost_first: impl Into<Vec<Slot<S>>>, inner: S) -> S {
    let layers = outermost_first.into().into_iter();
    layers.rfold(inner, |inner, layer| layer.layer_boxed(inner))
}

/// The layer in a slot, if it is an `L` with no other layer around it.
fn bare<L: Any + Clone>(layer: &dyn Any) -> Option<L> {
    layer.downcast_ref().cloned()
}

debug_fields!(DefaultStack);
