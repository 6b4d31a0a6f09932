use std::mem;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use crate::{
    llm::wire::{Decode, DecodeError, Output, finish_reason, object, read_usage, with_id},
    message::{FinishReason, ToolCall},
};

/// The kinds of [`Opaque`](crate::message::Opaque) data in this dialect.
pub(super) const REASONING_DETAILS: &str = "reasoning_details";
pub(super) const EXTRA_CONTENT: &str = "extra_content";

const MAX_TOOL_CALLS: usize = 1024;

// Servers differ in what they leave out and what they set to null, so everything is optional.
// The large parts are boxed, because the parser moves these many times for each token.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Box<Value>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<u64>,
    delta: Option<Box<Delta>>,
    message: Option<Box<Delta>>,
    finish_reason: Option<String>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning: Option<Value>,
    reasoning_content: Option<Value>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Default)]
pub(in crate::llm) struct Decoder {
    calls: Vec<PartialCall>,
    reasoning_details: Vec<Map<String, Value>>,
}

struct PartialCall {
    index: Option<u64>,
    call: ToolCall,
    extra_content: Option<Value>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<(), DecodeError> {
        if data == "[DONE]" {
            // Some servers give no reason. One that broke off would not have got this far.
            self.finish(FinishReason::Stop, output);
            output.end();
            return Ok(());
        }
        self.chunk(serde_json::from_str(data)?, output)
    }

    fn whole(&mut self, body: &str, output: &mut Output) -> Result<(), DecodeError> {
        match serde_json::from_str(body)? {
            Chunk { choices: None, .. } => Err(DecodeError::Reported),
            chunk => {
                self.chunk(chunk, output)?;
                // JSON that parses was not cut, so it needs no finish reason to prove that.
                self.finish(FinishReason::Stop, output);
                Ok(())
            }
        }
    }
}

impl Decoder {
    fn chunk(&mut self, chunk: Chunk, output: &mut Output) -> Result<(), DecodeError> {
        if chunk.error.is_some() {
            return Err(DecodeError::Reported);
        }
        if let Some(counts) = chunk.usage
            && let Some(usage) = read_usage(&counts, "prompt_tokens", "completion_tokens")
        {
            output.usage(usage);
        }
        let mut choices = chunk.choices.into_iter().flatten();
        let Some(choice) = choices.find(|choice| choice.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        let reason = choice.finish_reason.filter(|reason| !reason.is_empty());
        if choice.error.is_some() || reason.as_deref() == Some("error") {
            return Err(DecodeError::Reported);
        }
        if let Some(delta) = choice.delta.or(choice.message) {
            self.delta(*delta, output)?;
        }
        if let Some(reason) = reason {
            self.finish(finish_reason(&reason), output);
        }
        Ok(())
    }

    fn delta(&mut self, delta: Delta, output: &mut Output) -> Result<(), DecodeError> {
        // A server that sends both fields sends the same text twice.
        let [reasoning, alias] = [delta.reasoning, delta.reasoning_content].map(text_of);
        output.reasoning(if reasoning.is_empty() {
            alias
        } else {
            reasoning
        });
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.reasoning_detail(detail, output)?;
        }
        match delta.content {
            Some(Value::Array(blocks)) => blocks.into_iter().try_for_each(|b| block(b, output))?,
            content => output.text(text_of(content))?,
        }
        output.text(delta.refusal.unwrap_or_default())?;
        for call in delta.tool_calls.into_iter().flatten() {
            self.call_delta(call, output)?;
        }
        Ok(())
    }

    /// A block arrives in fragments, and its signature holds only for the whole.
    fn reasoning_detail(
        &mut self,
        fragment: Map<String, Value>,
        output: &mut Output,
    ) -> Result<(), DecodeError> {
        let continued = self.reasoning_details.last_mut().filter(|block| {
            let kind = block.get("type").and_then(Value::as_str);
            matches!(kind, Some("reasoning.text" | "reasoning.summary"))
                && ["type", "index"]
                    .iter()
                    .all(|key| block.get(*key) == fragment.get(*key))
        });
        let Some(block) = continued else {
            output.hold(serde_json::to_string(&fragment)?.len() + size_of::<Value>())?;
            self.reasoning_details.push(fragment);
            return Ok(());
        };
        for (key, value) in fragment {
            match (block.get_mut(&key), value) {
                (Some(Value::String(text)), Value::String(more))
                    if key == "text" || key == "summary" =>
                {
                    output.hold_text(&more)?;
                    text.push_str(&more);
                }
                (Some(known), value) if *known == value || value.is_null() || value == "" => {}
                (_, value) => {
                    output.hold(key.len() + value.to_string().len())?;
                    block.insert(key, value);
                }
            }
        }
        Ok(())
    }

    fn call_delta(&mut self, delta: CallDelta, output: &mut Output) -> Result<(), DecodeError> {
        let id = delta.id.unwrap_or_default();
        let function = delta.function.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        // Gemini gives every call the same index or none, so a name can also begin a new call.
        let continues = |partial: &PartialCall| {
            let same_call = if id.is_empty() {
                delta.index.is_some()
            } else {
                partial.call.id == id
            };
            partial.index == delta.index && (name.is_empty() || same_call)
        };
        let position = match self.calls.iter().rposition(continues) {
            Some(position) => position,
            None if self.calls.len() == MAX_TOOL_CALLS => return Err(DecodeError::TooLarge),
            None => {
                output.hold(id.len())?;
                self.calls.push(PartialCall {
                    index: delta.index,
                    call: ToolCall::new(id, "", ""),
                    extra_content: None,
                });
                self.calls.len() - 1
            }
        };
        let partial = &mut self.calls[position];
        let arguments = match function.arguments {
            Some(Value::String(arguments)) => arguments,
            Some(parsed) => parsed.to_string(),
            None => String::new(),
        };
        // Some servers repeat the name with each delta.
        if partial.call.name.is_empty() {
            output.hold(name.len())?;
            partial.call.name = name;
        }
        output.hold_text(&arguments)?;
        partial.call.arguments.push_str(&arguments);
        if let Some(extra) = delta.extra_content {
            output.hold(extra.to_string().len())?;
            partial.extra_content = Some(extra);
        }
        Ok(())
    }

    fn finish(&mut self, reason: FinishReason, output: &mut Output) {
        let mut calls = mem::take(&mut self.calls);
        if !reason.is_whole() {
            // The last call may have been cut, and half a call must not be run.
            calls.pop_if(|last| serde_json::from_str::<IgnoredAny>(&last.call.arguments).is_err());
        }
        if !calls.is_empty() && !self.reasoning_details.is_empty() {
            output.opaque(
                REASONING_DETAILS,
                mem::take(&mut self.reasoning_details).into(),
            );
        }
        for partial in calls {
            let call = with_id(partial.call);
            if let Some(extra) = partial.extra_content {
                output.opaque(EXTRA_CONTENT, object([(&call.id, extra)]).into());
            }
            output.tool_call(call);
        }
        output.finish(reason);
    }
}

/// Mistral's content is a list, in which the thinking has blocks of its own.
fn block(mut block: Value, output: &mut Output) -> Result<(), DecodeError> {
    let is_reasoning = matches!(block["type"].as_str(), Some("thinking" | "reasoning"));
    let mut field = |name: &str| text_of(block.get_mut(name).map(Value::take));
    if is_reasoning {
        output.reasoning(field("thinking") + &field("text"));
        Ok(())
    } else {
        output.text(field("text"))
    }
}

/// A string, or the text in a list of parts.
fn text_of(content: Option<Value>) -> String {
    match content {
        Some(Value::String(text)) => text,
        Some(Value::Array(parts)) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        _ => String::new(),
    }
}
