use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    llm::wire::{Decode, DecodeError, Output, finish_reason},
    message::{FinishReason, ToolCall, Usage},
};

/// The kind of [`Opaque`](crate::message::Opaque) data that holds a signed thinking block.
pub(super) const THINKING: &str = "thinking";

/// The fields of every event. A flat struct skips unknown events and needs no buffering.
#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(default)]
    index: u64,
    message: Option<Box<Message>>,
    content_block: Option<Value>,
    delta: Option<Delta>,
    usage: Option<Counts>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<Vec<Value>>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    #[serde(rename = "cache_creation_input_tokens")]
    cache_written: Option<u64>,
    #[serde(rename = "cache_read_input_tokens")]
    cache_read: Option<u64>,
    output_tokens: Option<u64>,
}

#[derive(Default)]
pub(in crate::llm) struct Decoder {
    open: BTreeMap<u64, Block>,
    /// Calls with no arguments, or none that are JSON. The limit may have cut them, unless another
    /// block follows.
    doubtful: Vec<ToolCall>,
    counts: Counts,
    stop_reason: Option<FinishReason>,
}

/// A content block that is of use only once it is whole.
enum Block {
    Thinking {
        text: String,
        signature: String,
    },
    Tool {
        call: ToolCall,
        initial_input: String,
    },
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<(), DecodeError> {
        if data == "[DONE]" {
            // Some gateways add it out of habit.
            return Ok(());
        }
        let frame: Frame<'_> = match serde_json::from_str(data) {
            Ok(frame) => frame,
            Err(_) if is_of_unknown_kind(data) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        if frame.error.is_some() {
            return Err(DecodeError::Reported);
        }
        match (&*frame.kind, frame.delta) {
            ("content_block_delta", Some(delta)) => self.delta(frame.index, delta, output)?,
            ("content_block_start", _) => {
                self.start(frame.index, frame.content_block.unwrap_or_default(), output)?;
            }
            ("content_block_stop", _) => self.stop(frame.index, output),
            ("message_start", _) => {
                self.count(frame.message.and_then(|message| message.usage), output)
            }
            ("message_delta", delta) => {
                let reason = delta.and_then(|delta| delta.stop_reason);
                self.stop_reason = reason.as_deref().map(finish_reason).or(self.stop_reason);
                self.count(frame.usage, output);
            }
            ("message_stop", _) => self.end(output),
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &str, output: &mut Output) -> Result<(), DecodeError> {
        let message: Message = serde_json::from_str(body)?;
        for block in message.content.ok_or(DecodeError::Reported)? {
            self.start(0, block, output)?;
            self.stop(0, output);
        }
        self.count(message.usage, output);
        self.stop_reason = message.stop_reason.as_deref().map(finish_reason);
        self.end(output);
        Ok(())
    }
}

/// A new kind of event may use a known field's name for something else.
fn is_of_unknown_kind(data: &str) -> bool {
    const KNOWN: [&str; 3] = ["message_", "content_block_", "error"];
    let event: Value = serde_json::from_str(data).unwrap_or_default();
    let kind = event["type"].as_str();
    kind.is_some_and(|kind| !KNOWN.iter().any(|known| kind.starts_with(known)))
}

impl Decoder {
    fn start(&mut self, index: u64, block: Value, output: &mut Output) -> Result<(), DecodeError> {
        self.pass_doubtful(output);
        let field = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
        let opened = match block["type"].as_str() {
            Some("text") => return output.text(field("text")),
            Some("thinking") => {
                output.reasoning(field("thinking"));
                Some(Block::Thinking {
                    text: field("thinking"),
                    signature: field("signature"),
                })
            }
            Some("tool_use") => Some(Block::Tool {
                call: ToolCall::new(field("id"), field("name"), ""),
                initial_input: block.get("input").map(Value::to_string).unwrap_or_default(),
            }),
            Some("redacted_thinking") => None,
            _ => return Ok(()),
        };
        output.hold(block.to_string().len())?;
        match opened {
            Some(opened) => drop(self.open.insert(index, opened)),
            None => output.opaque(THINKING, block),
        }
        Ok(())
    }

    fn delta(&mut self, index: u64, delta: Delta, output: &mut Output) -> Result<(), DecodeError> {
        let mut append = |whole: &mut String, more: Option<&str>| {
            whole.push_str(more.unwrap_or_default());
            output.hold_text(more.unwrap_or_default())
        };
        match self.open.get_mut(&index) {
            Some(Block::Thinking { text, signature }) => {
                append(text, delta.thinking.as_deref())?;
                append(signature, delta.signature.as_deref())?;
            }
            Some(Block::Tool { call, .. }) => {
                append(&mut call.arguments, delta.partial_json.as_deref())?
            }
            None => {}
        }
        output.reasoning(delta.thinking.unwrap_or_default());
        output.text(delta.text.unwrap_or_default())
    }

    fn stop(&mut self, index: u64, output: &mut Output) {
        match self.open.remove(&index) {
            Some(Block::Thinking { text, signature }) => {
                let block = json!({ "type": "thinking", "thinking": text, "signature": signature });
                output.opaque(THINKING, block);
            }
            Some(Block::Tool {
                mut call,
                initial_input,
            }) => {
                if call.arguments.trim().is_empty() {
                    // A streamed call opens with `{}`, whatever is to follow.
                    if initial_input == "{}" {
                        return self.doubtful.push(call);
                    }
                    call.arguments = initial_input;
                }
                match serde_json::from_str::<IgnoredAny>(&call.arguments) {
                    Ok(_) => output.tool_call(call),
                    Err(_) => self.doubtful.push(call),
                }
            }
            None => {}
        }
    }

    fn pass_doubtful(&mut self, output: &mut Output) {
        for call in self.doubtful.drain(..) {
            output.tool_call(call);
        }
    }

    /// Counts are cumulative, and the input leaves out what was cached.
    fn count(&mut self, latest: Option<Counts>, output: &mut Output) {
        let Some(latest) = latest else { return };
        let counts = &mut self.counts;
        let update = |count: &mut Option<u64>, latest: Option<u64>| {
            *count = latest.or(*count);
            count.unwrap_or(0)
        };
        let fresh = update(&mut counts.input_tokens, latest.input_tokens);
        let written = update(&mut counts.cache_written, latest.cache_written);
        let read = update(&mut counts.cache_read, latest.cache_read);
        let produced = update(&mut counts.output_tokens, latest.output_tokens);
        let mut usage = Usage::new(fresh.saturating_add(written).saturating_add(read), produced);
        usage.cached_tokens = read;
        usage.cache_write_tokens = written;
        output.usage(usage);
    }

    fn end(&mut self, output: &mut Output) {
        output.end();
        let reason = self.stop_reason.unwrap_or(FinishReason::Stop);
        if reason.is_whole() {
            while let Some(&index) = self.open.keys().next() {
                self.stop(index, output);
            }
            self.pass_doubtful(output);
        }
        output.finish(reason);
    }
}
