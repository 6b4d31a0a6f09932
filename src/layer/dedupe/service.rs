use std::{
    task::{Context, Poll},
    time::Duration,
};

use tower::{Layer, Service};

use super::{
    ByMessage, DedupeLayer, KeySource, LOG, ResponseFuture, claim::Claim, pending::PendingClaim,
};
use crate::{
    message::{Address, BoxError, Error, FromOutcome, Inbound, Intent, NotReady, Outcome},
    util::{debug_fields, inner_accessors, ready, take_ready},
};

/// How often a repeat asks the store about another process's call.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The service of [`DedupeLayer`]. It keeps the inner service's response type.
#[derive(Clone)]
pub struct Dedupe<S, K = ByMessage> {
    inner: S,
    layer: DedupeLayer<K>,
}

impl<S, K> Dedupe<S, K> {
    inner_accessors!();
}

impl<S, K: Clone> Layer<S> for DedupeLayer<K> {
    type Service = Dedupe<S, K>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        Dedupe { inner, layer }
    }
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

    fn call(&mut self, request: R) -> Self::Future {
        let DedupeLayer {
            shared,
            keys: source,
        } = &self.layer;
        let message = source.message(&request);
        let (turn, intent) = (message.map(Inbound::turn), message.map(Inbound::intent));
        let (chat, id) = (message.map(Inbound::address), message.and_then(Inbound::id));
        let log = |text: &str| log_decision(chat, id, text);
        let mut keys = Vec::new();
        // An inbox has checked its messages, and may bring one again on purpose.
        if turn.is_some_and(|turn| turn.journal().is_some()) {
            log("passed: its inbox has checked it");
        } else {
            keys = source.merged_keys(&request);
            keys.extend(source.key(&request));
            if keys.is_empty() {
                log("passed: it has no key");
            }
        }
        // A merge is a duplicate only if each of its messages has a key, and has been seen.
        let is_fully_keyed = message.is_none_or(|message| keys.len() >= message.merged().len());
        let ordered_chat = chat.filter(|_| !intent.is_some_and(Intent::overtakes));

        if ordered_chat.is_none_or(|chat| shared.order.is_free(chat)) {
            if keys.is_empty() {
                return ResponseFuture::calling(self.inner.call(request), None);
            }
            if shared.store.is_none()
                && let pending = PendingClaim::reserve(shared, &keys, turn)
                && !pending.must_wait()
            {
                let Some(claim) = admit(pending, is_fully_keyed, log) else {
                    return ResponseFuture::ready(S::Response::from_outcome(Outcome::Duplicate));
                };
                let claim = claim.start(S::Response::MAY_POST);
                return ResponseFuture::calling(self.inner.call(request), Some(claim));
            }
        }

        let mut ticket = ordered_chat.map(|chat| shared.order.take(chat.clone()));
        // A stop waits for nobody, but it would cancel a later message that got ahead of it.
        let stopped_chat = chat.filter(|_| intent == Some(Intent::Stop));
        let mut barrier = stopped_chat.map(|chat| shared.order.take(chat.clone()));
        // A permit held through the wait could be the one that the earlier call needs.
        drop(take_ready(&mut self.inner));
        let (shared, turn, mut inner) = (shared.clone(), turn.cloned(), self.inner.clone());
        let (chat, id) = (chat.cloned(), id.map(str::to_owned));
        let log = move |text: &str| log_decision(chat.as_ref(), id.as_deref(), text);
        ResponseFuture::waiting(async move {
            // The claim is made in the chat's order too, or a repeat could win it and run early.
            if let Some(ticket) = &mut ticket {
                ticket.wait().await;
            }
            let mut claim = None;
            if !keys.is_empty() {
                let pending = PendingClaim::new(&shared, &keys, turn.as_ref()).await;
                if pending.must_wait() {
                    log("held until its earlier delivery has ended");
                    if let Some(turn) = &turn {
                        turn.acknowledge();
                    }
                    // Later messages of the chat go ahead of a repeat.
                    (ticket, barrier) = (None, None);
                }
                let pending = pending.wait(&keys, Some(POLL_INTERVAL)).await;
                claim = admit(pending.map_err(Error::new)?, is_fully_keyed, log);
                if claim.is_none() {
                    return Ok(S::Response::from_outcome(Outcome::Duplicate));
                }
            }
            ready(&mut inner).await.map_err(NotReady::wrap)?;
            let claim = claim.map(|claim| claim.start(S::Response::MAY_POST));
            let call = inner.call(request);
            drop((ticket, barrier));
            ResponseFuture::calling(call, claim).await
        })
    }
}

/// The claim for a request that is to be handled, or `None` for a duplicate.
fn admit(pending: PendingClaim, is_fully_keyed: bool, log: impl Fn(&str)) -> Option<Claim> {
    if is_fully_keyed && pending.is_duplicate() {
        log("dropped as a duplicate");
        return None;
    }
    // The platform may not deliver the message again, so an answer too many is better than none.
    if let Some(error) = &pending.store_error {
        let error = format_args!("{error:#}");
        tracing::warn!(target: LOG, error, "the store failed to claim a dedupe key; letting it pass");
    }
    log("passed as new");
    Some(pending.claim)
}

/// The key stays out of the log, since it may be made of the request's text.
fn log_decision(chat: Option<&Address>, id: Option<&str>, decision: &str) {
    tracing::debug!(target: LOG, chat = chat.map(display), id, "{decision}");
}

debug_fields!(Dedupe<S: Debug, K>, inner, layer);
