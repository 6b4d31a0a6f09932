use std::{
    collections::HashSet,
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service};

use super::{LOG, ResponseFuture};
use crate::{
    message::{FromOutcome, Inbound, InboundKind, Outcome, Trust},
    util::inner_accessors,
};

const ANYONE: &str = "*";

/// Admits listed senders, says how far each is [trusted](Trust), and ignores bots.
///
/// A refused sender gets no answer; the log has the id to add. The [module](super) says where the
/// layer goes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AccessLayer(Arc<Lists>);

#[derive(Clone, Debug, Default)]
struct Lists {
    allowed: HashSet<String>,
    owners: HashSet<String>,
}

impl AccessLayer {
    /// Admits nobody, until senders or owners are added.
    pub fn new() -> Self {
        Self::default()
    }

    /// Admits the senders with these ids as members. `*` admits anyone else as a guest.
    pub fn with_allowed(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Arc::make_mut(&mut self.0)
            .allowed
            .extend(ids.into_iter().map(Into::into));
        self
    }

    /// Admits the senders with these ids as owners. `*` has no special meaning here.
    pub fn with_owners(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Arc::make_mut(&mut self.0)
            .owners
            .extend(ids.into_iter().map(Into::into));
        self
    }
}

impl<S> Layer<S> for AccessLayer {
    type Service = Access<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Access {
            inner,
            lists: self.0.clone(),
        }
    }
}

/// The service of [`AccessLayer`]. It keeps the inner service's response and error types.
#[derive(Clone, Debug)]
pub struct Access<S> {
    inner: S,
    lists: Arc<Lists>,
}

impl<S> Access<S> {
    inner_accessors!();
}

impl<S: Service<Inbound, Response: FromOutcome>> Service<Inbound> for Access<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let (sender, chat) = (message.sender().id(), message.address());
        // The platform itself reports a chat's new id, so the sender does not matter.
        if matches!(message.kind(), InboundKind::MovedFrom(_)) {
            return ResponseFuture::admitted(self.inner.call(message));
        }
        // Its sender need not be of this platform, and gives the turn no rights.
        if message.is_send() || message.sender().is_program() {
            return ResponseFuture::admitted(self.inner.call(message.with_trust(Trust::Guest)));
        }
        let is_history = *message.kind() == InboundKind::HistoryOnly;
        if message.sender().is_bot() && !is_history {
            tracing::debug!(target: LOG, sender, %chat, "ignored: the sender is a bot");
            return ResponseFuture::turned_away(Outcome::Ignored);
        }
        let Lists { allowed, owners } = &*self.lists;
        let ids = [Some(sender), message.sender().other_id()];
        let is_in = |list: &HashSet<String>| {
            let mut ids = ids.into_iter().flatten();
            ids.any(|id| id != ANYONE && list.contains(id))
        };
        let trust = if is_in(owners) {
            Some(Trust::Owner)
        } else if is_in(allowed) {
            Some(Trust::Member)
        } else {
            (is_history || allowed.contains(ANYONE)).then_some(Trust::Guest)
        };
        if let Some(trust) = trust {
            tracing::debug!(target: LOG, sender, %chat, role = %trust, "passed");
            return ResponseFuture::admitted(self.inner.call(message.with_trust(trust)));
        }
        if !message.is_group() || message.mentions_bot() || message.command().is_some() {
            tracing::warn!(target: LOG, sender, %chat, "refused a sender; add the id to `allow_from` to let them in");
        } else {
            tracing::debug!(target: LOG, sender, %chat, "refused: the sender is not listed");
        }
        ResponseFuture::turned_away(Outcome::Refused)
    }
}
