use std::task::{Context, Poll};

use tower::{Service, ServiceExt, util::BoxCloneSyncService};

use super::{
    BoxError, Delivery, Error, Inbound, Outbound, Outcome, Prompt, Receipt, Receipts, Reply,
};
use crate::util::boxed_future;

/// A language model: any cloneable service from [`Prompt`] to [`Reply`].
///
/// ```
/// use tower_reply::{BoxError, LlmService, Prompt, Reply};
///
/// fn parrot() -> impl LlmService {
///     tower::service_fn(|prompt: Prompt| async move {
///         Ok::<_, BoxError>(Reply::text(prompt.last_user_text()))
///     })
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `LlmService`",
    note = "it must be a `Service<Prompt, Response = Reply>` that is `Clone + Send + Sync`, with a `Send` future"
)]
pub trait LlmService:
    Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> LlmService for S where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// A chat platform's sending side: any cloneable service from [`Outbound`] to [`Receipt`].
///
/// ```
/// use tower_reply::{BoxError, ChannelSink, Outbound, Receipt};
///
/// fn printer() -> impl ChannelSink {
///     tower::service_fn(|piece: Outbound| async move {
///         if let Some(text) = piece.text() {
///             println!("{text}");
///         }
///         Ok::<_, BoxError>(Receipt::default())
///     })
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `ChannelSink`",
    note = "it must be a `Service<Outbound, Response = Receipt>` that is `Clone + Send + Sync`, with a `Send` future"
)]
pub trait ChannelSink:
    Service<Outbound, Response = Receipt, Error: Into<BoxError>, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> ChannelSink for S where
    S: Service<Outbound, Response = Receipt, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// What [`DeliverLayer`](crate::DeliverLayer) sends whole replies to: any cloneable service from
/// [`Delivery`] to [`Receipts`], usually [`ChunkLayer`](crate::ChunkLayer) over a [`ChannelSink`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot deliver a whole reply",
    note = "put `ChunkLayer` outermost in the sink's stack: it cuts a `Delivery` into `Outbound` pieces",
    note = "retry, delay and rate limit go below `ChunkLayer`; a retry above it would post pieces twice",
    note = "the sink at the bottom must be `Clone + Send + Sync`"
)]
pub trait DeliverySink:
    Service<Delivery, Response = Receipts, Error: Into<BoxError>, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
}

#[diagnostic::do_not_recommend]
impl<S> DeliverySink for S where
    S: Service<Delivery, Response = Receipts, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

boxed_future! {
    /// The future of a boxed service.
    BoxedFuture<T> => Result<T, Error>, pub new
}

macro_rules! boxed_service {
    ($(#[$doc:meta])* $name:ident: $request:ty => $response:ty) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name(BoxCloneSyncService<$request, $response, Error>);

        impl $name {
            /// Erases the type of `service`.
            pub fn new<S>(service: S) -> Self
            where
                S: Service<$request, Response = $response> + Clone + Send + Sync + 'static,
                S::Error: Into<BoxError>,
                S::Future: Send + 'static,
            {
                Self(BoxCloneSyncService::new(service.map_err(Error::new)))
            }
        }

        impl Service<$request> for $name {
            type Response = $response;
            type Error = Error;
            type Future = BoxedFuture<$response>;

            fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
                self.0.poll_ready(cx)
            }

            fn call(&mut self, request: $request) -> Self::Future {
                BoxedFuture(self.0.call(request))
            }
        }
    };
}

boxed_service! {
    /// An [`LlmService`] of any type.
    BoxLlm: Prompt => Reply
}

boxed_service! {
    /// A [`ChannelSink`] of any type.
    BoxSink: Outbound => Receipt
}

boxed_service! {
    /// A [`DeliverySink`] of any type.
    BoxDeliverySink: Delivery => Receipts
}

boxed_service! {
    /// What answers a message below [`DeliverLayer`](crate::DeliverLayer), of any type.
    BoxAnswer: Inbound => Reply
}

boxed_service! {
    /// A whole bot, of any type.
    BoxBot: Inbound => Outcome
}
