//! Answers a reply in the staff chat that Access has refused.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::timeout;
use tower::{Layer, Service};

use super::{LOG, ResponseFuture, lines, shared::Shared};
use crate::{
    message::{BoxError, Error, Inbound, Outcome},
    util::inner_accessors,
};

/// The receiver waits for the notice.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Tells a colleague who is not on the access list that their reply was not sent.
///
/// [`HandoffLayer::refusals`](super::HandoffLayer::refusals) makes it. It goes above Access, in the
/// stack of the staff chat's channel.
#[derive(Clone, Debug)]
#[must_use]
pub struct RefusalLayer(pub(super) Arc<Shared>);

impl<S> Layer<S> for RefusalLayer {
    type Service = Refusals<S>;

    fn layer(&self, inner: S) -> Refusals<S> {
        let shared = self.0.clone();
        Refusals { inner, shared }
    }
}

/// The service of [`RefusalLayer`].
#[derive(Clone, Debug)]
pub struct Refusals<S> {
    inner: S,
    shared: Arc<Shared>,
}

impl<S> Refusals<S> {
    inner_accessors!();
}

impl<S> Service<Inbound> for Refusals<S>
where
    S: Service<Inbound, Response = Outcome, Error: Into<BoxError>, Future: Send + 'static>,
{
    type Response = Outcome;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, message: Inbound) -> ResponseFuture {
        let shared = &self.shared;
        let is_answer = shared.has_staff_id(message.address())
            && (message.is_message() && !message.sender().is_bot())
            && shared.target(&message).is_some_and(|it| it.is_from_bot);
        let notice = is_answer.then(|| shared.reply_to(&message, &lines::STAFF_ONLY, ""));
        let notice = notice.flatten().map(|notice| (shared.clone(), notice));
        let call = self.inner.call(message);
        ResponseFuture::new(async move {
            let outcome = call.await.map_err(Error::new)?;
            if let (Outcome::Refused, Some((shared, notice))) = (outcome, notice)
                && (timeout(LONGEST_WAIT, shared.post_notice(Some(notice))).await).is_err()
            {
                tracing::warn!(target: LOG, "the staff chat took too long over a notice");
            }
            Ok(outcome)
        })
    }
}
