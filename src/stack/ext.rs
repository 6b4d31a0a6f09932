use std::sync::Arc;

use tower::{ServiceBuilder, layer::util::Stack};

use crate::{
    AccessLayer, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer,
    DirectiveLayer, FailoverLayer, HumanDelayLayer, InboxLayer, MentionLayer, PerRequestRetryLayer,
    QueueLayer, RateLimitLayer, SessionLayer, failover::Profile, inbox::InboxStore, markup::Format,
    message::DeliverySink,
};

mod sealed {
    #[expect(unnameable_types, reason = "that is what seals it")]
    pub trait Sealed<L> {
        fn into_builder(self) -> tower::ServiceBuilder<L>;
    }
}

impl<L> sealed::Sealed<L> for ServiceBuilder<L> {
    fn into_builder(self) -> Self {
        self
    }
}

macro_rules! adders {
    ($($(#[$attribute:meta])* $method:ident($($name:ident: $type:ty),*) -> $layer:ty = $make:expr;)*) => {$(
        $(#[$attribute])*
        fn $method(self, $($name: $type),*) -> ServiceBuilder<Stack<$layer, L>> {
            self.into_builder().layer($make)
        }
    )*};
}

/// Adds this crate's layers to a [`ServiceBuilder`], each with its default settings. For other
/// settings, and for the [HTTP layers](crate::web), use `.layer(…)`.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower_reply::BoxError> {
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_reply::{markup::Format, *};
///
/// let sink = ServiceBuilder::new()
///     .chunk(Format::plain())
///     .per_request_retry()
///     .service_fn(|_: Outbound| async { Ok::<_, BoxError>(Receipt::default()) });
/// let bot = ServiceBuilder::new()
///     .dedupe()
///     .debounce()
///     .deliver(sink)
///     .session()
///     .service_fn(|_: Prompt| async { Ok::<_, BoxError>(Reply::text("Hello!")) });
///
/// let message = Inbound::new(Address::new("sms", "1"), "ann", "hi");
/// assert_eq!(bot.oneshot(message).await?, Outcome::Answered);
/// # Ok(()) }
/// ```
pub trait ServiceBuilderExt<L>: sealed::Sealed<L> + Sized {
    adders! {
        /// Adds an [`AccessLayer`] that admits these owners and nobody else.
        access(owners: impl IntoIterator<Item = impl Into<String>>) -> AccessLayer =
            AccessLayer::new().with_owners(owners);
        /// Adds an [`InboxLayer`]. To [drain](crate::inbox::InboxHandle::drain) it, build the layer
        /// yourself.
        inbox(store: impl InboxStore, name: impl Into<Arc<str>>) -> InboxLayer =
            InboxLayer::new(store, name);
        /// Adds a [`DedupeLayer`].
        dedupe() -> DedupeLayer = DedupeLayer::default();
        /// Adds a [`DebounceLayer`].
        debounce() -> DebounceLayer = DebounceLayer::default();
        /// Adds a [`DirectiveLayer`].
        directives() -> DirectiveLayer = DirectiveLayer::default();
        /// Adds a [`MentionLayer`].
        mention() -> MentionLayer = MentionLayer::default();
        /// Adds a [`QueueLayer`].
        queue() -> QueueLayer = QueueLayer::default();
        /// Adds a [`CommandLayer`] with the built-in commands.
        commands() -> CommandLayer = CommandLayer::default();
        /// Adds a [`SessionLayer`].
        session() -> SessionLayer = SessionLayer::default();
        /// Adds a [`FailoverLayer`].
        failover(profiles: impl IntoIterator<Item = Profile>) -> FailoverLayer =
            FailoverLayer::new(profiles);
        /// Adds [`PerRequestRetryLayer::llm`].
        llm_retry() -> PerRequestRetryLayer = PerRequestRetryLayer::llm();
        /// Adds a [`ChunkLayer`].
        chunk(format: Format) -> ChunkLayer = ChunkLayer::new(format);
        /// Adds [`HumanDelayLayer::natural`].
        human_delay() -> HumanDelayLayer = HumanDelayLayer::natural();
        /// Adds a [`PerRequestRetryLayer`]. tower's own `retry` keeps its name.
        per_request_retry() -> PerRequestRetryLayer = PerRequestRetryLayer::default();
        /// Adds [`RateLimitLayer::per_chat`]. tower's own `rate_limit` keeps its name.
        per_chat_rate_limit() -> RateLimitLayer = RateLimitLayer::per_chat();
    }

    /// Adds a [`DeliverLayer`]. `sink` is a stack that starts with [`chunk`](Self::chunk).
    fn deliver<K: DeliverySink>(self, sink: K) -> ServiceBuilder<Stack<DeliverLayer<K>, L>> {
        self.into_builder().layer(DeliverLayer::new(sink))
    }
}

impl<L> ServiceBuilderExt<L> for ServiceBuilder<L> {}
