mod decode;
mod request;

use super::wire::{Call, Dialect, Encoded, Family, Limits, Provider};
use crate::message::LlmError;

/// OpenAI's Chat Completions API, which Ollama, llama.cpp, vLLM, OpenRouter and Gemini speak too.
///
/// A base URL is the part before `/chat/completions`, and usually ends in `/v1`.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// # let http = axum::Router::<()>::new().fallback(async || {
/// #     r#"data: {"choices":[{"delta":{"content":"Hello"},"finish_reason":"stop"}]}"#
/// # });
/// use tower::ServiceExt;
/// use tower_reply::{Prompt, llm::OpenAi, message::Credential};
///
/// let llm = OpenAi::new(http)
///     .with_base_url("http://localhost:8080/v1")?
///     .with_model("some-model")
///     .with_credential(Credential::api_key("some-key"));
/// assert_eq!(llm.oneshot(Prompt::user("hi")).await?.into_text().await?, "Hello");
/// # Ok(()) }
/// ```
pub type OpenAi = Provider<OpenAiApi>;

/// The [`Api`](super::Api) of [`OpenAi`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OpenAiApi;

impl Dialect for OpenAiApi {
    const NAME: &str = "openai";
    const BASE_URL: &str = "https://api.openai.com/v1";
    const MODEL: &str = "gpt-6-luna";
    const FAMILIES: &[Family] = &[Family::Gpt, Family::OSeries, Family::Gemini];
    const LIMITS: Option<Limits> = Some(Limits::OPENAI);

    type Decoder = decode::Decoder;

    fn path(base: &str) -> String {
        let base = base.trim_end_matches('/');
        format!(
            "{}/chat/completions",
            base.trim_end_matches("/chat/completions")
        )
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
        request::encode(call)
    }
}
