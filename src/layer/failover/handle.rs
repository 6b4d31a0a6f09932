use std::{fmt, sync::Arc, time::Duration};

use super::{FailoverConfig, clock::Timestamp, pool::Member, shared::Shared};
use crate::message::{CredentialKind, Error, ErrorClass};

/// Shows the health of a layer's profiles, and clears cooldowns.
#[derive(Clone, Debug)]
pub struct FailoverHandle(pub(super) Arc<Shared>);

/// How one profile is doing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProfileStatus {
    /// Its id.
    pub id: Arc<str>,
    /// Its provider, if it names one.
    pub provider: Option<Arc<str>>,
    /// The kind of its credential.
    pub kind: CredentialKind,
    /// The worst that holds for any of its models.
    pub state: ProfileState,
    /// Why it is not ready.
    pub reason: Option<ErrorClass>,
    /// The time until its last cooldown ends.
    pub time_left: Option<Duration>,
    /// Its highest step of backoff. A success or a quiet day brings it back to 0.
    pub step: u32,
    /// The calls that this process has made with it.
    pub attempts: u64,
    /// How many of them failed.
    pub failures: u64,
    /// Its running cooldowns, the latest first.
    pub cooldowns: Vec<CooldownStatus>,
}

/// Whether a profile is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProfileState {
    /// It is, for every model.
    Ready,
    /// For some or all models, it is tried only when nothing else is left.
    Cooling,
    /// The same, because its account is out of money. It is also probed now and then.
    Disabled,
    /// It is past its expiry, and is never tried.
    Expired,
    /// Its refresh token was refused, and it is never tried. A new login is needed.
    LoginNeeded,
}

/// One running cooldown of a profile.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CooldownStatus {
    /// The provider's name of the model that it holds for, or `None` for every model.
    pub model: Option<String>,
    /// The class of the latest failure.
    pub reason: ErrorClass,
    /// Its step of backoff, from 1.
    pub step: u32,
    /// The time until it ends.
    pub time_left: Duration,
}

impl FailoverHandle {
    /// Every profile as this process knows it, in the order that they were given.
    pub fn snapshot(&self) -> Vec<ProfileStatus> {
        let (state, now) = self.0.lock();
        let members = state.pool.members.iter();
        members
            .map(|member| status(member, now, &self.0.config))
            .collect()
    }

    /// Takes in what the store knows, as each prompt does.
    pub async fn sync(&self) -> Result<(), Error> {
        self.0.load().await
    }

    /// Ends the cooldowns of the profiles with this id, and lets a refused login be tried again.
    /// Says whether there is such a profile.
    pub fn clear(&self, id: &str) -> bool {
        let mut cleared = Vec::new();
        let (mut state, now) = self.0.lock();
        for (index, member) in state.pool.members.iter_mut().enumerate() {
            if &*member.profile.id == id {
                member.health.clear(now, |cooldown| cooldown.failures > 0);
                member.pauses.clear();
                member.login.set_revoked(false);
                cleared.push(index);
            }
        }
        drop(state);
        self.0.changed().notify_waiters();
        cleared.iter().for_each(|&index| self.0.save(index));
        !cleared.is_empty()
    }
}

pub(super) fn status(member: &Member, now: Timestamp, config: &FailoverConfig) -> ProfileStatus {
    let all = member.health.cooldowns.iter();
    let running = all.clone().filter(|cooldown| now < cooldown.until);
    let cooldowns: Vec<_> = running
        .map(|cooldown| CooldownStatus {
            model: cooldown.model.clone(),
            reason: cooldown.reason,
            step: cooldown.failures,
            time_left: cooldown.until.since(now),
        })
        .collect();
    let worst = cooldowns
        .iter()
        .max_by_key(|cooldown| (cooldown.reason == ErrorClass::Billing, cooldown.time_left));
    let (state, reason) = match worst.map(|cooldown| cooldown.reason) {
        _ if member.login.is_revoked() => (ProfileState::LoginNeeded, Some(ErrorClass::Auth)),
        _ if member.has_expired(now) => (ProfileState::Expired, Some(ErrorClass::Auth)),
        reason @ Some(ErrorClass::Billing) => (ProfileState::Disabled, reason),
        reason @ Some(_) => (ProfileState::Cooling, reason),
        None => (ProfileState::Ready, None),
    };
    ProfileStatus {
        id: member.profile.id.clone(),
        provider: member.profile.provider.clone(),
        kind: member.profile.kind(),
        state,
        reason,
        time_left: cooldowns.iter().map(|cooldown| cooldown.time_left).max(),
        step: all
            .map(|cooldown| cooldown.count(now, config))
            .max()
            .unwrap_or(0),
        attempts: member.attempts,
        failures: member.failures,
        cooldowns,
    }
}

impl fmt::Display for ProfileState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ready => "ready",
            Self::Cooling => "cooling",
            Self::Disabled => "disabled",
            Self::Expired => "expired",
            Self::LoginNeeded => "needs a new login",
        })
    }
}
