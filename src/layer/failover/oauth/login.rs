//! The state of an OAuth login that refreshes change. This is the part that is stored.

use std::time::Duration;

use super::{Grant, RefreshToken, Secret};
use crate::failover::clock::Timestamp;

/// How long before its expiry a token is replaced.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::layer::failover) struct Login {
    /// The number of refreshes. In a merge the newer tokens win, even over revoked older ones.
    pub(in crate::layer::failover) generation: u64,
    /// How often this generation was revoked or reinstated; odd means revoked.
    pub(in crate::layer::failover) revocation_changes: u64,
    pub(in crate::layer::failover) tokens: Option<Tokens>,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::layer::failover) struct Tokens {
    pub(in crate::layer::failover) access: Secret,
    /// `None` until the server rotates it, so that the one from the config is never stored.
    pub(in crate::layer::failover) refresh: Option<Secret>,
    pub(in crate::layer::failover) refresh_at: Timestamp,
    pub(in crate::layer::failover) expires_at: Timestamp,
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
    pub(super) fn rotated_refresh_token(&self) -> Option<RefreshToken> {
        self.tokens.as_ref()?.refresh.clone().map(RefreshToken)
    }

    /// The login after a refresh that was sent at `now`.
    pub(super) fn renewed(&self, grant: Grant, now: Timestamp) -> Self {
        let refresh = grant
            .refresh
            .or(self.rotated_refresh_token().map(|token| token.0));
        Self {
            generation: self.generation.saturating_add(1),
            revocation_changes: 0,
            tokens: Some(Tokens::new(
                grant.access,
                refresh,
                now,
                now.plus(grant.lifetime),
            )),
        }
    }

    pub(in crate::layer::failover) fn is_revoked(&self) -> bool {
        self.revocation_changes % 2 == 1
    }

    pub(in crate::layer::failover) fn set_revoked(&mut self, revoked: bool) {
        self.revocation_changes = self
            .revocation_changes
            .saturating_add((self.is_revoked() != revoked).into());
    }

    /// Copies `other` unless this login is newer. Returns whether this one is newer.
    pub(in crate::layer::failover) fn merge(&mut self, other: &Self) -> bool {
        let is_newer = (self.generation, self.revocation_changes)
            > (other.generation, other.revocation_changes);
        if !is_newer {
            self.clone_from(other);
        }
        is_newer
    }
}
