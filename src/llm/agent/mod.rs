mod decode;
mod request;

use http::{HeaderMap, HeaderValue, header};

use super::wire::{Call, Dialect, Encoded, Family, Limits, bearer_headers, provider};
use crate::message::{Credential, LlmError};

provider! {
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
    Agent: Protocol
}

struct Protocol;

impl Dialect for Protocol {
    const NAME: &str = "agent";
    // A name that never resolves, so that a forgotten URL sends the conversation nowhere.
    const BASE_URL: &str = "http://agent.invalid";
    const MODEL: &str = "default";
    const FAMILIES: &[Family] = &[];
    const LIMITS: Option<Limits> = None;

    type Decoder = decode::Decoder;

    fn path(base: &str) -> String {
        base.to_owned()
    }

    fn headers(credential: Option<&Credential>) -> Result<HeaderMap, LlmError> {
        let either = HeaderValue::from_static("text/event-stream, application/json");
        let mut headers = bearer_headers(credential)?;
        headers.insert(header::ACCEPT, either);
        Ok(headers)
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
        Ok(request::encode(call))
    }
}
