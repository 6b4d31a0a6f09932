mod decode;
mod request;

use http::{HeaderMap, HeaderValue, header};

use super::wire::{Call, Dialect, Encoded, Family, Limits, provider, secret_header};
use crate::message::{Credential, CredentialKind, LlmError};

/// The kind of [`Opaque`](crate::message::Opaque) data that holds a signed thinking block.
const THINKING: &str = "thinking";

provider! {
    /// Anthropic's Messages API.
    ///
    /// A base URL is the part before `/v1/messages`; one that ends in `/v1` works too.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
    /// # let http = axum::Router::<()>::new().fallback(async || {
    /// #     r#"{"content":[{"type":"text","text":"Hello"}],"stop_reason":"end_turn"}"#
    /// # });
    /// use tower::ServiceExt;
    /// use tower_reply::{Prompt, llm::Anthropic, message::Credential};
    ///
    /// let llm = Anthropic::new(http).with_credential(Credential::api_key("some-key"));
    /// assert_eq!(llm.oneshot(Prompt::user("hi")).await?.into_text().await?, "Hello");
    /// # Ok(()) }
    /// ```
    Anthropic: Messages
}

struct Messages;

impl Dialect for Messages {
    const NAME: &str = "anthropic";
    const BASE_URL: &str = "https://api.anthropic.com";
    const MODEL: &str = Family::DEFAULT_CLAUDE;
    const FAMILIES: &[Family] = &[Family::Claude];
    const LIMITS: Option<Limits> = Some(Limits {
        token_limit_fields: &["max_tokens"],
        requires_token_limit: true,
        image_bytes: 29_000_000,
        image_side: 8000,
    });

    type Decoder = decode::Decoder;

    fn path(base: &str) -> String {
        let base = base.trim_end_matches('/');
        let root = base
            .strip_suffix("/v1/messages")
            .or(base.strip_suffix("/v1"));
        format!("{}/v1/messages", root.unwrap_or(base))
    }

    fn headers(credential: Option<&Credential>) -> Result<HeaderMap, LlmError> {
        let mut headers = HeaderMap::new();
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        match credential {
            Some(key) if key.kind() == CredentialKind::ApiKey => {
                headers.insert("x-api-key", secret_header("", key)?);
            }
            Some(token) => {
                headers.insert(header::AUTHORIZATION, secret_header("Bearer ", token)?);
                headers.insert(
                    "anthropic-beta",
                    HeaderValue::from_static("oauth-2025-04-20"),
                );
            }
            None => {}
        }
        Ok(headers)
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
        Ok(request::encode(call))
    }
}
