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
    /// Adds an [`AccessLayer`] that admits these owners and nobody else.
    fn access(
        self,
        owners: impl IntoIterator<Item = impl Into<String>>,
    ) -> ServiceBuilder<Stack<AccessLayer, L>> {
        self.into_builder()
            .layer(AccessLayer::new().with_owners(owners))
    }

    /// Adds an [`InboxLayer`]. To [drain](crate::inbox::InboxHandle::drain) it, build the layer
    /// yourself.
    fn inbox(
        self,
        store: impl InboxStore,
        name: impl Into<Arc<str>>,
    ) -> ServiceBuilder<Stack<InboxLayer, L>> {
        self.into_builder().layer(InboxLayer::new(store, name))
    }

    /// Adds a [`DedupeLayer`].
    fn dedupe(self) -> ServiceBuilder<Stack<DedupeLayer, L>> {
        self.into_builder().layer(DedupeLayer::default())
    }

    /// Adds a [`DebounceLayer`].
    fn debounce(self) -> ServiceBuilder<Stack<DebounceLayer, L>> {
        self.into_builder().layer(DebounceLayer::default())
    }

    /// Adds a [`DirectiveLayer`].
    fn directives(self) -> ServiceBuilder<Stack<DirectiveLayer, L>> {
        self.into_builder().layer(DirectiveLayer::default())
    }

    /// Adds a [`MentionLayer`].
    fn mention(self) -> ServiceBuilder<Stack<MentionLayer, L>> {
        self.into_builder().layer(MentionLayer::default())
    }

    /// Adds a [`QueueLayer`].
    fn queue(self) -> ServiceBuilder<Stack<QueueLayer, L>> {
        self.into_builder().layer(QueueLayer::default())
    }

    /// Adds a [`DeliverLayer`]. `sink` is a stack that starts with [`chunk`](Self::chunk).
    fn deliver<K: DeliverySink>(self, sink: K) -> ServiceBuilder<Stack<DeliverLayer<K>, L>> {
        self.into_builder().layer(DeliverLayer::new(sink))
    }

    /// Adds a [`CommandLayer`] with the built-in commands.
    fn commands(self) -> ServiceBuilder<Stack<CommandLayer, L>> {
        self.into_builder().layer(CommandLayer::default())
    }

    /// Adds a [`SessionLayer`].
    fn session(self) -> ServiceBuilder<Stack<SessionLayer, L>> {
        self.into_builder().layer(SessionLayer::default())
    }

    /// Adds a [`FailoverLayer`].
    fn failover(
        self,
        profiles: impl IntoIterator<Item = Profile>,
    ) -> ServiceBuilder<Stack<FailoverLayer, L>> {
        self.into_builder().layer(FailoverLayer::new(profiles))
    }

    /// Adds [`PerRequestRetryLayer::llm`].
    fn llm_retry(self) -> ServiceBuilder<Stack<PerRequestRetryLayer, L>> {
        self.into_builder().layer(PerRequestRetryLayer::llm())
    }

    /// Adds a [`ChunkLayer`].
    fn chunk(self, format: Format) -> ServiceBuilder<Stack<ChunkLayer, L>> {
        self.into_builder().layer(ChunkLayer::new(format))
    }

    /// Adds [`HumanDelayLayer::natural`].
    fn human_delay(self) -> ServiceBuilder<Stack<HumanDelayLayer, L>> {
        self.into_builder().layer(HumanDelayLayer::natural())
    }

    /// Adds a [`PerRequestRetryLayer`]. tower's own `retry` keeps its name.
    fn per_request_retry(self) -> ServiceBuilder<Stack<PerRequestRetryLayer, L>> {
        self.into_builder().layer(PerRequestRetryLayer::default())
    }

    /// Adds [`RateLimitLayer::per_chat`]. tower's own `rate_limit` keeps its name.
    fn per_chat_rate_limit(self) -> ServiceBuilder<Stack<RateLimitLayer, L>> {
        self.into_builder().layer(RateLimitLayer::per_chat())
    }
}

impl<L> ServiceBuilderExt<L> for ServiceBuilder<L> {}
