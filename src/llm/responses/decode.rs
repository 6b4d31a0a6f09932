use std::{borrow::Cow, mem};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    llm::wire::{Decode, DecodeError, Output, finish_reason, read_usage, with_id},
    message::{FinishReason, ToolCall},
};

/// The kind of [`Opaque`](crate::message::Opaque) data that holds an encrypted reasoning item.
pub(super) const REASONING: &str = "reasoning_item";

/// The fields of every event. Those that are not strings in every kind of event are left untyped.
#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(default)]
    delta: Value,
    #[serde(default)]
    item: Value,
    #[serde(default)]
    response: Value,
    error: Option<IgnoredAny>,
}

#[derive(Default)]
pub(in crate::llm) struct Decoder {
    /// Whether the current item has come in deltas. Some servers send an item only whole.
    has_streamed: bool,
    has_items: bool,
    text: Paragraphs,
    reasoning: Paragraphs,
    /// Calls that the end of the reply may have cut, unless it turns out whole.
    doubtful: Vec<ToolCall>,
}

/// Keeps apart the texts of two items, or of two parts of a summary.
#[derive(Default)]
struct Paragraphs {
    has_text: bool,
    has_ended: bool,
}

impl Paragraphs {
    fn next(&mut self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let needs_break = mem::take(&mut self.has_ended) && self.has_text;
        self.has_text = true;
        [if needs_break { "\n\n" } else { "" }, text].concat()
    }
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<(), DecodeError> {
        if data == "[DONE]" {
            // Some gateways add it out of habit, even to a stream that broke.
            return Ok(());
        }
        let frame: Frame<'_> = serde_json::from_str(data)?;
        if frame.error.is_some() || frame.kind == "error" {
            return Err(DecodeError::Reported);
        }
        let delta = frame.delta.as_str().unwrap_or_default();
        match frame.kind.strip_prefix("response.").unwrap_or_default() {
            "output_text.delta" | "refusal.delta" => {
                self.has_streamed = true;
                output.text(self.text.next(delta))?;
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.has_streamed = true;
                output.reasoning(self.reasoning.next(delta));
            }
            "reasoning_summary_part.done" => self.reasoning.has_ended = true,
            "function_call_arguments.delta" => output.hold_text(delta)?,
            "output_item.done" => self.item(&frame.item, output)?,
            status @ ("completed" | "incomplete" | "failed") => {
                self.end(&frame.response, status, output)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &str, output: &mut Output) -> Result<(), DecodeError> {
        let response: Value = serde_json::from_str(body)?;
        if !response["output"].is_array() {
            return Err(DecodeError::Reported);
        }
        self.end(
            &response,
            response["status"].as_str().unwrap_or("completed"),
            output,
        )
    }
}

impl Decoder {
    fn item(&mut self, item: &Value, output: &mut Output) -> Result<(), DecodeError> {
        self.has_items = true;
        let has_streamed = mem::take(&mut self.has_streamed);
        let unseen = |list: &str| {
            let parts = item[list].as_array().filter(|_| !has_streamed);
            let parts = parts.into_iter().flatten();
            parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
        };
        match item["type"].as_str() {
            Some("message") => {
                for text in unseen("content") {
                    output.text(self.text.next(text))?;
                }
                self.text.has_ended = true;
            }
            Some("reasoning") => {
                for text in unseen("summary").chain(unseen("content")) {
                    output.reasoning(self.reasoning.next(text));
                    self.reasoning.has_ended = true;
                }
                self.reasoning.has_ended = true;
                keep_reasoning(item, output)?;
                // A server may report the reasoning as done only after the text has streamed.
                self.has_streamed = self.text.has_text && !self.text.has_ended;
            }
            Some("function_call") => self.call(item, output)?,
            _ => {}
        }
        Ok(())
    }

    fn call(&mut self, item: &Value, output: &mut Output) -> Result<(), DecodeError> {
        let field = |name: &str| item[name].as_str().unwrap_or_default();
        let call = with_id(ToolCall::new(
            field("call_id"),
            field("name"),
            field("arguments"),
        ));
        output.hold(size_of::<ToolCall>() + call.id.len() + call.name.len())?;
        let is_json = serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        if is_json && item["status"] != "incomplete" {
            output.tool_call(call);
        } else {
            output.hold(call.arguments.len())?;
            self.doubtful.push(call);
        }
        Ok(())
    }

    fn end(
        &mut self,
        response: &Value,
        status: &str,
        output: &mut Output,
    ) -> Result<(), DecodeError> {
        let usage = read_usage(&response["usage"], "input_tokens", "output_tokens");
        if let Some(usage) = usage {
            output.usage(usage);
        }
        if status == "failed" || !response["error"].is_null() {
            return Err(DecodeError::Reported);
        }
        if !self.has_items {
            for item in response["output"].as_array().into_iter().flatten() {
                self.item(item, output)?;
            }
        }
        let is_complete = |status: &str| status == "completed";
        let is_complete =
            is_complete(status) && response["status"].as_str().is_none_or(is_complete);
        let is_at_limit =
            usage.is_some_and(|usage| Some(usage.output_tokens) == output.token_limit);
        let reason = if is_complete && is_at_limit {
            // llama.cpp calls a reply complete even when the limit has cut it.
            FinishReason::Length
        } else if is_complete {
            self.doubtful
                .drain(..)
                .for_each(|call| output.tool_call(call));
            FinishReason::Stop
        } else {
            let reason = response["incomplete_details"]["reason"].as_str();
            let reason = reason
                .map(finish_reason)
                .filter(|reason| !reason.is_whole());
            reason.unwrap_or(FinishReason::Other)
        };
        output.finish(reason);
        output.end();
        Ok(())
    }
}

/// Only encrypted reasoning can go back, since the server has kept nothing under the item's id.
fn keep_reasoning(item: &Value, output: &mut Output) -> Result<(), DecodeError> {
    let encrypted = item["encrypted_content"].as_str().unwrap_or_default();
    if !encrypted.is_empty() && item["id"].is_string() {
        let summary = item["summary"].as_array().map_or(&[][..], Vec::as_slice);
        let kept = json!({
            "type": "reasoning", "id": item["id"], "summary": summary, "encrypted_content": encrypted,
        });
        output.hold(kept.to_string().len())?;
        output.opaque(REASONING, kept);
    }
    Ok(())
}
