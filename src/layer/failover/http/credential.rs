//! Puts a target's credential in a request's headers.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::{
    message::{Credential, CredentialKind, ErrorClass, LlmError},
    web::client::endpoint::Dialect,
};

const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const ANTHROPIC_BETA: HeaderName = HeaderName::from_static("anthropic-beta");
const OAUTH_BETA: &str = "oauth-2025-04-20";
/// Where clients of LLM APIs put a key.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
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

/// How a server takes a credential.
#[derive(Clone, Debug)]
pub(super) enum Scheme {
    Bearer,
    /// As the whole value of a header.
    Header(HeaderName),
    /// A key in `x-api-key`, and a token as a bearer with a beta flag.
    Anthropic,
}

impl Scheme {
    pub(super) fn of(dialect: Option<Dialect>) -> Self {
        match dialect {
            Some(Dialect::Anthropic) => Self::Anthropic,
            Some(Dialect::OpenAi) | None => Self::Bearer,
        }
    }

    /// Sets the credential. An empty one, for a server that needs none, removes the header.
    pub(super) fn sign(
        &self,
        headers: &mut HeaderMap,
        credential: &Credential,
    ) -> Result<(), LlmError> {
        let is_key = credential.kind() == CredentialKind::ApiKey;
        let (name, prefix) = match self {
            Self::Header(name) => (name.clone(), ""),
            Self::Anthropic if is_key => (X_API_KEY, ""),
            Self::Bearer | Self::Anthropic => (header::AUTHORIZATION, "Bearer "),
        };
        // A key that was read from a file often ends in a line break.
        let secret = credential.expose().trim();
        if secret.is_empty() {
            headers.remove(name);
            return Ok(());
        }
        let unusable =
            || LlmError::new(ErrorClass::Auth, "the credential does not fit in a header");
        let mut value = HeaderValue::try_from([prefix, secret].concat()).map_err(|_| unusable())?;
        value.set_sensitive(true);
        headers.try_insert(name, value).map_err(|_| unusable())?;
        if matches!(self, Self::Anthropic) && !is_key && !has_oauth_beta(headers) {
            let flag = HeaderValue::from_static(OAUTH_BETA);
            headers
                .try_append(ANTHROPIC_BETA, flag)
                .map_err(|_| unusable())?;
        }
        Ok(())
    }
}

fn has_oauth_beta(headers: &HeaderMap) -> bool {
    let mut lists = headers.get_all(ANTHROPIC_BETA).iter();
    lists.any(|list| list.to_str().is_ok_and(|list| list.contains(OAUTH_BETA)))
}

/// Removes the key that the caller's own client put in.
pub(super) fn remove_keys(headers: &mut HeaderMap) {
    for name in KEY_HEADERS {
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
fn names_a_secret(header: &str) -> bool {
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
