//! Language models, each an [`LlmService`](crate::LlmService).
//!
//! | Service | Feature | Speaks to |
//! | --- | --- | --- |
//! | `OpenAi` | `openai` | Chat Completions: OpenAI, Ollama, llama.cpp, vLLM, OpenRouter, Gemini |
//! | `Responses` | `responses` | OpenAI Responses |
//! | `Anthropic` | `anthropic` | Anthropic Messages |
//! | `Agent` | `agent` | a `Router` or a URL of your own, in JSON or server-sent events |
//! | `Transcription` | `transcription` | OpenAI's `/audio/transcriptions`, for recordings |
//! | [`Providers`] | | whichever of several services a prompt names |
//!
//! They sit at the bottom of the model stack, below retry and failover, and also work alone. A call
//! resolves at the first content of the reply, so every failure before that is an `Err` that the
//! layers above can act on. Failures are [`LlmError`](crate::message::LlmError)s.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
//! use tower::{ServiceExt, service_fn};
//! use tower_reply::{BoxError, Prompt, Reply, llm::Providers, message::{ModelChoice, ModelRef}};
//!
//! let says = |text: &'static str| {
//!     service_fn(move |_: Prompt| async move { Ok::<_, BoxError>(Reply::text(text)) })
//! };
//! let llm = Providers::new().with_provider("main", says("one")).with_provider("backup", says("two"));
//!
//! let prompt = Prompt::user("hi").with_model(ModelChoice::new(ModelRef::new("backup", "small")));
//! assert_eq!(llm.oneshot(prompt).await?.into_text().await?, "two");
//! # Ok(()) }
//! ```
#![doc = include_str!("details.md")]

#[cfg(feature = "agent")]
mod agent;
#[cfg(feature = "anthropic")]
mod anthropic;
pub mod lines;
#[cfg(feature = "openai")]
mod openai;
mod providers;
#[cfg(feature = "responses")]
mod responses;
#[cfg(feature = "_llm")]
mod settings;
#[cfg(feature = "transcription")]
mod transcription;
#[cfg(feature = "_llm")]
mod wire;

#[cfg(feature = "agent")]
pub use self::agent::{Agent, AgentApi};
#[cfg(feature = "anthropic")]
pub use self::anthropic::{Anthropic, AnthropicApi};
#[cfg(feature = "openai")]
pub use self::openai::{OpenAi, OpenAiApi};
pub use self::providers::Providers;
#[cfg(feature = "responses")]
pub use self::responses::{Responses, ResponsesApi};
#[cfg(feature = "transcription")]
pub use self::transcription::{Transcription, TranscriptionApi};
#[cfg(feature = "_llm")]
pub use self::{
    settings::{MaxTokensField, ModelSettings, Prices, ThinkControl},
    wire::{Api, Provider},
};
#[doc(no_inline)]
pub use crate::transport::InvalidSetting;
use crate::{
    message::{Error, Reply},
    util::boxed_future,
};

boxed_future! {
    /// The future of a call to a model. It resolves at the first content of the reply.
    ResponseFuture => Result<Reply, Error>
}

#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../../docs/models.md")]
struct Manual;
