//! A profile's health as a store keeps it. The types in it derive their stored form, so a change to
//! their fields must follow the rules of `state::format`.

use serde::{Deserialize, Serialize};

use super::{HealthRecord, clock::Timestamp, health::Health, oauth::Login};
use crate::state::{FormatError, format};

impl HealthRecord {
    /// The record in a form that every later release can read. It holds the tokens that an OAuth
    /// refresh gave, so guard it as you would a key.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::encode(&HealthV1 {
            version: self.version,
            health: self.health.clone(),
            login: self.login.clone(),
            refresh_lease: self.refresh_lease,
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        let stored: HealthV1 = format::decode("profile's health", bytes)?;
        Ok(Self {
            version: stored.version,
            health: stored.health,
            login: stored.login,
            refresh_lease: stored.refresh_lease,
        })
    }

    #[cfg(any(feature = "redis", feature = "sqlite"))]
    pub(crate) fn from_each(
        stored: Vec<Option<Vec<u8>>>,
    ) -> Result<Vec<Option<Self>>, FormatError> {
        let read = |bytes: &Option<Vec<u8>>| bytes.as_deref().map(Self::from_bytes).transpose();
        stored.iter().map(read).collect()
    }
}

/// `HealthRecord` itself is not `Serialize`, so that its tokens cannot reach a log that way.
#[derive(Serialize, Deserialize)]
struct HealthV1 {
    version: u64,
    #[serde(flatten)]
    health: Health,
    #[serde(flatten)]
    login: Login,
    refresh_lease: Timestamp,
}
