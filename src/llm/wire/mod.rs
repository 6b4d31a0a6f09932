//! What the providers share: everything but the shapes of their requests and events.
#![cfg_attr(
    not(all(feature = "anthropic", feature = "openai", feature = "responses")),
    allow(dead_code, unused_imports, reason = "each API needs only a part")
)]

mod call;
mod classify;
mod content;
mod conversation;
mod endpoint;
mod heal;
mod image_size;
mod images;
mod models;
mod output;
mod provider;
mod reader;
mod span;
mod think;
mod url;
mod usage;

use http::{HeaderMap, HeaderValue, header};
use serde_json::{Map, Value};

pub(super) use self::{
    call::{Call, Encoded},
    content::{Image, MISSING_IMAGE, labelled_output},
    conversation::{OPENING, call_id, short_digest, with_id},
    endpoint::Endpoint,
    models::{EFFORTS, Family, Unasked},
    output::{Decode, Fault, Output, finish_reason},
    provider::provider,
    think::{effort, nearest_level},
    url::ApiUrl,
};
use crate::message::{Credential, ErrorClass, LlmError};

/// One provider API.
pub(super) trait Dialect: 'static {
    /// The provider's name where no target gives one.
    const NAME: &str;
    const BASE_URL: &str;
    const MODEL: &str;
    /// The models whose rows in the table hold in this API.
    const FAMILIES: &[Family];
    /// `None` for a service that gets every prompt as it is, and only once.
    const LIMITS: Option<Limits>;

    type Decoder: Decode + Default;

    /// The path of the API's one endpoint, given the path of the base URL.
    fn path(base: &str) -> String;

    /// The API's own headers, the credential's among them.
    fn headers(credential: Option<&Credential>) -> Result<HeaderMap, LlmError> {
        bearer_headers(credential)
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError>;
}

/// What an API allows in a request.
pub(super) struct Limits {
    /// The names that the token limit may have.
    pub(super) token_limit_fields: &'static [&'static str],
    pub(super) requires_token_limit: bool,
    /// All images together, in base64. It leaves room for the text.
    pub(super) image_bytes: usize,
    /// The longer side of an image, in pixels.
    pub(super) image_side: u32,
}

impl Limits {
    pub(super) const OPENAI: Self = Self {
        token_limit_fields: &["max_tokens", "max_completion_tokens"],
        requires_token_limit: false,
        image_bytes: 47_000_000,
        image_side: u32::MAX,
    };
}

pub(super) fn bearer_headers(credential: Option<&Credential>) -> Result<HeaderMap, LlmError> {
    let mut headers = HeaderMap::new();
    if let Some(credential) = credential {
        headers.insert(header::AUTHORIZATION, secret_header("Bearer ", credential)?);
    }
    Ok(headers)
}

/// The value of a header that carries a credential.
pub(super) fn secret_header(
    scheme: &str,
    credential: &Credential,
) -> Result<HeaderValue, LlmError> {
    // A key that was read from a file often ends in a line break.
    let value = format!("{scheme}{}", credential.expose().trim());
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        LlmError::new(
            ErrorClass::Auth,
            "the credential has a control character in it",
        )
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// A JSON object. Unlike `json!`, it moves its values in and does not copy them.
pub(super) fn object<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    let owned = |(name, value): (&str, Value)| (name.to_owned(), value);
    fields.into_iter().map(owned).collect()
}
