use std::sync::Arc;

use http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use subtle::{ConditionallySelectable, ConstantTimeEq};

use crate::{
    budget::{Account, Limits},
    util::{debug_fields, net::InvalidSetting},
};

/// What a caller presents to the proxy, as a bearer token or as `x-api-key`.
#[derive(Clone)]
#[must_use]
pub struct Key {
    pub(super) id: Arc<str>,
    /// Digests are all of one length, so comparing them tells nothing of the secret's.
    pub(super) digest: [u8; 32],
    pub(super) account: Option<Account>,
}

impl Key {
    /// The fewest characters of a secret.
    pub const MIN_LENGTH: usize = 16;

    /// A key with no budget. `id` names it in logs and metrics, and is no secret.
    pub fn new(id: impl Into<Arc<str>>, secret: &str) -> Result<Self, InvalidSetting> {
        // One that was read from a file often ends in a line break.
        let secret = secret.trim();
        if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            let problem = "must be printable ASCII without spaces";
            return Err(InvalidSetting::new("key", problem));
        }
        if secret.len() < Self::MIN_LENGTH {
            let problem = format!("must have at least {} characters", Self::MIN_LENGTH);
            return Err(InvalidSetting::new("key", problem));
        }
        Ok(Self {
            id: id.into(),
            digest: Sha256::digest(secret).into(),
            account: None,
        })
    }

    /// Limits what its callers may spend, under the account `proxy:{id}`. A request counts as a turn.
    ///
    /// With a limit in dollars, a model that is unlisted or has no price in the
    /// [ledger](super::ProxyBuilder::with_ledger) is refused, and is skipped as a fallback.
    pub fn with_budget(mut self, limits: Limits) -> Self {
        let account = || Account::new(&format!("proxy:{}", self.id), limits);
        self.account = (!limits.is_unlimited()).then(account);
        self
    }

    pub(super) fn counts_dollars(&self) -> bool {
        let limits = self.account.as_ref().map(Account::limits);
        limits.is_some_and(|limits| limits.dollars_per_day.is_some())
    }
}

debug_fields!(Key, id);

/// The index of the key that `headers` present, and its secret.
pub(super) fn identify<'a>(keys: &[Key], headers: &'a HeaderMap) -> Option<(usize, &'a str)> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let bearer = text(header::AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token);
    // An SDK may fill the other header from its environment.
    let mut presented = bearer.into_iter().chain(text("x-api-key")).map(str::trim);
    presented.find_map(|secret| {
        let digest: [u8; 32] = Sha256::digest(secret).into();
        let mut found = 0_u64;
        for (key, number) in keys.iter().zip(1_u64..) {
            found.conditional_assign(&number, key.digest[..].ct_eq(&digest[..]));
        }
        Some((found.checked_sub(1)? as usize, secret))
    })
}
