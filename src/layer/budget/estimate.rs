//! Rough sizes in tokens, for what no server has counted.

use std::time::Duration;

use serde_json::Value;

use crate::message::{Attachment, Event, Message, Part, Prompt};

const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: u64 = 1_500;
/// This makes a minute of a voice note at 16 kbit/s 1,000 tokens. The length that a message states
/// is not used, since its sender may choose it.
const AUDIO_BYTES_PER_TOKEN: usize = 120;
/// More than most models write, and still little for a call that is stopped after some seconds.
const TOKENS_PER_SECOND: u64 = 200;

/// What a model may have written in `time`.
pub(super) fn tokens_of_time(time: Duration) -> u64 {
    (time.as_millis() as u64).saturating_mul(TOKENS_PER_SECOND) / 1_000
}

pub(super) fn tokens_of_text(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// At least one, so that no call is free.
pub(super) fn tokens_of_prompt(prompt: &Prompt) -> u64 {
    let mut bytes = prompt.system().map_or(0, str::len);
    for tool in prompt.tools() {
        bytes += tool.name.len() + tool.description.len() + bytes_of_json(&tool.parameters);
    }
    let parts = prompt.messages().iter().flat_map(Message::parts);
    let tokens = parts.map(tokens_of_part);
    tokens
        .fold(tokens_of_text(bytes), u64::saturating_add)
        .max(1)
}

/// The bytes that the model has written for `event`.
pub(super) fn bytes_of_event(event: &Event) -> usize {
    match event {
        Event::Text(text) | Event::Reasoning(text) => text.len(),
        Event::ToolCall(call) => call.name.len() + call.arguments.len(),
        _ => 0,
    }
}

fn tokens_of_part(part: &Part) -> u64 {
    match part {
        Part::Text(text) => tokens_of_text(text.len()),
        Part::Image(_) => TOKENS_PER_IMAGE,
        Part::File(file) => tokens_of_file(file),
        Part::ToolCall(call) => tokens_of_text(call.name.len() + call.arguments.len()),
        Part::ToolResult(result) => tokens_of_text(result.output.len()),
        Part::Opaque(_) => 0,
    }
}

fn tokens_of_file(file: &Attachment) -> u64 {
    match (file.text(), file.pages()) {
        (Some(text), _) if !text.is_empty() => tokens_of_text(text.len()),
        (_, Some(pages)) => TOKENS_PER_IMAGE * u64::from(pages),
        _ if file.media_type() == Some("application/pdf") => TOKENS_PER_IMAGE,
        _ => file.size().div_ceil(AUDIO_BYTES_PER_TOKEN) as u64,
    }
}

fn bytes_of_json(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(bytes_of_json).sum(),
        Value::Object(table) => (table.iter())
            .map(|(key, value)| key.len() + bytes_of_json(value))
            .sum(),
        _ => BYTES_PER_TOKEN,
    }
}
