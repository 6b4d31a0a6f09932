//! A whole bot from a model and a channel.
//!
//! [`DefaultStack`] has every layer in its place. Each `with_` method replaces one of them by any
//! layer of the same shape: one with other settings, a `ServiceBuilder` of several, or tower's
//! `Identity` to leave it out.
//!
//! It answers anybody until [`with_access`](DefaultStack::with_access) says otherwise, and stores
//! no message until it is given an [inbox](DefaultStack::with_inbox).
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceExt, layer::util::Identity, service_fn};
//! use tower_reply::{markup::Format, *};
//!
//! let model = service_fn(|_: Prompt| async { Ok::<_, BoxError>(Reply::text("Hello!")) });
//! let sink = service_fn(|_: Outbound| async { Ok::<_, BoxError>(Receipt::default()) });
//! let bot = DefaultStack::new(model, sink, Format::plain())
//!     .with_access(AccessLayer::new().with_owners(["ann"]))
//!     .with_debounce(Identity::new())
//!     .build();
//!
//! let message = Inbound::new(Address::new("sms", "1"), "ann", "hi");
//! assert_eq!(bot.oneshot(message).await?, Outcome::Answered);
//! # Ok(()) }
//! ```

mod ext;

use std::{convert::identity, sync::Arc};

use tower::{Layer, Service, ServiceExt};

pub use self::ext::ServiceBuilderExt;
use crate::{
    AccessLayer, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer,
    DirectiveLayer, HumanDelayLayer, MentionLayer, PerRequestRetryLayer, QueueLayer,
    RateLimitLayer, SessionLayer,
    command::Commands,
    empty_reply::EmptyReplyLayer,
    markup::Format,
    message::{
        BoxAnswer, BoxBot, BoxDeliverySink, BoxError, BoxLlm, BoxSink, ChannelSink, Delivery,
        Inbound, LlmService, Outbound, Outcome, Prompt, Receipt, Receipts, Reply,
    },
    util::debug_fields,
};

/// One layer, with its type erased.
type Place<Inner, Outer = Inner> = Box<dyn FnOnce(Inner) -> Outer + Send>;

fn place<L, Inner: 'static, Outer: 'static>(
    layer: L,
    erase: impl FnOnce(L::Service) -> Outer + Send + 'static,
) -> Place<Inner, Outer>
where
    L: Layer<Inner> + Send + 'static,
{
    Box::new(move |inner| erase(layer.layer(inner)))
}

/// Builds a bot with every layer in its place. See the [module](self).
#[must_use]
pub struct DefaultStack {
    access: Place<BoxBot>,
    registry: Commands,
    inbox: Place<BoxBot>,
    dedupe: Place<BoxBot>,
    debounce: Place<BoxBot>,
    directives: Place<BoxBot>,
    mention: Place<BoxBot>,
    queue: Place<BoxBot>,
    deliver: Place<(BoxDeliverySink, BoxAnswer), BoxBot>,
    command: Place<BoxAnswer>,
    session: Place<BoxLlm, BoxAnswer>,
    failover: Place<BoxLlm>,
    llm_retry: Place<BoxLlm>,
    llm: BoxLlm,
    chunk: Place<BoxSink, BoxDeliverySink>,
    human_delay: Place<BoxSink>,
    send_retry: Place<BoxSink>,
    rate_limit: Place<BoxSink>,
    sink: BoxSink,
}

macro_rules! replaceable {
    ($($(#[$doc:meta])* $method:ident($field:ident): $inner:ty => $outer:ident($request:ty) -> $response:ty;)*) => {$(
        $(#[$doc])*
        pub fn $method<L>(mut self, layer: L) -> Self
        where
            L: Layer<$inner> + Send + 'static,
            L::Service: Service<$request, Response = $response, Error: Into<BoxError>, Future: Send + 'static>
                + Clone
                + Send
                + Sync
                + 'static,
        {
            self.$field = place(layer, $outer::new);
            self
        }
    )*};
}

impl DefaultStack {
    /// Answers with `llm`, and sends to `sink` in `format`.
    pub fn new(llm: impl LlmService, sink: impl ChannelSink, format: Format) -> Self {
        Self {
            access: place(AccessLayer::new().with_allowed(["*"]), BoxBot::new),
            registry: Commands::default(),
            inbox: Box::new(identity),
            dedupe: place(DedupeLayer::default(), BoxBot::new),
            debounce: place(DebounceLayer::default(), BoxBot::new),
            directives: place(DirectiveLayer::default(), BoxBot::new),
            mention: place(MentionLayer::default(), BoxBot::new),
            queue: place(QueueLayer::default(), BoxBot::new),
            deliver: Box::new(|(sink, inner)| BoxBot::new(DeliverLayer::new(sink).layer(inner))),
            command: place(CommandLayer::default(), BoxAnswer::new),
            session: place(SessionLayer::default(), BoxAnswer::new),
            failover: Box::new(identity),
            llm_retry: place(PerRequestRetryLayer::llm(), BoxLlm::new),
            llm: BoxLlm::new(EmptyReplyLayer::new().layer(llm)),
            chunk: place(ChunkLayer::new(format), BoxDeliverySink::new),
            human_delay: place(HumanDelayLayer::natural(), BoxSink::new),
            send_retry: place(PerRequestRetryLayer::default(), BoxSink::new),
            rate_limit: place(RateLimitLayer::per_chat(), BoxSink::new),
            sink: BoxSink::new(sink),
        }
    }

    replaceable! {
        /// Replaces an [`AccessLayer`] that admits anybody but a bot, and makes nobody an owner.
        with_access(access): BoxBot => BoxBot(Inbound) -> Outcome;
        /// Sets the layer below Access, usually an [`InboxLayer`](crate::InboxLayer). Without one a
        /// crash loses the turns that were running.
        with_inbox(inbox): BoxBot => BoxBot(Inbound) -> Outcome;
        /// Replaces the [`DedupeLayer`].
        with_dedupe(dedupe): BoxBot => BoxBot(Inbound) -> Outcome;
        /// Replaces the [`DebounceLayer`].
        with_debounce(debounce): BoxBot => BoxBot(Inbound) -> Outcome;
        /// Replaces the [`DirectiveLayer`].
        with_directives(directives): BoxBot => BoxBot(Inbound) -> Outcome;
        /// Replaces the [`MentionLayer`].
        with_mention(mention): BoxBot => BoxBot(Inbound) -> Outcome;
        /// Replaces the [`QueueLayer`].
        with_queue(queue): BoxBot => BoxBot(Inbound) -> Outcome;
        /// Replaces the [`CommandLayer`]. To add a command, use
        /// [`with_commands`](Self::with_commands).
        with_command_layer(command): BoxAnswer => BoxAnswer(Inbound) -> Reply;
        /// Replaces the [`SessionLayer`]. To let the model see images, give a `ServiceBuilder` with a
        /// [`DownloadLayer`](crate::channel::DownloadLayer) above it.
        with_session(session): BoxLlm => BoxAnswer(Inbound) -> Reply;
        /// Sets the model's outermost layer, usually a [`FailoverLayer`](crate::FailoverLayer).
        /// Without one the model uses its own credential.
        with_failover(failover): BoxLlm => BoxLlm(Prompt) -> Reply;
        /// Replaces [`PerRequestRetryLayer::llm`].
        with_llm_retry(llm_retry): BoxLlm => BoxLlm(Prompt) -> Reply;
        /// Replaces the [`ChunkLayer`], and with it the format.
        with_chunk(chunk): BoxSink => BoxDeliverySink(Delivery) -> Receipts;
        /// Replaces [`HumanDelayLayer::natural`].
        with_human_delay(human_delay): BoxSink => BoxSink(Outbound) -> Receipt;
        /// Replaces the sink's default [`PerRequestRetryLayer`].
        with_send_retry(send_retry): BoxSink => BoxSink(Outbound) -> Receipt;
        /// Replaces [`RateLimitLayer::per_chat`], which only obeys the waits that a platform names.
        with_rate_limit(rate_limit): BoxSink => BoxSink(Outbound) -> Receipt;
    }

    /// Replaces the [`DeliverLayer`] by the layer that `make` builds on the sink's stack.
    pub fn with_deliver<L>(
        mut self,
        make: impl FnOnce(BoxDeliverySink) -> L + Send + 'static,
    ) -> Self
    where
        L: Layer<BoxAnswer>,
        L::Service: Service<Inbound, Response = Outcome, Error: Into<BoxError>, Future: Send + 'static>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        self.deliver = Box::new(|(sink, inner)| BoxBot::new(make(sink).layer(inner)));
        self
    }

    /// Answers these commands, and keeps Debounce and Queue from taking them for talk.
    pub fn with_commands(mut self, commands: Commands) -> Self {
        self.registry = commands.clone();
        self.with_command_layer(CommandLayer::new(commands))
    }

    /// Puts the layers together. An inbox starts its worker here, and so needs a tokio runtime.
    #[must_use]
    pub fn build(self) -> BoxBot {
        fn wrap<S, const N: usize>(outermost_first: [Place<S>; N], inner: S) -> S {
            let layers = outermost_first.into_iter();
            layers.rfold(inner, |inner, layer| layer(inner))
        }
        let llm = wrap([self.failover, self.llm_retry], self.llm);
        let answer = (self.command)((self.session)(llm));
        let sink = wrap(
            [self.human_delay, self.send_retry, self.rate_limit],
            self.sink,
        );
        let deliver = (self.deliver)(((self.chunk)(sink), answer));
        let admit = [
            self.inbox,
            self.dedupe,
            self.debounce,
            self.directives,
            self.mention,
            self.queue,
        ];

        let registry = Arc::new(self.registry);
        let bot = wrap(admit, deliver).map_request(move |message| registry.classify(message));
        (self.access)(BoxBot::new(bot))
    }
}

debug_fields!(DefaultStack);
