//! Checks the HMAC that a platform puts on its webhook requests.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::InvalidSetting;

/// The secret that a platform signs with. Every comparison takes constant time.
#[derive(Clone, Debug)]
pub struct SigningKey(Arc<SecretString>);

impl SigningKey {
    /// Refuses an empty secret, with which anyone could sign. `setting` names it in the error.
    pub fn new(setting: &'static str, secret: &str) -> Result<Self, InvalidSetting> {
        match secret.trim() {
            "" => Err(InvalidSetting::new(setting, "must not be empty")),
            secret => Ok(Self(Arc::new(secret.into()))),
        }
    }

    /// Whether `signature` is the HMAC-SHA256 of `parts`, one after another.
    pub fn signed_sha256(&self, parts: &[&[u8]], signature: &[u8]) -> bool {
        self.signed::<Hmac<sha2::Sha256>>(parts, signature)
    }

    /// Whether `signature` is the HMAC-SHA1 of `parts`, one after another.
    pub fn signed_sha1(&self, parts: &[&[u8]], signature: &[u8]) -> bool {
        self.signed::<Hmac<sha1::Sha1>>(parts, signature)
    }

    fn signed<M: Mac + KeyInit>(&self, parts: &[&[u8]], signature: &[u8]) -> bool {
        M::new_from_slice(self.0.expose_secret().as_bytes()).is_ok_and(|mac| {
            let mac = parts.iter().fold(mac, M::chain_update);
            mac.verify_slice(signature).is_ok()
        })
    }
}

/// Compares in constant time, for a platform that repeats a secret instead of signing with it.
pub fn is_same_secret(secret: &str, given: &[u8]) -> bool {
    secret.as_bytes().ct_eq(given).into()
}

/// The bytes of a header that is `prefix` and then hexadecimal digits.
pub fn hex_header(headers: &http::HeaderMap, name: &str, prefix: &str) -> Option<Vec<u8>> {
    let digits = headers
        .get(name)?
        .as_bytes()
        .strip_prefix(prefix.as_bytes())?;
    hex::decode(digits).ok()
}

/// The bytes of a header that is base64.
pub fn base64_header(headers: &http::HeaderMap, name: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(headers.get(name)?).ok()
}
