mod decode;
mod request;

use super::wire::{Call, Dialect, Encoded, Limits, Provider};
use crate::message::LlmError;

/// An HTTP service of your own as the model: an `axum::Router`, or a URL.
///
/// It is posted the conversation as JSON, with the latest message as `text`. It answers
/// `{"text": "…"}`, or streams such objects as server-sent events and ends with `{"done": true}`.
/// `docs/existing-services.md` has every field.
///
/// A base URL is the whole endpoint. Without one it posts to `/`, which suits a `Router`.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// use axum::{Json, Router, routing::post};
/// use serde_json::{Value, json};
/// use tower::ServiceExt;
/// use tower_reply::{Prompt, llm::Agent};
///
/// let echo = async |Json(turn): Json<Value>| Json(json!({ "text": turn["text"] }));
/// let llm = Agent::new(Router::new().route("/", post(echo)));
/// assert_eq!(llm.oneshot(Prompt::user("hi")).await?.into_text().await?, "hi");
/// # Ok(()) }
/// ```
pub type Agent = Provider<AgentApi>;

/// The [`Api`](super::Api) of [`Agent`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AgentApi;

impl Dialect for AgentApi {
    const NAME: &str = "agent";
    // A name that never resolves, so that a forgotten URL sends the conversation nowhere.
    const BASE_URL: &str = "http://agent.invalid";
    const MODEL: &str = "default";
    const LIMITS: Option<Limits> = None;
    const HEADERS: &[(&str, &str)] = &[("accept", "text/event-stream, application/json")];

    type Decoder = decode::Decoder;

    fn path(base: &str) -> String {
        base.to_owned()
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
        Ok(request::encode(call))
    }
}
