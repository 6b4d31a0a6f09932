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

#[cfg(test)]
mod tests {
    use super::*;

    /// Test case 2 of RFC 4231.
    const SIGNATURE: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    const PARTS: [&[u8]; 2] = [b"what do ya want ", b"for nothing?"];

    #[test]
    fn only_the_whole_signature_of_the_whole_text_passes() {
        let key = SigningKey::new("secret", "Jefe").unwrap();
        let signature = hex::decode(SIGNATURE).unwrap();
        assert!(key.signed_sha256(&PARTS, &signature));
        assert!(!key.signed_sha256(&PARTS[..1], &signature));
        assert!(!key.signed_sha256(&PARTS, &signature[..31]));
        assert!(!key.signed_sha256(&PARTS, &[]));
    }

    #[test]
    fn a_blank_secret_is_refused() {
        let error = SigningKey::new("app_secret", " \n").unwrap_err();
        assert_eq!(error.to_string(), "`app_secret` must not be empty");
    }
}
