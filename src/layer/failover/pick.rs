//! A target that has been picked for one attempt.

use std::sync::Arc;

use super::{
    Scope,
    health::HealthAtStart,
    oauth::Access,
    plan::{Candidate, Slot},
    pool::Pool,
    profile::Source,
    shared::Shared,
};
use crate::{
    message::{CredentialKind, Error, LlmError, ModelRef, Target},
    util::Secrets,
};

pub(super) struct Pick {
    pub(super) slot: Slot,
    pub(super) id: Arc<str>,
    pub(super) kind: CredentialKind,
    pub(super) source: Source,
    pub(super) seen: HealthAtStart,
    /// What the latest call was made with.
    pub(super) access: Option<Access>,
    pub(super) probe: Option<Probe>,
    has_alternative: bool,
}

/// Held by the one request that may try a cooling profile.
pub(super) struct Probe {
    shared: Arc<Shared>,
    member: usize,
}

impl Pick {
    pub(super) fn new(shared: &Arc<Shared>, pool: &mut Pool, target: Candidate) -> Self {
        let (slot, is_probe) = (target.slot, target.is_probe);
        let member = pool.pick(slot.member, is_probe);
        Self {
            slot,
            id: member.profile.id.clone(),
            kind: member.profile.kind(),
            source: member.profile.source.clone(),
            seen: member.health.seen(),
            access: None,
            probe: is_probe.then(|| Probe {
                shared: shared.clone(),
                member: slot.member,
            }),
            has_alternative: target.has_alternative,
        }
    }

    /// The target for a call with `access`, which it remembers.
    pub(super) fn target(
        &mut self,
        shared: &Arc<Shared>,
        model: ModelRef,
        access: Access,
    ) -> Target {
        let credential = self.access.insert(access).credential.clone();
        let (shared, member) = (shared.clone(), self.slot.member);
        Target::new(model, self.id.clone(), credential)
            .with_alternative(self.has_alternative)
            .with_retry_listener(move |target, error| {
                pause_target(&shared, member, target.model(), error);
            })
    }

    /// What an error of the latest call must not quote.
    pub(super) fn secrets(&self) -> Secrets {
        let credential = self
            .access
            .as_ref()
            .map(|access| access.credential.expose());
        Secrets::default().with(credential.unwrap_or_default().trim())
    }
}

/// Keeps other requests off a target while Retry waits for its `Retry-After`.
fn pause_target(shared: &Shared, member: usize, model: &ModelRef, error: &Error) {
    let Some(wait) = error.find().and_then(LlmError::retry_after) else {
        return;
    };
    let class = shared.class_of(error);
    if shared.config.scope(class) != Scope::Nothing {
        let (mut state, now) = shared.lock();
        state.pool.members[member].pause(model.model(), class, now.plus(wait), now);
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.shared.lock().0.pool.members[self.member].probing = false;
        self.shared.changed().notify_waiters();
    }
}
