//! What the stand-in for a model says.

use bytes::Bytes;
use serde_json::json;

pub const ANSWER: &str = "The room is **1,200 baht** a night, so two nights come to 2,400. Breakfast is \
    included, and is served from seven to ten on the terrace. Shall I hold the room for you?";

/// The answer in OpenAI's dialect, four characters to an event.
pub fn event_stream() -> Bytes {
    let deltas = ANSWER.as_bytes().chunks(4).map(
        |delta| json!({ "choices": [{ "index": 0, "delta": { "content": str::from_utf8(delta).unwrap() } }] }),
    );
    let end = [
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }] }),
        json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 40 } }),
    ];
    let events = deltas.chain(end).map(|event| format!("data: {event}\n\n"));
    (events.collect::<String>() + "data: [DONE]\n\n").into()
}
