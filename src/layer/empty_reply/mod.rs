//! Fails a reply of which the chat would see nothing. See [`EmptyReplyLayer`].

mod stream;

use std::task::{Context, Poll};

use tower::{Layer, Service};

pub use self::stream::fail_if_empty;
use crate::{
    message::{BoxError, Error, Prompt, Reply},
    util::{boxed_future, inner_accessors},
};

/// Fails a reply of which the chat would see nothing, so that failover gives the next model its try.
///
/// Such a reply has only what a [`ReplyFilter`](crate::chunker::ReplyFilter) hides, or only a tool
/// call where the prompt offers no tool. It ends in an error of the class
/// [`EmptyReply`](crate::message::ErrorClass::EmptyReply). No event is changed, and `NO_REPLY` is no
/// error. Nor is a reply that [may add nothing](Prompt::allows_empty_reply) to what a tool has shown.
/// [`ReasoningTags`](crate::chunker::ReasoningTags) in
/// the prompt's extensions replace the default ones.
///
/// The providers and [`DefaultStack`](crate::DefaultStack) do this already. Put it between failover
/// and a model service of your own.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_reply::{BoxError, Prompt, Reply, empty_reply::EmptyReplyLayer};
///
/// let llm = ServiceBuilder::new()
///     .layer(EmptyReplyLayer::new())
///     .service_fn(async |_: Prompt| Ok::<_, BoxError>(Reply::text("<think>Hm.</think>")));
/// assert!(llm.oneshot(Prompt::user("hi")).await?.into_text().await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct EmptyReplyLayer;

/// The service of [`EmptyReplyLayer`].
#[derive(Clone, Debug)]
pub struct EmptyReply<S> {
    inner: S,
}

impl EmptyReplyLayer {
    /// The layer. It has no settings.
    pub fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for EmptyReplyLayer {
    type Service = EmptyReply<S>;

    fn layer(&self, inner: S) -> Self::Service {
        EmptyReply { inner }
    }
}

impl<S> EmptyReply<S> {
    inner_accessors!();
}

impl<S> Service<Prompt> for EmptyReply<S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, prompt: Prompt) -> ResponseFuture {
        let call = self.inner.call(prompt.clone());
        ResponseFuture::new(async move {
            let reply = call.await.map_err(Error::new)?;
            Ok(fail_if_empty(reply, &prompt))
        })
    }
}

boxed_future! {
    /// The future of [`EmptyReply`].
    ResponseFuture => Result<Reply, Error>
}
