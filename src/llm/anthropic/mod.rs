mod decode;
mod request;

use super::wire::{Call, Dialect, Encoded, Family, Limits, Provider};
use crate::{message::LlmError, transport::AuthScheme};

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
pub type Anthropic = Provider<AnthropicApi>;

/// The [`Api`](super::Api) of [`Anthropic`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AnthropicApi;

impl Dialect for AnthropicApi {
    const NAME: &str = "anthropic";
    const BASE_URL: &str = "https://api.anthropic.com";
    const MODEL: &str = "claude-haiku-5-5";
    const FAMILIES: &[Family] = &[Family::Claude];
    const LIMITS: Option<Limits> = Some(Limits {
        token_limit_fields: &["max_tokens"],
        requires_token_limit: true,
        media_bytes: 29_000_000,
        pdf_pages: |context_size| match context_size {
            Some(1_000_000..) => 600,
            _ => 100,
        },
        image_side: 8000,
    });
    const AUTH: AuthScheme = AuthScheme::Anthropic;
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

    type Decoder = decode::Decoder;

    fn path(base: &str) -> String {
        let base = base.trim_end_matches('/');
        let root = base
            .strip_suffix("/v1/messages")
            .or(base.strip_suffix("/v1"));
        format!("{}/v1/messages", root.unwrap_or(base))
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
        Ok(request::encode(call))
    }
}
