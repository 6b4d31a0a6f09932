//! A target that has been picked for one attempt.

use std::sync::Arc;

use super::{
    Profile, Scope,
    health::HealthAtStart,
    oauth::Access,
    plan::{Candidate, Slot},
    pool::Pool,
    shared::Shared,
};
use crate::{
    message::{Error, LlmError, ModelRef, Target},
    util::Secrets,
};

pub(super) struct Pick {
    pub(super) slot: Slot,
    pub(super) profile: Arc<Profile>,
    pub(super) seen: HealthAtStart,
    /// What the latest call was made with.
    pub(super) access: Option<Access>,
    pub(super) probe: Option<Probe>,
    pub(super) has_alternative: bool,
    has_fallback: bool,
}

/// Held by the one request that may try a cooling profile.
pub(super) struct Probe {
    shared: Arc<Shared>,
    member: usize,
}

impl Pick {
    pub(super) fn id(&self) -> &str {
        &self.profile.id
    }

    pub(super) fn new(shared: &Arc<Shared>, pool: &mut Pool, target: Candidate) -> Self {
        let (slot, is_probe) = (target.slot, target.is_probe);
        let member = &mut pool.members[slot.member];
        member.attempts += 1;
        member.probing |= is_probe;
        Self {
            slot,
            profile: member.profile.clone(),
            seen: member.health.seen(),
            access: None,
            probe: is_probe.then(|| Probe {
                shared: shared.clone(),
                member: slot.member,
            }),
            has_alternative: target.has_alternative,
            has_fallback: target.has_fallback,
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
        Target::new(model, self.profile.id.clone(), credential)
            .with_alternative(self.has_alternative)
            .with_fallback(self.has_fallback)
            .with_retry_listener(move |target, error| {
                pause_target(&shared, member, target.model(), error);
            })
    }

    /// What an error of the latest call must not quote.
    pub(super) fn secrets(&self) -> Secrets {
        match &self.access {
            Some(access) => Secrets::default().with(access.credential.expose().trim()),
            None => Secrets::default(),
        }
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
