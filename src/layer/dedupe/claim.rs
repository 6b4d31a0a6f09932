//! The keys of one call, and what becomes of them when it ends.

use std::{mem, sync::Arc};

use futures::FutureExt;

use super::{DedupeKey, LOG, shared::Shared};
use crate::{
    turn::{MergedCall, Turn},
    util::{RunToEnd, detach},
};

/// Keys that are held in the table and in the store. Dropping it counts as a failure of the call.
pub(super) struct Claim {
    pub(super) shared: Arc<Shared>,
    pub(super) holder: u64,
    /// Empty once they are committed or released.
    pub(super) keys: Vec<DedupeKey>,
    pub(super) turn: Option<Turn>,
    /// `None` until the inner service is called.
    pub(super) call: Option<CallInfo>,
}

pub(super) struct CallInfo {
    /// The service may post, but its turn is unknown. So a failure may have come after a post.
    may_post_unseen: bool,
    /// A merged call that has no say in this claim: it was made above this layer, or has failed.
    ignored: Option<MergedCall>,
}

impl Claim {
    /// The inner service is about to be called.
    pub(super) fn start(mut self, may_post: bool) -> Self {
        self.call = Some(CallInfo {
            may_post_unseen: may_post && self.turn.is_none(),
            ignored: self.turn.as_ref().and_then(Turn::get),
        });
        // From then on no other process may run the message again, even after a crash of this one.
        if self.shared.store.is_some() {
            self.commit_when_visible();
            self.commit_before_effect();
        }
        self
    }

    /// Says how the call ended. The result is the write to the store, which ends even if dropped.
    pub(super) fn settle(mut self, succeeded: bool) -> RunToEnd {
        if succeeded {
            self.commit()
        } else {
            self.fail()
        }
    }

    fn commit(&mut self) -> RunToEnd {
        let keys = mem::take(&mut self.keys);
        // Then the hook of `start` has committed them.
        if self.shared.store.is_some() && self.is_visible() {
            return RunToEnd::done();
        }
        self.shared.commit(keys, self.holder)
    }

    fn fail(&mut self) -> RunToEnd {
        if self.keys.is_empty() {
            return RunToEnd::done();
        }
        let Some(call) = &self.call else {
            return self.shared.release(mem::take(&mut self.keys), self.holder);
        };
        let had_effect = self.turn.as_ref().is_some_and(|turn| turn.effects() > 0);
        if !self.shared.config.release_on_failure || self.is_visible() || had_effect {
            return self.commit();
        }
        if call.may_post_unseen {
            tracing::warn!(target: LOG, "a request failed, and its redelivery will be dropped since part of a reply may have been sent; `DedupeLayer::with_message` lets the layer tell");
            return self.commit();
        }
        let merged = self.turn.as_ref().and_then(Turn::get::<MergedCall>);
        if let Some(merged) = merged.filter(|merged| Some(merged) != call.ignored.as_ref()) {
            return self.follow(merged);
        }
        tracing::debug!(target: LOG, "released the key, so that a redelivery is answered");
        // Whoever else has the turn, such as a task that the service spawned, may yet answer it.
        if self.shared.store.is_none() {
            self.commit_when_visible();
        }
        self.shared.release(mem::take(&mut self.keys), self.holder)
    }

    /// The request is part of a call that outlives its caller, so that call's result decides.
    fn follow(&mut self, merged: MergedCall) -> RunToEnd {
        let claim = Self {
            shared: self.shared.clone(),
            holder: self.holder,
            keys: mem::take(&mut self.keys),
            turn: self.turn.take(),
            call: Some(CallInfo {
                may_post_unseen: false,
                ignored: Some(merged.clone()),
            }),
        };
        if let Some(succeeded) = merged.clone().succeeded().now_or_never() {
            return claim.settle(succeeded);
        }
        detach(Box::pin(async move {
            let succeeded = merged.succeeded().await;
            claim.settle(succeeded).await;
        }));
        RunToEnd::done()
    }

    fn is_visible(&self) -> bool {
        self.turn.as_ref().is_some_and(Turn::is_visible)
    }

    /// An inbox keeps a record of its own, and may have to run the message again.
    fn commit_before_effect(&self) {
        if let Some(turn) = self.turn.as_ref().filter(|turn| turn.journal().is_none()) {
            let (shared, keys, holder) = (self.shared.clone(), self.keys.clone(), self.holder);
            turn.before_effect(async move { shared.commit(keys, holder).await });
        }
    }

    fn commit_when_visible(&self) {
        if let Some(turn) = &self.turn {
            let (shared, keys, holder) = (self.shared.clone(), self.keys.clone(), self.holder);
            turn.on_visible(move || drop(shared.commit(keys, holder)));
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        drop(self.fail());
    }
}
