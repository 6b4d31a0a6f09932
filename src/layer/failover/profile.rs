use std::{fmt::Write, sync::Arc, time::SystemTime};

use sha2::{Digest, Sha256};

use super::{OAuth, clock::Timestamp};
use crate::message::{Credential, CredentialKind};

/// A credential for one provider: an API key, a bearer token or an OAuth login.
///
/// Its id is a label for logs, `/status` and `/model`, and is no secret.
#[derive(Clone, Debug)]
#[must_use]
pub struct Profile {
    pub(super) id: Arc<str>,
    pub(super) provider: Option<Arc<str>>,
    pub(super) source: Source,
    pub(super) expires_at: Timestamp,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Fixed(Credential),
    OAuth(Arc<OAuth>),
}

impl Profile {
    /// A profile whose credential never changes.
    pub fn new(id: impl Into<Arc<str>>, credential: Credential) -> Self {
        Self::from_source(id.into(), Source::Fixed(credential))
    }

    /// An API key. For a server that needs none, give an empty one.
    pub fn api_key(id: impl Into<Arc<str>>, key: impl Into<String>) -> Self {
        Self::new(id, Credential::api_key(key))
    }

    /// A bearer token.
    pub fn token(id: impl Into<Arc<str>>, token: impl Into<String>) -> Self {
        Self::new(id, Credential::token(token))
    }

    /// An OAuth login, whose access token is refreshed as needed.
    pub fn oauth(id: impl Into<Arc<str>>, login: OAuth) -> Self {
        Self::from_source(id.into(), Source::OAuth(Arc::new(login)))
    }

    fn from_source(id: Arc<str>, source: Source) -> Self {
        Self {
            id,
            provider: None,
            source,
            expires_at: Timestamp::NEVER,
        }
    }

    /// Names the provider that it belongs to. No other is ever sent its secret.
    ///
    /// Without this it belongs to the provider of the layer's model. If the layer has no model
    /// either, there is taken to be one provider, and the profile serves every prompt.
    pub fn with_provider(mut self, provider: impl Into<Arc<str>>) -> Self {
        self.provider = Some(provider.into());
        self
    }

    /// Stops using it at this time.
    pub fn with_expiry(mut self, expires_at: SystemTime) -> Self {
        self.expires_at = expires_at.into();
        self
    }

    pub(super) fn kind(&self) -> CredentialKind {
        match &self.source {
            Source::Fixed(credential) => credential.kind(),
            Source::OAuth(_) => CredentialKind::OAuth,
        }
    }

    /// Its key in a store. A new secret gives a new key, and so a clean record.
    ///
    /// The id is no part of it: a renamed login must still find its rotated tokens.
    pub(super) fn store_key(&self) -> Arc<str> {
        let provider = self.provider.as_deref().unwrap_or_default();
        let secret = match &self.source {
            Source::Fixed(credential) => credential.expose(),
            Source::OAuth(login) => login.refresh_token.expose(),
        };
        let digest = Sha256::digest(secret);
        let mut key = format!("{provider}:");
        for byte in &digest[..16] {
            let _infallible = write!(key, "{byte:02x}");
        }
        key.into()
    }
}
