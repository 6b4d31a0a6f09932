use std::sync::Arc;

use tokio::sync::{Mutex, watch};

use super::{
    FailoverConfig, Profile,
    clock::Timestamp,
    health::{Availability, Cooling, Health},
    oauth::Login,
};
use crate::message::{Error, ErrorClass, ModelRef};

/// The profiles, and all that changes about them.
#[derive(Debug)]
pub(super) struct Pool {
    pub(super) members: Vec<Member>,
    picks: u64,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) profile: Arc<Profile>,
    pub(super) store_key: Arc<str>,
    pub(super) health: Health,
    pub(super) login: Login,
    /// Gets the result of this process's latest OAuth refresh.
    pub(super) running_refresh: Option<watch::Receiver<Option<Result<(), Error>>>>,
    /// After a failed refresh, the old token is used until this time without another try.
    pub(super) no_refresh_until: Timestamp,
    /// The number of the pick that last chose it.
    pub(super) last_pick: u64,
    /// A request is trying it although it cools.
    pub(super) probing: bool,
    pub(super) attempts: u64,
    pub(super) failures: u64,
    pub(super) writes: Arc<Writes>,
    pub(super) pauses: Vec<Pause>,
}

/// A `Retry-After` that Retry is waiting for. It is not a failure yet, but other requests respect
/// it.
#[derive(Debug)]
pub(super) struct Pause {
    model: String,
    reason: ErrorClass,
    until: Timestamp,
}

/// Limits the writes of one profile to one that runs and one that waits. Each holds its lock.
#[derive(Debug, Default)]
pub(super) struct Writes {
    pub(super) running: Mutex<()>,
    pub(super) waiting: Mutex<()>,
}

impl Pool {
    pub(super) fn new(profiles: impl IntoIterator<Item = Profile>) -> Self {
        let member = |profile: Profile| Member {
            store_key: profile.store_key(),
            profile: Arc::new(profile),
            health: Health::default(),
            login: Login::default(),
            running_refresh: None,
            no_refresh_until: Timestamp::default(),
            last_pick: 0,
            probing: false,
            attempts: 0,
            failures: 0,
            writes: Arc::default(),
            pauses: Vec::new(),
        };
        Self {
            members: profiles.into_iter().map(member).collect(),
            picks: 0,
        }
    }

    /// Moves a member to the back of the rotation when it is picked, and not when it answers, so
    /// that concurrent requests spread out.
    pub(super) fn rotate(&mut self, index: usize) {
        self.picks += 1;
        self.members[index].last_pick = self.picks;
    }
}

impl Member {
    pub(super) fn serves(&self, model: &ModelRef, config: &FailoverConfig) -> bool {
        let provider = self.profile.provider.as_deref();
        let provider = provider.or(config.model().map(ModelRef::provider));
        provider.is_none_or(|provider| provider == model.provider())
    }

    pub(super) fn has_expired(&self, now: Timestamp) -> bool {
        self.profile.expires_at <= now
    }

    /// `None` if it cannot be tried for this model at all.
    pub(super) fn availability(
        &self,
        model: &ModelRef,
        now: Timestamp,
        config: &FailoverConfig,
    ) -> Option<Availability> {
        let is_usable =
            self.serves(model, config) && !self.has_expired(now) && !self.login.is_revoked();
        if !is_usable {
            return None;
        }
        let availability = self.health.availability(model.model(), now, config);
        let is_running = |pause: &&Pause| now < pause.until && pause.model == model.model();
        let Some(pause) = self.pauses.iter().find(is_running) else {
            return Some(availability);
        };
        let mut cooling = availability.cooling().unwrap_or(Cooling {
            reason: pause.reason,
            failed_at: Timestamp::default(),
            until: pause.until,
            not_before: pause.until,
        });
        cooling.until = cooling.until.max(pause.until);
        cooling.not_before = cooling.not_before.max(pause.until);
        Some(Availability::Cooling(cooling))
    }

    pub(super) fn pause(
        &mut self,
        model: &str,
        reason: ErrorClass,
        until: Timestamp,
        now: Timestamp,
    ) {
        self.pauses.retain(|pause| now < pause.until);
        match self.pauses.iter_mut().find(|pause| pause.model == model) {
            Some(pause) => pause.until = pause.until.max(until),
            None => self.pauses.push(Pause {
                model: model.to_owned(),
                reason,
                until,
            }),
        }
    }
}
