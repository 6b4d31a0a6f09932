//! What refreshing has made of a login. This is the part that is stored.

use std::time::Duration;

use super::{Grant, RefreshToken};
use crate::{
    failover::clock::Moment,
    message::{Credential, CredentialKind},
};

/// How long before its expiry a token is replaced.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::layer::failover) struct Login {
    /// The number of refreshes. Newer tokens win a merge, whatever was said of the older ones.
    pub(in crate::layer::failover) generation: u64,
    /// How often this generation was revoked or reinstated; odd means revoked.
    pub(in crate::layer::failover) verdicts: u64,
    pub(in crate::layer::failover) tokens: Option<Tokens>,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::layer::failover) struct Tokens {
    pub(in crate::layer::failover) access: Secret,
    /// `None` while the one in the config still holds, which is thus never stored.
    pub(in crate::layer::failover) refresh: Option<Secret>,
    pub(in crate::layer::failover) refresh_at: Moment,
    pub(in crate::layer::failover) expires_at: Moment,
}

impl Tokens {
    pub(super) fn new(
        access: Secret,
        refresh: Option<Secret>,
        issued_at: Moment,
        expires_at: Moment,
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
    pub(super) fn generation(&self) -> u64 {
        self.generation
    }

    pub(super) fn tokens(&self) -> Option<&Tokens> {
        self.tokens.as_ref()
    }

    pub(super) fn rotated_refresh_token(&self) -> Option<RefreshToken> {
        self.tokens.as_ref()?.refresh.clone().map(RefreshToken)
    }

    /// The login after a refresh that was sent at `now`.
    pub(super) fn renewed(&self, grant: Grant, now: Moment) -> Self {
        let refresh = grant
            .refresh
            .or(self.rotated_refresh_token().map(|token| token.0));
        Self {
            generation: self.generation.saturating_add(1),
            verdicts: 0,
            tokens: Some(Tokens::new(
                grant.access,
                refresh,
                now,
                now.plus(grant.lifetime),
            )),
        }
    }

    pub(in crate::layer::failover) fn is_revoked(&self) -> bool {
        self.verdicts % 2 == 1
    }

    pub(in crate::layer::failover) fn set_revoked(&mut self, revoked: bool) {
        self.verdicts = self
            .verdicts
            .saturating_add((self.is_revoked() != revoked).into());
    }

    /// Takes over `other` unless this one is newer, and says whether it is.
    pub(in crate::layer::failover) fn merge(&mut self, other: &Self) -> bool {
        let is_newer = (self.generation, self.verdicts) > (other.generation, other.verdicts);
        if !is_newer {
            self.clone_from(other);
        }
        is_newer
    }
}

/// A token that `Debug` hides and serde writes out.
#[derive(Clone, Debug)]
pub(in crate::layer::failover) struct Secret(pub(super) Credential);

impl Secret {
    pub(in crate::layer::failover) fn new(token: impl Into<String>) -> Self {
        Self(Credential::new(CredentialKind::OAuth, token))
    }

    pub(in crate::layer::failover) fn expose(&self) -> &str {
        self.0.expose()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}
