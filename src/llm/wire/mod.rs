//! What the providers share: everything but the shapes of their requests and events.
#![cfg_attr(
    not(any(feature = "anthropic", feature = "openai")),
    allow(dead_code, unused_imports, reason = "an agent needs only a part")
)]

mod classify;
mod content;
mod endpoint;
mod output;
mod reader;
mod think;
mod url;

use http::{HeaderMap, HeaderValue};
use serde_json::{Map, Value};

pub(super) use self::{
    content::{Image, MISSING_IMAGE, UNSEEN_IMAGE},
    endpoint::{Endpoint, provider},
    output::{Decode, Fault, Output},
    think::nearest_level,
    url::ApiUrl,
};
use super::ModelSettings;
use crate::message::{Credential, ErrorClass, LlmError, Opaque, Prompt, Think};

/// One provider API.
pub(super) trait Dialect: 'static {
    /// The provider's name where no target gives one.
    const NAME: &str;
    const BASE_URL: &str;
    const MODEL: &str;

    type Decoder: Decode + Default;

    /// The path of the API's one endpoint, given the path of the base URL.
    fn path(base: &str) -> String;

    /// The API's own headers, the credential's among them.
    fn headers(credential: Option<&Credential>) -> Result<HeaderMap, LlmError>;

    fn encode(call: &Call<'_>) -> Encoded;
}

/// A prompt, and where it is going.
pub(super) struct Call<'a> {
    pub(super) prompt: &'a Prompt,
    pub(super) model: &'a str,
    pub(super) settings: &'a ModelSettings,
    pub(super) url: &'a ApiUrl,
}

pub(super) struct Encoded {
    pub(super) body: Map<String, Value>,
    /// The level that the model is given, which may not be the one asked for.
    pub(super) think: Option<Think>,
}

impl Call<'_> {
    /// The data, if this server gave it. Another server would refuse its signatures.
    pub(super) fn own<'o>(&self, opaque: &'o Opaque, kind: &str) -> Option<&'o Value> {
        (opaque.kind.split_once('@') == Some((kind, self.url.server()))).then_some(&opaque.data)
    }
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
