use std::{sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::{
    FailoverConfig, HealthStore, Profile, ProfileStatus, clock::Timestamp, handle::status,
    pool::Pool,
};
use crate::message::{CredentialKind, Error};

/// Names a [`Profile`] and its record in a [`HealthStore`], and holds no secret. With it a process
/// that lacks the credential can show the profile's health.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileRef {
    id: Arc<str>,
    provider: Option<Arc<str>>,
    #[serde(with = "Kind")]
    kind: CredentialKind,
    expires_at: Timestamp,
    store_key: Arc<str>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CredentialKind", rename_all = "lowercase")]
enum Kind {
    OAuth,
    Token,
    ApiKey,
}

impl ProfileRef {
    /// The reference to `profile`.
    pub fn new(profile: &Profile) -> Self {
        Self {
            id: profile.id.clone(),
            provider: profile.provider.clone(),
            kind: profile.kind(),
            expires_at: profile.expires_at,
            store_key: profile.store_key(),
        }
    }

    /// The profile's health as `store` has it. It writes nothing.
    pub async fn status(
        &self,
        store: &dyn HealthStore,
        config: &FailoverConfig,
    ) -> Result<ProfileStatus, Error> {
        let mut records = store.load(std::slice::from_ref(&self.store_key)).await?;
        let record = records.pop().flatten().unwrap_or_default();
        let mut profile = Profile::api_key(self.id.clone(), "");
        (profile.provider, profile.expires_at) = (self.provider.clone(), self.expires_at);
        let mut member = Pool::new([profile]).members.swap_remove(0);
        (member.health, member.login) = (record.health, record.login);
        let now = SystemTime::now().into();
        Ok(ProfileStatus {
            kind: self.kind,
            ..status(&member, now, config)
        })
    }
}
