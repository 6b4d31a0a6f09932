use bytes::Bytes;
use serde_json::{Map, Value};

use super::file_type;
use crate::{
    message::{ErrorClass, LlmError, MediaSource, Message, Part, Prompt},
    util::multipart,
};

/// The most that OpenAI takes.
const MAX_BYTES: usize = 25 << 20;

/// The content type and the bytes of the form.
pub(super) fn form(
    fields: Map<String, Value>,
    prompt: &Prompt,
) -> Result<(String, Bytes), LlmError> {
    let invalid = |problem| Err(LlmError::new(ErrorClass::Format, problem));
    let parts = prompt.messages().iter().flat_map(Message::parts);
    let mut files = parts.filter(|part| matches!(part, Part::File(_)));
    let (Some(Part::File(recording)), None) = (files.next(), files.next()) else {
        return invalid("the prompt must have exactly one recording");
    };
    let MediaSource::Bytes(data) = recording.source() else {
        return invalid("the recording is not in memory");
    };
    if data.len() > MAX_BYTES {
        return invalid("the recording is larger than 25 MB");
    }
    let mut texts = Vec::new();
    for (name, value) in fields {
        add_field(&mut texts, name, value);
    }
    let texts: Vec<_> = texts.iter().map(|(name, text)| (&**name, text)).collect();
    let (extension, media_type) = file_type::of(recording, data);
    // The sender's own name for it is of no use to the server.
    let name = format!("recording.{extension}");
    Ok(multipart(&texts, "file", &name, media_type, data))
}

/// Spells lists and objects as OpenAI's clients do: `name[]` and `name[key]`.
fn add_field(texts: &mut Vec<(String, String)>, name: String, value: Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_field(texts, format!("{name}[]"), item);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                add_field(texts, format!("{name}[{key}]"), value);
            }
        }
        Value::String(text) => texts.push((name, text)),
        other => texts.push((name, other.to_string())),
    }
}
