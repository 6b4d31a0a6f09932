mod decode;
mod request;

use super::wire::{Call, Dialect, Encoded, Family, Limits, Provider};
use crate::message::LlmError;

/// OpenAI's Responses API, the only one in which its current models think and use tools at once.
///
/// It is stateless: each request carries the whole conversation, and asks OpenAI to store
/// nothing. A base URL is the part before `/responses`, and usually ends in `/v1`.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// # let http = axum::Router::<()>::new().fallback(async || {
/// #     r#"{"output":[{"type":"message","content":[{"type":"output_text","text":"Hello"}]}]}"#
/// # });
/// use tower::ServiceExt;
/// use tower_reply::{Prompt, llm::Responses, message::Credential};
///
/// let llm = Responses::new(http).with_credential(Credential::api_key("some-key"));
/// assert_eq!(llm.oneshot(Prompt::user("hi")).await?.into_text().await?, "Hello");
/// # Ok(()) }
/// ```
pub type Responses = Provider<ResponsesApi>;

/// The [`Api`](super::Api) of [`Responses`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ResponsesApi;

impl Dialect for ResponsesApi {
    const NAME: &str = "openai";
    const BASE_URL: &str = "https://api.openai.com/v1";
    const MODEL: &str = "gpt-6-luna";
    const FAMILIES: &[Family] = &[Family::Gpt, Family::OSeries];
    const LIMITS: Option<Limits> = Some(Limits {
        token_limit_fields: &["max_output_tokens"],
        ..Limits::OPENAI
    });

    type Decoder = decode::Decoder;

    fn path(base: &str) -> String {
        let base = base.trim_end_matches('/');
        format!("{}/responses", base.trim_end_matches("/responses"))
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
        Ok(request::encode(call))
    }
}
