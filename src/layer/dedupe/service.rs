use std::{
    any::Any,
    sync::Arc,
    task::{Context, Poll},
};

use futures::FutureExt;
use tower::Service;

use super::{
    Attempt, ByMessage, Claim, DedupeKey, DedupeLayer, Elsewhere, KeySource, LOG, Obstacle,
    ResponseFuture,
};
use crate::{
    message::{BoxError, Error, FromOutcome, Inbound, Intent, Outcome},
    util::{debug_fields, inner_accessors, ready, take_ready},
};

/// The service of [`DedupeLayer`]. It keeps the inner service's response type.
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
    S: Service<R, Response: FromOutcome + Send, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
    K: KeySource<R>,
    R: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future, S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut request: R) -> Self::Future {
        let shared = &self.layer.shared;
        let keys = keys_of(&request, &self.layer.keys);
        // A message keeps its place in line whatever gives its key.
        let message = as_message(&request);
        let chat = message
            .filter(|message| !message.intent().overtakes())
            .map(Inbound::address);

        if chat.is_none_or(|chat| shared.order.is_free(chat)) {
            if keys.is_empty() {
                log_unchecked(&request);
                return ResponseFuture::calling(self.inner.call(request), None);
            }
            if shared.is_in_memory
                && let Some(attempt) = shared.try_claim(&keys).now_or_never()
                && !attempt.must_wait()
            {
                if is_duplicate(&request, &attempt) {
                    log(&request, DUPLICATE);
                    return ResponseFuture::duplicate();
                }
                let claim = admit(&mut request, attempt);
                return ResponseFuture::calling(self.inner.call(request), Some(claim));
            }
        }

        let mut ticket = chat.map(|chat| shared.order.take(chat.clone()));
        // A stop waits for nobody, but it would cancel a later message that got ahead of it.
        let mut barrier = message
            .filter(|message| message.intent() == Intent::Stop)
            .map(|message| shared.order.take(message.address().clone()));
        // A permit held through the wait could be the one that the earlier call needs.
        drop(take_ready(&mut self.inner));
        let (shared, mut inner) = (shared.clone(), self.inner.clone());
        ResponseFuture::waiting(async move {
            // The claim waits its turn too, or a repeat could win it and run out of order.
            if let Some(ticket) = &mut ticket {
                ticket.wait().await;
            }
            let mut admitted = None;
            if keys.is_empty() {
                log_unchecked(&request);
            } else {
                let attempt = shared.try_claim(&keys).await;
                if attempt.must_wait() {
                    log(&request, "held until its earlier delivery has ended");
                    // Later messages of the chat go ahead of a repeat.
                    (ticket, barrier) = (None, None);
                }
                let attempt = shared.wait(&keys, attempt, Elsewhere::Wait).await;
                admitted = Some(attempt.map_err(Error::new)?);
            }
            if admitted
                .as_ref()
                .is_some_and(|attempt| is_duplicate(&request, attempt))
            {
                log(&request, DUPLICATE);
                return Ok(S::Response::from_outcome(Outcome::Duplicate));
            }
            ready(&mut inner).await?;
            let claim = admitted.map(|attempt| admit(&mut request, attempt));
            let call = inner.call(request);
            drop((ticket, barrier));
            ResponseFuture::calling(call, claim).await
        })
    }
}

const DUPLICATE: &str = "dropped as a duplicate";

fn as_message<R: 'static>(request: &R) -> Option<&Inbound> {
    (request as &dyn Any).downcast_ref()
}

/// An inbox has checked its messages, and may bring one again on purpose.
fn is_from_inbox<R: 'static>(request: &R) -> bool {
    as_message(request).is_some_and(|message| message.turn().journal().is_some())
}

fn keys_of<R: 'static>(request: &R, source: &impl KeySource<R>) -> Vec<DedupeKey> {
    if is_from_inbox(request) {
        return Vec::new();
    }
    let mut keys = source.merged_keys(request);
    keys.extend(source.key(request));
    keys
}

/// A merge is a duplicate only if each of its messages has a key, and has been seen.
fn is_duplicate<R: 'static>(request: &R, attempt: &Attempt) -> bool {
    let earlier = as_message(request).map_or(0, |message| message.earlier_ids().len());
    attempt.is_duplicate() && attempt.is_new.len() > earlier
}

/// The claim for a request that is about to be called.
fn admit<R: 'static>(request: &mut R, attempt: Attempt) -> Arc<Claim> {
    // A channel has acknowledged the message already, so an answer too many is better than none.
    if let Some(Obstacle::StoreFailed(error)) = &attempt.obstacle {
        let error = format_args!("{error:#}");
        tracing::warn!(
            target: LOG,
            error,
            "the store failed to claim a dedupe key; letting it pass"
        );
    }
    log(request, "passed as new");
    let message = (request as &mut dyn Any).downcast_mut::<Inbound>();
    let claim = attempt.start(message.as_ref().map(|message| message.turn().clone()));
    if let Some(message) = message {
        message.on_handled_mut().add(&claim);
    }
    claim
}

fn log_unchecked<R: 'static>(request: &R) {
    match is_from_inbox(request) {
        true => log(request, "passed: its inbox has checked it"),
        false => log(request, "passed: it has no key"),
    }
}

/// The key stays out of the log, since it may be made of the request's text.
fn log<R: 'static>(request: &R, decision: &str) {
    let message = as_message(request);
    tracing::debug!(
        target: LOG,
        chat = message.map(|message| display(message.address())),
        id = message.and_then(Inbound::id),
        "{decision}"
    );
}

debug_fields!(Dedupe<S: Debug, K>, inner, layer);
