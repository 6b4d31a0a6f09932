mod decode;
mod file_type;
mod request;

use bytes::Bytes;
use serde_json::{Map, Value};

use super::wire::{Call, Dialect, Encoded, Limits, Provider, object};
use crate::message::{LlmError, Prompt};

/// OpenAI's `/audio/transcriptions`, which whisper.cpp's server and others speak too.
///
/// It takes a prompt with one [`Part::File`](crate::message::Part::File), a recording of up to 25 MB
/// in memory. The text of its reply is the transcript, which is empty for silence. Retry, failover and
/// a concurrency limit go above it as above any model. `EmptyReplyLayer` does not.
///
/// A base URL is the part before `/audio/transcriptions`. Of its settings it uses the headers, the
/// prices and the body's fields, such as `language`, which become fields of the form.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// # let http = axum::Router::<()>::new().fallback(async || r#"{"text":"Hello"}"#);
/// # let ogg = b"OggS".to_vec();
/// use tower::ServiceExt;
/// use tower_reply::{
///     Prompt,
///     llm::Transcription,
///     message::{Attachment, MediaKind, MediaSource, Message, Part, Role},
/// };
///
/// let transcriber = Transcription::new(http).with_base_url("http://localhost:8080/v1")?;
/// let recording = Attachment::new(MediaKind::Audio, MediaSource::Bytes(ogg.into()));
/// let prompt = Prompt::new([Message::new(Role::User, [Part::File(recording)])]);
/// assert_eq!(transcriber.oneshot(prompt).await?.into_text().await?, "Hello");
/// # Ok(()) }
/// ```
pub type Transcription = Provider<TranscriptionApi>;

/// The [`Api`](super::Api) of [`Transcription`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TranscriptionApi;

impl Dialect for TranscriptionApi {
    const NAME: &str = "openai";
    const BASE_URL: &str = "https://api.openai.com/v1";
    const MODEL: &str = "gpt-transcribe";
    const IS_CHAT: bool = false;
    const LIMITS: Option<Limits> = None;

    type Decoder = decode::Decoder;

    /// The base URL of a provider for chats may have that API's path.
    fn path(base: &str) -> String {
        const PATH: &str = "/audio/transcriptions";
        let base = base.trim_end_matches('/');
        let mut paths = [PATH, "/chat/completions", "/responses"].into_iter();
        let bare = paths.find_map(|path| base.strip_suffix(path));
        format!("{}{PATH}", bare.unwrap_or(base))
    }

    fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
        let fields = object([("model", call.model.into())]);
        Ok(Encoded::new(fields, call.prompt.think()))
    }

    fn body(fields: Map<String, Value>, prompt: &Prompt) -> Result<(String, Bytes), LlmError> {
        request::form(fields, prompt)
    }
}
