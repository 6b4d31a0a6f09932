use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{prompt::PromptSearch, shared::Shared, stream};
use crate::{
    message::{Error, LlmService, Prompt, Reply},
    util::{boxed_future, inner_accessors, take_ready},
};

/// Calls a model on one target after another until one answers. See the [module](super).
///
/// When none does, the error is [`Exhausted`](super::Exhausted).
#[derive(Clone, Debug)]
pub struct Failover<S> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared>,
}

impl<S> Failover<S> {
    inner_accessors!();
}

impl<S: LlmService> Service<Prompt> for Failover<S> {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, prompt: Prompt) -> ResponseFuture {
        let run = PromptSearch::new(take_ready(&mut self.inner), self.shared.clone(), prompt);
        ResponseFuture::new(async move { run.start().await.map(stream::with_restarts) })
    }
}

boxed_future! {
    /// The future of [`Failover`].
    ResponseFuture => Result<Reply, Error>
}
