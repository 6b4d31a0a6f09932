//! The request and the response of a refresher.

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use crate::message::{Credential, CredentialKind};

/// The request to a refresher. `Debug` hides it.
#[derive(Clone, Debug)]
pub struct RefreshToken(pub(super) Secret);

impl RefreshToken {
    /// Wraps a token.
    pub fn new(token: impl Into<String>) -> Self {
        Self(Secret::from(token.into()))
    }

    /// The token itself, to put in a request and nowhere else.
    pub fn expose(&self) -> &str {
        self.0.expose()
    }
}

/// A refresher's answer. `Debug` hides its tokens.
#[derive(Clone, Debug)]
#[must_use]
pub struct Grant {
    pub(super) access: Secret,
    pub(super) refresh: Option<Secret>,
    pub(super) lifetime: Duration,
}

impl Grant {
    /// An access token that lasts an hour.
    pub fn new(access_token: impl Into<String>) -> Self {
        Self {
            access: Secret::from(access_token.into()),
            refresh: None,
            lifetime: Duration::from_secs(3600),
        }
    }

    /// Says how long the access token lasts.
    pub fn with_lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// Replaces the refresh token from now on.
    pub fn with_refresh_token(mut self, token: impl Into<String>) -> Self {
        self.refresh = Some(Secret::from(token.into()));
        self
    }
}

/// The refresh token has expired or was revoked. Its profile is disabled until it is replaced.
#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("the refresh token was refused (invalid_grant); a new login is needed")]
#[non_exhaustive]
pub struct InvalidGrant;

/// A token that `Debug` hides and serde writes out.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(super) struct Secret(pub(super) Credential);

impl Secret {
    pub(super) fn expose(&self) -> &str {
        self.0.expose()
    }
}

impl From<String> for Secret {
    fn from(token: String) -> Self {
        Self(Credential::new(CredentialKind::OAuth, token))
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}
