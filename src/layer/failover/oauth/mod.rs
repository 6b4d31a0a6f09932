#[cfg(feature = "oauth")]
mod endpoint;
mod login;
mod refresh;

use std::time::{Duration, SystemTime};

use tower::{Service, ServiceExt, util::BoxCloneSyncService};

#[cfg(feature = "oauth")]
pub use self::endpoint::{InvalidEndpoint, TokenEndpoint, TokenFuture};
pub(super) use self::{
    login::{Login, Secret, Tokens},
    refresh::{Access, Refresh, access},
};
use super::clock::Moment;
use crate::{
    message::{BoxError, Error},
    util::debug_fields,
};

/// An OAuth login: a refresh token, and a service that trades it for access tokens.
///
/// The service is usually a `TokenEndpoint` (feature `oauth`). One of your own fails with
/// [`InvalidGrant`] when the login is dead.
///
/// A server may rotate the refresh token, after which the one given here is worthless. Give the
/// layer a [store](super::FailoverLayer::with_store) if the login must outlive the process, and
/// give each login to one profile only.
///
/// ```
/// use std::time::Duration;
/// use tower_reply::{BoxError, failover::{Grant, OAuth, Profile, RefreshToken}};
///
/// let refresher = tower::service_fn(|_: RefreshToken| async {
///     Ok::<_, BoxError>(Grant::new("access-token").with_lifetime(Duration::from_secs(3600)))
/// });
/// let profile = Profile::oauth("me", OAuth::new("refresh-token", refresher));
/// ```
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    pub(super) refresh_token: RefreshToken,
    initial: Option<Tokens>,
    refresher: BoxCloneSyncService<RefreshToken, Grant, Error>,
}

impl OAuth {
    /// A login that is refreshed before its first use.
    pub fn new<S>(refresh_token: impl Into<String>, refresher: S) -> Self
    where
        S: Service<RefreshToken, Response = Grant> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send + 'static,
    {
        Self {
            refresh_token: RefreshToken::new(refresh_token),
            initial: None,
            refresher: BoxCloneSyncService::new(refresher.map_err(Error::new)),
        }
    }

    /// Starts with this access token. One without an expiry is used until it is refused.
    pub fn with_access_token(
        mut self,
        token: impl Into<String>,
        expires_at: impl Into<Option<SystemTime>>,
    ) -> Self {
        let expires_at = expires_at.into().map_or(Moment::NEVER, Moment::from);
        self.initial = Some(Tokens::new(
            Secret::new(token),
            None,
            Moment::default(),
            expires_at,
        ));
        self
    }
}

debug_fields!(OAuth);

/// The request to a refresher. `Debug` hides it.
#[derive(Clone, Debug)]
pub struct RefreshToken(Secret);

impl RefreshToken {
    /// Wraps a token.
    pub fn new(token: impl Into<String>) -> Self {
        Self(Secret::new(token))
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
    access: Secret,
    refresh: Option<Secret>,
    lifetime: Duration,
}

impl Grant {
    /// An access token that lasts an hour.
    pub fn new(access_token: impl Into<String>) -> Self {
        Self {
            access: Secret::new(access_token),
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
        self.refresh = Some(Secret::new(token));
        self
    }
}

/// The refresh token has expired or was revoked. Its profile is disabled until it is replaced.
#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("the refresh token was refused (invalid_grant); a new login is needed")]
#[non_exhaustive]
pub struct InvalidGrant;
