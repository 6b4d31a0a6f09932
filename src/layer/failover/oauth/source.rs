use std::time::SystemTime;

use tower::{Service, ServiceExt, util::BoxCloneSyncService};

use super::{Grant, RefreshToken, Secret, Tokens};
use crate::{
    failover::clock::Timestamp,
    message::{BoxError, Error},
    util::debug_fields,
};

/// An OAuth login: a refresh token, and a service that trades it for access tokens.
///
/// The service is usually a `TokenEndpoint` (feature `oauth`). One of your own fails with
/// [`InvalidGrant`](super::InvalidGrant) when the refresh token is no longer valid.
///
/// A server may rotate the refresh token, after which the one given here is worthless. Give the
/// layer a [store](crate::FailoverLayer::with_store) if the login must outlive the process, and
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
    pub(crate) refresh_token: RefreshToken,
    pub(super) initial: Option<Tokens>,
    pub(super) refresher: BoxCloneSyncService<RefreshToken, Grant, Error>,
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
        let expires_at = expires_at.into().map_or(Timestamp::NEVER, Timestamp::from);
        let (token, issued_at) = (Secret::from(token.into()), Timestamp::default());
        self.initial = Some(Tokens::new(token, None, issued_at, expires_at));
        self
    }
}

debug_fields!(OAuth);
