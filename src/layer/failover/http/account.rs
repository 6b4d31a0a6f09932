//! Removes a caller's own credentials from a request that goes to another account.

use http::{HeaderMap, HeaderName, header};

/// Where clients of LLM APIs put a key.
static KEY_HEADERS: [HeaderName; 4] = [
    header::AUTHORIZATION,
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("api-key"),
    HeaderName::from_static("x-goog-api-key"),
];
/// Where they put one in a query.
const KEY_PARAMETERS: [&str; 6] = [
    "access_token",
    "api-key",
    "api_key",
    "apikey",
    "key",
    "subscription-key",
];
/// The last words of headers that hold a secret, as for a gateway in front of a provider.
const SECRET_WORDS: [&str; 7] = [
    "apikey",
    "auth",
    "authorization",
    "key",
    "password",
    "secret",
    "token",
];

/// Removes the key that the caller's own client put in.
pub(super) fn remove_keys(headers: &mut HeaderMap) {
    for name in &KEY_HEADERS {
        headers.remove(name);
    }
}

/// Whether a query's `name=value` holds a key.
pub(super) fn is_key_parameter(pair: &str) -> bool {
    let name = pair.split_once('=').map_or(pair, |(name, _)| name);
    KEY_PARAMETERS
        .iter()
        .any(|key| name.eq_ignore_ascii_case(key))
}

/// Few clients mark their headers as sensitive.
pub(super) fn names_a_secret(header: &str) -> bool {
    let last_word = header.rsplit(['-', '_']).next().unwrap_or(header);
    SECRET_WORDS.contains(&last_word) && !header.ends_with("idempotency-key")
}

/// Removes what names or opens an account at the provider that the request was written for.
pub(super) fn remove_account(headers: &mut HeaderMap) {
    let known = [
        "cookie",
        "openai-organization",
        "openai-project",
        "anthropic-workspace-id",
    ];
    let secret: Vec<_> = headers
        .iter()
        .filter(|(name, value)| {
            value.is_sensitive() || known.contains(&name.as_str()) || names_a_secret(name.as_str())
        })
        .map(|(name, _)| name.clone())
        .collect();
    for name in secret {
        headers.remove(name);
    }
}
