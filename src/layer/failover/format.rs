//! A profile's health as a store keeps it. Times are microseconds since 1970.

use serde::{Deserialize, Serialize};

use super::{
    HealthRecord,
    clock::Timestamp,
    health::{Cooldown, Health},
    oauth::{Login, Secret, Tokens},
};
use crate::{
    message::ErrorClass,
    state::{FormatError, format},
};

impl HealthRecord {
    /// The record in a form that every later release can read. It holds the tokens that an OAuth
    /// refresh gave, so guard it as you would a key.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::encode(&HealthV1::from(self))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        format::decode::<HealthV1>("profile's health", bytes).map(Into::into)
    }

    #[cfg(any(feature = "redis", feature = "sqlite"))]
    pub(crate) fn from_each(
        stored: Vec<Option<Vec<u8>>>,
    ) -> Result<Vec<Option<Self>>, FormatError> {
        let read = |bytes: &Option<Vec<u8>>| bytes.as_deref().map(Self::from_bytes).transpose();
        stored.iter().map(read).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct HealthV1 {
    version: u64,
    cooldowns: Vec<CooldownV1>,
    generation: u64,
    verdicts: u64,
    tokens: Option<TokensV1>,
    refresh_lease: u64,
}

#[derive(Serialize, Deserialize)]
struct CooldownV1 {
    model: Option<String>,
    reason: String,
    failures: u32,
    failed_at: u64,
    until: u64,
    not_before: u64,
    stamp: u64,
}

#[derive(Serialize, Deserialize)]
struct TokensV1 {
    access: String,
    refresh: Option<String>,
    refresh_at: u64,
    expires_at: u64,
}

/// Any other class is stored, and any other word is read, as `unknown`.
const REASONS: [(ErrorClass, &str); 10] = [
    (ErrorClass::Auth, "auth"),
    (ErrorClass::Billing, "billing"),
    (ErrorClass::RateLimit, "rate_limit"),
    (ErrorClass::Timeout, "timeout"),
    (ErrorClass::Format, "format"),
    (ErrorClass::EmptyReply, "empty_reply"),
    (ErrorClass::Overloaded, "overloaded"),
    (ErrorClass::ContextOverflow, "context_overflow"),
    (ErrorClass::ModelNotFound, "model_not_found"),
    (ErrorClass::Cancelled, "cancelled"),
];

impl From<&HealthRecord> for HealthV1 {
    fn from(record: &HealthRecord) -> Self {
        let cooldown = |cooldown: &Cooldown| CooldownV1 {
            model: cooldown.model.clone(),
            reason: REASONS
                .iter()
                .find(|(class, _)| *class == cooldown.reason)
                .map_or("unknown", |(_, word)| word)
                .into(),
            failures: cooldown.failures,
            failed_at: cooldown.failed_at.0,
            until: cooldown.until.0,
            not_before: cooldown.not_before.0,
            stamp: cooldown.stamp.0,
        };
        let tokens = |tokens: &Tokens| TokensV1 {
            access: tokens.access.expose().into(),
            refresh: tokens.refresh.as_ref().map(|token| token.expose().into()),
            refresh_at: tokens.refresh_at.0,
            expires_at: tokens.expires_at.0,
        };
        Self {
            version: record.version,
            cooldowns: record.health.cooldowns.iter().map(cooldown).collect(),
            generation: record.login.generation,
            verdicts: record.login.revocation_changes,
            tokens: record.login.tokens.as_ref().map(tokens),
            refresh_lease: record.refresh_lease.0,
        }
    }
}

impl From<HealthV1> for HealthRecord {
    fn from(stored: HealthV1) -> Self {
        let cooldown = |stored: CooldownV1| Cooldown {
            model: stored.model,
            reason: REASONS
                .iter()
                .find(|(_, word)| *word == stored.reason)
                .map_or(ErrorClass::Unknown, |(class, _)| *class),
            failures: stored.failures,
            failed_at: Timestamp(stored.failed_at),
            until: Timestamp(stored.until),
            not_before: Timestamp(stored.not_before),
            stamp: Timestamp(stored.stamp),
        };
        let tokens = |stored: TokensV1| Tokens {
            access: Secret::new(stored.access),
            refresh: stored.refresh.map(Secret::new),
            refresh_at: Timestamp(stored.refresh_at),
            expires_at: Timestamp(stored.expires_at),
        };
        Self {
            version: stored.version,
            health: Health {
                cooldowns: stored.cooldowns.into_iter().map(cooldown).collect(),
            },
            login: Login {
                generation: stored.generation,
                revocation_changes: stored.verdicts,
                tokens: stored.tokens.map(tokens),
            },
            refresh_lease: Timestamp(stored.refresh_lease),
        }
    }
}
