//! The one place that puts the layers in order.

use std::any::Any;

use tower::{Layer, layer::util::Identity, util::MapRequestLayer};

use super::{OrIdentity, StackLayer, Stage, slot::Slot, stage::Added, status};
use crate::{
    AccessLayer, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer,
    DirectiveLayer, FailoverLayer, HumanDelayLayer, MentionLayer, PerRequestRetryLayer, QueueLayer,
    RateLimitLayer, SessionLayer,
    command::{Commands, Status},
    empty_reply::EmptyReplyLayer,
    markup::Format,
    message::{
        Address, BoxAnswer, BoxBot, BoxDeliverySink, BoxLlm, BoxSink, ChannelSink, LlmService,
    },
    util::debug_fields,
};

/// Makes a layer from a part that exists only once the stack is built.
type Make<Part, Inner, Outer = Inner> = Box<dyn FnOnce(Part) -> Slot<Inner, Outer> + Send>;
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
    mention: Slot<BoxBot>,
    queue: Option<QueueLayer>,
    overflow_notice: Option<String>,
    deliver: Make<BoxDeliverySink, BoxAnswer, BoxBot>,
    commands: Commands,
    status: Vec<CompleteStatus>,
    command_layer: Make<CommandLayer, BoxAnswer>,
    download: Slot<BoxAnswer>,
    session: Slot<BoxLlm, BoxAnswer>,
    /// The same layer, if it is a `SessionLayer` with no other around it.
    bare_session: Option<SessionLayer>,
    failover: Option<FailoverLayer>,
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
            mention: Box::new(MentionLayer::default()),
            queue: Some(QueueLayer::default()),
            overflow_notice: None,
            deliver: Box::new(|sink| Box::new(DeliverLayer::new(sink))),
            commands: Commands::default(),
            status: Vec::new(),
            command_layer: Box::new(|layer| Box::new(layer)),
            download: Box::new(Identity::new()),
            session: Box::new(SessionLayer::default()),
            bare_session: Some(SessionLayer::default()),
            failover: None,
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
        /// the turns that were running.
        with_inbox(inbox): BoxBot;
        /// Replaces the [`DedupeLayer`].
        with_dedupe(dedupe): BoxBot;
        /// Replaces the [`DebounceLayer`].
        with_debounce(debounce): BoxBot;
        /// Replaces the [`DirectiveLayer`].
        with_directives(directives): BoxBot;
        /// Replaces the [`MentionLayer`].
        with_mention(mention): BoxBot;
        /// Sets the [`DownloadLayer`](crate::channel::DownloadLayer). Without one the model sees no
        /// image.
        with_download(download): BoxAnswer;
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

    /// Replaces the [`SessionLayer`].
    pub fn with_session(mut self, layer: impl StackLayer<BoxLlm, BoxAnswer>) -> Self {
        // Any other layer may choose the session, so Command has to find it.
        self.bare_session = (&layer as &dyn Any).downcast_ref().cloned();
        self.session = Box::new(layer);
        self
    }

    /// Replaces the [`QueueLayer`], whose figures show in `/status`. For a queue of your own, leave
    /// this one out and add yours at [`Stage::TURN`].
    pub fn with_queue(mut self, queue: impl OrIdentity<QueueLayer>) -> Self {
        self.queue = queue.into_layer();
        self
    }

    /// Has the queue [send this line](QueueLayer::with_overflow_notice) to a chat that has too many
    /// messages waiting.
    pub fn with_overflow_notice(mut self, notice: impl Into<String>) -> Self {
        self.overflow_notice = Some(notice.into());
        self
    }

    /// Sets the [`FailoverLayer`], whose cooldowns an owner sees in `/status`. Without one the model
    /// uses its own credential. A failover of your own goes at [`Stage::MODEL`].
    pub fn with_failover(mut self, failover: impl OrIdentity<FailoverLayer>) -> Self {
        self.failover = failover.into_layer();
        self
    }

    /// Replaces the [`DeliverLayer`] by the layer that `make` builds on the sink's stack.
    pub fn with_deliver<L: StackLayer<BoxAnswer, BoxBot>>(
        mut self,
        make: impl FnOnce(BoxDeliverySink) -> L + Send + 'static,
    ) -> Self {
        self.deliver = Box::new(|sink| Box::new(make(sink)));
        self
    }

    /// Answers these commands, and keeps Debounce and Queue from taking them for talk.
    pub fn with_commands(mut self, commands: Commands) -> Self {
        self.commands = commands;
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

    /// Replaces the [`CommandLayer`] by the layer that `make` builds from it. The one that `make`
    /// is given has the stack's [commands](Self::with_commands) and [status](Self::with_status).
    pub fn with_command_layer<L: StackLayer<BoxAnswer>>(
        mut self,
        make: impl FnOnce(CommandLayer) -> L + Send + 'static,
    ) -> Self {
        self.command_layer = Box::new(|layer| Box::new(make(layer)));
        self
    }

    /// Puts the layers together. An inbox starts its worker here, and so needs a tokio runtime.
    #[must_use]
    pub fn build(self) -> BoxBot {
        let added = self.added;
        let figures = status::figures(
            self.queue.as_ref().map(QueueLayer::handle),
            self.failover.as_ref().map(FailoverLayer::handle),
        );
        let mut command =
            CommandLayer::new(self.commands.clone()).with_status(move |status, chat, is_owner| {
                let status = figures(status, chat, is_owner);
                self.status
                    .iter()
                    .fold(status, |status, add| add(status, chat, is_owner))
            });
        let commands = std::sync::Arc::new(self.commands);
        let classify = MapRequestLayer::new(move |message| commands.classify(message));

        // Each stack is built from its innermost service outwards.
        let sink = wrap(added.send_attempt, self.sink);
        let sink = wrap([self.human_delay, self.send_retry, self.rate_limit], sink);
        let sink = self.chunk.layer_boxed(wrap(added.send, sink));
        let sink = wrap(added.shape, sink);

        let llm = wrap(added.model_attempt, self.empty_reply.layer_boxed(self.llm));
        let mut llm = self.llm_retry.layer_boxed(llm);
        if let Some(failover) = self.failover {
            llm = failover.layer_boxed(llm);
        }
        let llm = wrap(added.model, llm);
        let answer = if let Some(layer) = self.bare_session {
            let session = layer.layer(llm);
            command = command.with_session(session.handle());
            BoxAnswer::new(session)
        } else {
            self.session.layer_boxed(llm)
        };
        let answer = self.download.layer_boxed(wrap(added.downloaded, answer));
        let answer = (self.command_layer)(command).layer_boxed(wrap(added.answer, answer));
        let answer = wrap(added.reply, answer);

        let mut bot = wrap(added.turn, (self.deliver)(sink.clone()).layer_boxed(answer));
        if let Some(mut queue) = self.queue {
            if let Some(notice) = self.overflow_notice {
                queue = queue.with_overflow_notice(sink, notice);
            }
            bot = queue.layer_boxed(bot);
        }
        let bot = wrap([self.debounce, self.directives, self.mention], bot);
        let bot = self.dedupe.layer_boxed(wrap(added.deduped, bot));
        let bot = self.inbox.layer_boxed(wrap(added.stored, bot));
        let bot: BoxBot = classify.layer_boxed(wrap(added.admit, bot));
        wrap(added.receive, self.access.layer_boxed(bot))
    }
}

fn wrap<S: 'static>(outermost_first: impl Into<Vec<Slot<S>>>, inner: S) -> S {
    let layers = outermost_first.into().into_iter();
    layers.rfold(inner, |inner, layer| layer.layer_boxed(inner))
}

debug_fields!(DefaultStack);
