use bytes::Bytes;
use serde_json::{Map, Value};

#[cfg(feature = "_vendor")]
use super::Family;
use super::{Call, Decode, Encoded, Limits};
use crate::{
    message::{LlmError, Prompt},
    util::net::AuthScheme,
};

/// What differs from one provider API to the next.
pub(in crate::llm) trait Dialect: 'static {
    /// The provider's name where no target gives one.
    const NAME: &str;
    const BASE_URL: &str;
    /// The least expensive of the vendor's current models.
    const MODEL: &str;
    /// The models whose rows in the table hold in this API.
    #[cfg(feature = "_vendor")]
    const FAMILIES: &[Family] = &[];
    /// Whether it answers a conversation, so that a reply without text is a failure.
    const IS_CHAT: bool = true;
    /// `None` for a service that gets every prompt as it is, and only once.
    const LIMITS: Option<Limits>;
    const AUTH: AuthScheme = AuthScheme::Bearer;
    /// Sent with every request.
    const HEADERS: &[(&str, &str)] = &[];

    type Decoder: Decode;

    /// The path of the API's one endpoint, given the path of the base URL.
    fn path(base: &str) -> String;

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError>;

    /// The content type and the bytes of a request with these fields.
    fn body(fields: Map<String, Value>, _: &Prompt) -> Result<(String, Bytes), LlmError> {
        let json = Value::Object(fields).to_string();
        Ok(("application/json".into(), json.into()))
    }
}
