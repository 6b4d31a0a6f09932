//! The state of an OAuth login that refreshes change. This is the part that is stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Grant, Secret};
use crate::failover::clock::Timestamp;

/// How long before its expiry a token is replaced.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Login {
    /// The number of refreshes. In a merge the newer tokens win, even over revoked older ones.
    pub(super) generation: u64,
    /// How often this generation was revoked or reinstated; odd means revoked.
    #[serde(rename = "verdicts")]
    revocation_changes: u64,
    pub(super) tokens: Option<Tokens>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access: Secret,
    /// `None` until the server rotates it, so that the one from the config is never stored.
    pub(super) refresh: Option<Secret>,
    pub(super) refresh_at: Timestamp,
    pub(super) expires_at: Timestamp,
}

impl Tokens {
    pub(super) fn new(
        access: Secret,
        refresh: Option<Secret>,
        issued_at: Timestamp,
        expires_at: Timestamp,
    ) -> Self {
        // The full margin would make a short-lived token due as soon as it is issued.
        let lifetime = expires_at.since(issued_at);
        let refresh_at = issued_at.plus(lifetime - MARGIN.min(lifetime / 2));
        Self {
            access,
            refresh,
            refresh_at,
            expires_at,
        }
    }
}

impl Login {
    pub(super) fn rotated_refresh_token(&self) -> Option<Secret> {
        self.tokens.as_ref()?.refresh.clone()
    }

    /// The login after a refresh that was sent at `now`.
    pub(super) fn renewed(&self, grant: Grant, now: Timestamp) -> Self {
        let refresh = grant.refresh.or_else(|| self.rotated_refresh_token());
        let tokens = Tokens::new(grant.access, refresh, now, now.plus(grant.lifetime));
        Self {
            generation: self.generation.saturating_add(1),
            revocation_changes: 0,
            tokens: Some(tokens),
        }
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.revocation_changes % 2 == 1
    }

    pub(crate) fn set_revoked(&mut self, revoked: bool) {
        if self.is_revoked() != revoked {
            self.revocation_changes = self.revocation_changes.saturating_add(1);
        }
    }

    /// Copies `other` unless this login is newer. Returns whether this one is newer.
    pub(crate) fn merge(&mut self, other: &Self) -> bool {
        let is_newer = (self.generation, self.revocation_changes)
            > (other.generation, other.revocation_changes);
        if !is_newer {
            self.clone_from(other);
        }
        is_newer
    }
}
