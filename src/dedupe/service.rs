use std::{
    any::Any,
    fmt,
    task::{Context, Poll},
};

use tower::Service;

use super::{ByMessage, DedupeLayer, KeySource, ResponseFuture, claim::Application};
use crate::{
    message::{FromOutcome, Inbound, Intent, Outcome},
    util::{inner_accessors, take_ready},
};

const NEW: &str = "passed as new";
const DUPLICATE: &str = "dropped as a duplicate";

/// The service of [`DedupeLayer`]. It keeps the inner service's response and error types.
#[derive(Clone)]
pub struct Dedupe<S, K = ByMessage> {
    pub(super) inner: S,
    pub(super) layer: DedupeLayer<K>,
}

impl<S, K> Dedupe<S, K> {
    inner_accessors!();
}

impl<S, K, R> Service<R> for Dedupe<S, K>
where
    S: Service<R, Response: FromOutcome + Send, Error: Send, Future: Send> + Clone + Send + 'static,
    K: KeySource<R>,
    R: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let ledger = &self.layer.ledger;
        // A message keeps its turn and its place in line whatever gives its key.
        let message = (&request as &dyn Any).downcast_ref::<Inbound>();
        let turn = message.map(|message| message.turn().clone());
        let chat = message
            .filter(|message| !message.intent().overtakes())
            .map(Inbound::address);
        // An inbox has checked its messages, and may bring one again on purpose.
        let is_checked = turn.as_ref().is_some_and(|turn| turn.journal().is_some());
        let (mut key, unchecked) = match is_checked {
            true => (None, "passed: its inbox has checked it"),
            false => (self.layer.keys.key(&request), "passed: it has no key"),
        };

        let mut application = None;
        if chat.is_none_or(|chat| ledger.order.is_free(chat)) {
            let Some(key) = key.take() else {
                log(&request, unchecked);
                return ResponseFuture::calling(self.inner.call(request), None);
            };
            match Application::new(ledger.clone(), key, turn.clone()).decided() {
                Ok(None) => {
                    log(&request, DUPLICATE);
                    return ResponseFuture::duplicate();
                }
                Ok(claim) => {
                    log(&request, NEW);
                    return ResponseFuture::calling(self.inner.call(request), claim);
                }
                Err(undecided) => application = Some(undecided),
            }
        }

        let mut ticket = chat.map(|chat| ledger.order.take(chat.clone()));
        // A stop waits for nobody, but it would cancel a later message that got ahead of it.
        let barrier = message
            .filter(|message| message.intent() == Intent::Stop)
            .map(|message| ledger.order.take(message.address().clone()));
        let (ledger, mut inner) = (ledger.clone(), take_ready(&mut self.inner));
        ResponseFuture::waiting(async move {
            // The claim waits its turn too, or a repeat could win it and run out of order.
            if let Some(ticket) = &mut ticket {
                ticket.wait().await;
            }
            let mut claim = None;
            if let Some(application) =
                application.or_else(|| Some(Application::new(ledger, key?, turn)))
            {
                claim = application.decision().await;
                if claim.is_none() {
                    log(&request, DUPLICATE);
                    return Ok(S::Response::from_outcome(Outcome::Duplicate));
                }
            }
            log(&request, if claim.is_some() { NEW } else { unchecked });
            let call = inner.call(request);
            drop((ticket, barrier));
            ResponseFuture::calling(call, claim).await
        })
    }
}

/// The key stays out of the log, since it may be made of the request's text.
fn log<R: 'static>(request: &R, decision: &str) {
    let message = (request as &dyn Any).downcast_ref::<Inbound>();
    tracing::debug!(
        chat = message.map(|message| display(message.address())),
        id = message.and_then(Inbound::id),
        "{decision}"
    );
}

impl<S: fmt::Debug, K> fmt::Debug for Dedupe<S, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dedupe")
            .field("inner", &self.inner)
            .field("layer", &self.layer)
            .finish()
    }
}
