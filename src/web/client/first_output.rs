//! Finds out whether the body of a model's 200 begins with output or with an error.
//!
//! Only events that are known to carry nothing are waited past. Anything unknown counts as output,
//! so an API that is not known here streams as it would without the layer.

use std::mem;

use serde::de::IgnoredAny;
use serde_json::Value;

/// The most bytes that are held before a stream's first output. The first events of OpenAI's
/// Responses API repeat the request's instructions and tools.
const MAX_PREAMBLE: usize = 1 << 20;
/// The most bytes that are read of an error. Longer JSON under a 200 is an answer.
pub(crate) const MAX_REPORT: usize = 64 << 10;

/// The types of events that never hold output.
const OPENING_EVENTS: [&str; 6] = [
    "keepalive",
    "message_start",
    "ping",
    "response.created",
    "response.in_progress",
    "response.queued",
];

#[derive(Debug, PartialEq)]
pub(crate) enum BodyStart {
    Output,
    /// The error's text.
    Error(Vec<u8>),
}

/// Reads a body as it grows. It keeps its place, so that no line is read twice.
#[derive(Default)]
pub(crate) struct Scanner {
    /// The first byte that is not blank, and its position.
    first: Option<(usize, u8)>,
    scanned: usize,
    line_start: usize,
    /// The data of the event that is being read.
    data: Vec<u8>,
    is_error_event: bool,
}

impl Scanner {
    /// The most bytes that are worth reading.
    pub(crate) fn cap(&self) -> usize {
        match self.first {
            Some((_, b'{' | b'[')) | None => MAX_REPORT,
            Some(_) => MAX_PREAMBLE,
        }
    }

    /// Takes all of the body so far. `None` while that settles nothing.
    pub(crate) fn scan(&mut self, body: &[u8]) -> Option<BodyStart> {
        if self.first.is_none() {
            // A byte order mark is blank too.
            let is_blank = |byte: &u8| byte.is_ascii_whitespace() || b"\xEF\xBB\xBF".contains(byte);
            self.scanned += body[self.scanned..]
                .iter()
                .take_while(|byte| is_blank(byte))
                .count();
            self.line_start = self.scanned;
            self.first = body.get(self.scanned).map(|&byte| (self.scanned, byte));
        }
        // The content type is no guide: proxies and small servers get it wrong in both directions.
        match self.first? {
            (at, b'{') => self.json(body, at),
            // Gemini wraps an error in an array, and streams an answer as one.
            (at, b'[') => self.json(body, at + 1),
            (_, b':' | b'd' | b'e' | b'i' | b'r') => self.events(body),
            _ => Some(BodyStart::Output),
        }
    }

    /// The body has ended, perhaps without the blank line that ends its last event.
    pub(crate) fn finish(&mut self, body: &[u8]) -> Option<BodyStart> {
        match self.first? {
            (_, b'[') if serde_json::from_slice::<IgnoredAny>(body).is_ok() => {
                Some(BodyStart::Output)
            }
            (_, b'{' | b'[') => None,
            _ => {
                let last = &body[self.line_start..];
                // A line that was cut off in its field's name is not an unknown field.
                let is_cut = b"data".starts_with(last) || b"event".starts_with(last);
                self.line(if is_cut { b"" } else { last })
                    .or_else(|| self.line(b""))
            }
        }
    }

    /// Classifies the first value as soon as it is whole, since more may follow on further lines.
    fn json(&mut self, body: &[u8], start: usize) -> Option<BodyStart> {
        let new = &body[mem::replace(&mut self.scanned, body.len())..];
        memchr::memchr(b'}', new)?;
        let mut values =
            serde_json::Deserializer::from_slice(&body[start..]).into_iter::<IgnoredAny>();
        match values.next()? {
            Err(error) if error.is_eof() => None,
            Err(_) => Some(BodyStart::Output),
            Ok(_) => {
                let value = &body[start..start + values.byte_offset()];
                // Most answers lack the word, and then need not be parsed again.
                let is_error = memchr::memmem::find(value, b"\"error\"").is_some()
                    && serde_json::from_slice(value).is_ok_and(|json| is_error(&json));
                Some(if is_error {
                    BodyStart::Error(value.to_vec())
                } else {
                    BodyStart::Output
                })
            }
        }
    }

    fn events(&mut self, body: &[u8]) -> Option<BodyStart> {
        while let Some(offset) = memchr::memchr2(b'\n', b'\r', &body[self.scanned..]) {
            let end = self.scanned + offset;
            let line = &body[self.line_start..end];
            (self.scanned, self.line_start) = (end + 1, end + 1);
            let is_rest_of_crlf = body[..=end].ends_with(b"\r\n");
            if !is_rest_of_crlf && let Some(opening) = self.line(line) {
                return Some(opening);
            }
        }
        self.scanned = body.len();
        None
    }

    fn line(&mut self, line: &[u8]) -> Option<BodyStart> {
        if line.is_empty() {
            return event(
                mem::take(&mut self.data),
                mem::take(&mut self.is_error_event),
            );
        }
        let (field, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], line[colon + 1..].trim_ascii()),
            None => (line, &[][..]),
        };
        match field {
            // llama.cpp has sent errors in a field of that name.
            b"data" | b"error" => {
                self.is_error_event |= field == b"error";
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.is_error_event = value == b"error",
            b"" | b"id" | b"retry" => {}
            _ => return Some(BodyStart::Output),
        }
        None
    }
}

fn event(data: Vec<u8>, is_named_error: bool) -> Option<BodyStart> {
    if is_named_error {
        return Some(BodyStart::Error(data));
    }
    if data.trim_ascii().is_empty() {
        return None;
    }
    // Vendors write the type first, which spares a tree of an event that repeats all of the tools.
    let kind = data.strip_prefix(b"{\"type\":\"");
    let kind = kind.and_then(|rest| rest.split(|&byte| byte == b'"').next());
    if OPENING_EVENTS
        .iter()
        .any(|known| Some(known.as_bytes()) == kind)
    {
        return None;
    }
    match serde_json::from_slice(data.trim_ascii()) {
        Ok(json) if is_error(&json) => Some(BodyStart::Error(data)),
        Ok(json) if is_preamble(&json) => None,
        // The event was cut off by the end of the body.
        Err(error) if error.is_eof() => None,
        _ => Some(BodyStart::Output),
    }
}

fn is_error(json: &Value) -> bool {
    let choice = &json["choices"][0];
    !is_blank(&json["error"])
        || !is_blank(&choice["error"])
        || choice["finish_reason"] == "error"
        || matches!(json["type"].as_str(), Some("error" | "response.failed"))
}

/// Whether an event only announces the answer. The start of reasoning or of a tool call is more
/// than that: the model is at work, and may now be silent for long.
fn is_preamble(json: &Value) -> bool {
    let is_empty_text = |part: &Value| {
        matches!(part["type"].as_str(), Some("text" | "output_text")) && is_blank(&part["text"])
    };
    if let Some(choices) = json["choices"].as_array() {
        return choices.iter().all(|choice| {
            let delta = choice["delta"].as_object();
            is_blank(&choice["finish_reason"])
                && delta.is_some_and(|delta| {
                    delta
                        .iter()
                        .all(|(name, value)| name == "role" || is_blank(value))
                })
        });
    }
    match json["type"].as_str() {
        Some(kind) if OPENING_EVENTS.contains(&kind) => true,
        Some("content_block_start") => is_empty_text(&json["content_block"]),
        Some("response.content_part.added") => is_empty_text(&json["part"]),
        Some("response.output_item.added") => json["item"]["type"] == "message",
        _ => false,
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}
