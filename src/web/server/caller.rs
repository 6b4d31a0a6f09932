//! Tells callers apart, so that none gets the response of another or has its text merged with theirs.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, header};

use super::key::KeyDigest;

pub(crate) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A header with one of these in its name may say who is calling.
const CREDENTIAL_WORDS: &[&str] = &[
    "account",
    "auth",
    "cert",
    "cookie",
    "credential",
    "email",
    "jwt",
    "key",
    "password",
    "principal",
    "secret",
    "session",
    "tenant",
    "token",
    "user",
];

/// A digest of the headers that may say who is calling.
pub(crate) fn credentials(request: &Request<Bytes>) -> String {
    let is_credential = |(name, value): &(&HeaderName, &HeaderValue)| {
        let has_word = CREDENTIAL_WORDS
            .iter()
            .any(|word| name.as_str().contains(word));
        value.is_sensitive() || (has_word && ![header::USER_AGENT, IDEMPOTENCY_KEY].contains(name))
    };
    let mut headers: Vec<_> = request.headers().iter().filter(is_credential).collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    let fields = headers
        .iter()
        .flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
    KeyDigest::default().with(fields).into_text()
}
