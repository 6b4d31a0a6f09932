use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::message::{Credential, CredentialKind, ErrorClass, LlmError};

const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const ANTHROPIC_BETA: HeaderName = HeaderName::from_static("anthropic-beta");
const OAUTH_BETA: &str = "oauth-2025-04-20";

/// How a server takes a credential.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AuthScheme {
    /// As `Authorization: Bearer`.
    Bearer,
    /// As the whole value of a header.
    Header(HeaderName),
    /// A key in `x-api-key`, and a token as a bearer with a beta flag.
    Anthropic,
}

impl AuthScheme {
    /// Sets the credential. An empty one, for a server that needs none, removes the header. The
    /// error, of the class `Auth`, is for a credential that no header can hold.
    pub fn sign(&self, headers: &mut HeaderMap, credential: &Credential) -> Result<(), LlmError> {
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
