//! What Chat Completions and Responses have in common.

use serde_json::{Map, Value};

use super::{Image, MISSING_IMAGE, object, pdf_base64};
use crate::message::{Attachment, Message, Part, Think, ToolCall, ToolResult, Usage};

/// A result finds its call by the id, which some servers leave out.
pub(in crate::llm) fn with_id(mut call: ToolCall) -> ToolCall {
    if call.id.is_empty() {
        call.id = format!("call_{:016x}", fastrand::u64(..));
    }
    call
}

/// A level as OpenAI's APIs name it.
pub(in crate::llm) fn effort(level: Think) -> &'static str {
    match level {
        Think::Off => "none",
        _ => level.as_str(),
    }
}

/// A tool's output, for an API that has no flag for a failure.
pub(in crate::llm) fn labelled_output(result: &ToolResult) -> String {
    let label = if result.is_error { "Error: " } else { "" };
    format!("{label}{}", result.output)
}

/// What the user says in `message`, if it has more than tool results. `text_type` names a text part,
/// `image` makes a part of an image's URL, and `file` one of a PDF's fields.
pub(in crate::llm) fn user_turn(
    message: &Message,
    text_type: &str,
    image: fn(String) -> Value,
    file: fn(Map<String, Value>) -> Value,
) -> Option<Value> {
    let text = |text: &str| object([("type", text_type.into()), ("text", text.into())]).into();
    let parts = message.parts();
    let is_medium = |part: &Part| matches!(part, Part::Image(_) | Part::File(_));
    let content = if parts.iter().any(is_medium) {
        let content = parts.iter().filter_map(|part| match part {
            Part::Text(words) if !words.is_empty() => Some(text(words)),
            Part::Image(attachment) => Some(match Image::of(attachment) {
                Some(loaded) => image(loaded.into_url()),
                None => text(MISSING_IMAGE),
            }),
            Part::File(pdf) => pdf_fields(pdf).map(file),
            _ => None,
        });
        content.collect()
    } else if parts.iter().any(|part| matches!(part, Part::Text(_))) {
        // Not every server takes a list.
        message.text().into()
    } else {
        return None;
    };
    Some(object([("role", "user".into()), ("content", content)]).into())
}

/// The model may see the name, which a stranger chose, and the server wants it to end in `.pdf`.
fn pdf_fields(file: &Attachment) -> Option<Map<String, Value>> {
    const MAX_NAME: usize = 64;
    let name = file.name().filter(|name| !name.is_empty());
    let name = name.unwrap_or("document");
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let plain = |c: char| {
        if c.is_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    let stem: String = stem.chars().take(MAX_NAME).map(plain).collect();
    let url = format!("data:application/pdf;base64,{}", pdf_base64(file)?);
    Some(object([
        ("filename", format!("{stem}.pdf").into()),
        ("file_data", url.into()),
    ]))
}

/// Reads a `usage` object. The two APIs differ only in the names of the `input` and `output` counts.
pub(in crate::llm) fn read_usage(counts: &Value, input: &str, output: &str) -> Option<Usage> {
    let (read, written) = (counts[input].as_u64(), counts[output].as_u64());
    read.or(written)?;
    let detail = |of: &str, name: &str| counts[format!("{of}_details")][name].as_u64();
    let mut usage = Usage::new(read.unwrap_or(0), written.unwrap_or(0));
    usage.cached_tokens = detail(input, "cached_tokens").unwrap_or(0);
    usage.cache_write_tokens = detail(input, "cache_write_tokens").unwrap_or(0);
    usage.reasoning_tokens = detail(output, "reasoning_tokens").unwrap_or(0);
    Some(usage)
}
