use std::num::NonZeroU32;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::decode::THINKING;
use crate::{
    llm::{
        ThinkControl,
        wire::{
            Call, CallIds, EFFORTS, Encoded, Image, MISSING_IMAGE, OPENING, Quirk, nearest_level,
            object, pdf_base64,
        },
    },
    message::{Attachment, Part, Role, Think, Tool},
};

/// Bedrock takes no longer id.
const MAX_CALL_ID: usize = 64;
const MIN_BUDGET: u32 = 1024;
/// The highest `max_tokens` that every thinking model takes.
const THINKING_TOKENS: u32 = 32_000;

/// The API wants a conversation to end with the user. This stands in where it does not.
const CLOSING: &str = "[continue]";

pub(super) fn encode(call: &Call<'_>) -> Encoded {
    let prompt = call.prompt;
    let mut body = object([("model", call.model.into()), ("stream", true.into())]);
    if let Some(system) = prompt.system().filter(|system| !system.trim().is_empty()) {
        body.insert("system".into(), system.into());
    }
    if !call.tools.is_empty() {
        body.insert("tools".into(), call.tools.iter().map(tool).collect());
    }
    let mut prefix = Prefix::new(call, &body);
    body.insert("messages".into(), messages(call, &mut prefix));
    if call.caches(true) {
        // At the top level it marks the last block, so the next turn reads all of this one.
        body.insert("cache_control".into(), json!({ "type": "ephemeral" }));
    }
    let think = add_sampling(&mut body, call);
    Encoded {
        binding: prefix.binding(),
        ..Encoded::new(body, think)
    }
}

/// A digest of the request so far, for a model that binds a thinking block to all before it.
struct Prefix(Option<Sha256>);

impl Prefix {
    fn new(call: &Call<'_>, body: &Map<String, Value>) -> Self {
        let is_bound = call.traits.has(Quirk::BindsThinking);
        // Only a tool loop sends thinking back.
        let tools = body.get("tools").filter(|_| is_bound);
        let start = |tools| json!([body.get("system"), tools]).to_string();
        Self(tools.map(|tools| Sha256::new_with_prefix(start(tools))))
    }

    fn add(&mut self, block: &Value) {
        if let Some(hasher) = &mut self.0 {
            hasher.update(block.to_string());
        }
    }

    fn binding(&self) -> String {
        let binding = |hasher: Sha256| {
            let hex = |byte| format!("{byte:02x}");
            let digits: String = hasher.finalize()[..12].iter().map(hex).collect();
            format!(":{digits}")
        };
        self.0.clone().map(binding).unwrap_or_default()
    }
}

/// Adds thinking, the token limit and the temperature, which constrain each other. Gives the level.
fn add_sampling(body: &mut Map<String, Value>, call: &Call<'_>) -> Option<Think> {
    let (asked, settings, traits) = (call.prompt.think(), call.settings, call.traits);
    let adaptive = match settings.think_control {
        Some(ThinkControl::Adaptive) => true,
        Some(ThinkControl::Budget) => false,
        _ => traits.has(Quirk::Adaptive),
    } != call.adjustments.swaps_think_control;
    let max_tokens = |wanted: u32| {
        let room = settings
            .context_size
            .map_or(u32::MAX, |size| size.get().div_ceil(2));
        let limit = settings
            .max_tokens
            .map_or(wanted.min(room), NonZeroU32::get);
        call.adjustments.token_limit(Some(limit)).unwrap_or(limit)
    };
    let mut levels = call.levels();
    if adaptive {
        levels.retain(|level| EFFORTS.contains(level));
    } else if max_tokens(THINKING_TOKENS) <= MIN_BUDGET {
        levels.clear();
    }
    let level = asked.map(|asked| nearest_level(asked, &levels));

    // A model that is said not to think may not know the field at all.
    let can_think = call.can_think();
    let thinks_by_default = can_think && traits.has(Quirk::ThinksByDefault);
    let answer_tokens = if traits.has(Quirk::ShortAnswers) {
        4096
    } else {
        8192
    };
    let thinks = level.map_or(thinks_by_default, |level| level != Think::Off)
        && (adaptive || !began_without_thinking(&body["messages"]));
    let mut limit = max_tokens(answer_tokens);
    if thinks && adaptive {
        limit = max_tokens(THINKING_TOKENS);
        // Without `display`, newer models think in a silence that looks like a dead connection.
        body.insert(
            "thinking".into(),
            json!({ "type": "adaptive", "display": "summarized" }),
        );
        if let Some(level) = level {
            body.insert("output_config".into(), json!({ "effort": level.as_str() }));
        }
    } else if let Some(level) = level.filter(|_| thinks) {
        limit = max_tokens((budget(level) + answer_tokens).min(THINKING_TOKENS));
        let budget = budget(level).min(limit - limit / 4).max(MIN_BUDGET);
        body.insert(
            "thinking".into(),
            json!({ "type": "enabled", "budget_tokens": budget }),
        );
    } else if level.is_some() && can_think && !traits.has(Quirk::AnswersByDefault) {
        body.insert("thinking".into(), json!({ "type": "disabled" }));
    }
    body.insert("max_tokens".into(), limit.into());
    if let Some(temperature) = call.temperature(thinks).filter(|_| !thinks) {
        body.insert("temperature".into(), temperature.into());
    }
    level
}

/// Whether the model is amid calls whose first has no thinking before it, as when another model or
/// an approval made it. With a budget the API refuses that, so the rest of the turn goes without.
fn began_without_thinking(messages: &Value) -> bool {
    let starts_with = |turn: &Value, kind: &str| turn["content"][0]["type"] == kind;
    let messages = messages.as_array().map_or(&[][..], Vec::as_slice);
    let rounds = messages.rchunks_exact(2);
    let rounds = rounds.take_while(|round| starts_with(&round[1], "tool_result"));
    rounds.last().is_some_and(|first| {
        !starts_with(&first[0], "thinking") && !starts_with(&first[0], "redacted_thinking")
    })
}

fn budget(level: Think) -> u32 {
    match level {
        Think::Off | Think::Minimal => MIN_BUDGET,
        Think::Low => 2048,
        Think::Medium => 8192,
        Think::High => 16_384,
        Think::XHigh => 24_000,
    }
}

fn tool(tool: &Tool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters })
}

/// The conversation from the user's turn to the user's, even once blank blocks are left out.
fn messages(call: &Call<'_>, prefix: &mut Prefix) -> Value {
    let mut turns: Vec<(Role, Vec<Value>)> = Vec::new();
    let mut ids = CallIds::new(CallIds::is_plain::<MAX_CALL_ID>);
    for message in call.messages {
        let role = message.role();
        let thinking = format!("{THINKING}{}", prefix.binding());
        for block in message
            .parts()
            .iter()
            .filter_map(|part| block(call, part, &thinking, &mut ids))
        {
            prefix.add(&block);
            match turns.last_mut() {
                Some((last, blocks)) if *last == role => blocks.push(block),
                _ => turns.push((role, vec![block])),
            }
        }
    }
    if turns.first().is_none_or(|(role, _)| *role != Role::User) {
        turns.insert(0, (Role::User, vec![text(OPENING)]));
    }
    if turns.last().is_some_and(|(role, _)| *role != Role::User) {
        turns.push((Role::User, vec![text(CLOSING)]));
    }
    turns.into_iter().map(turn).collect()
}

fn turn((role, mut blocks): (Role, Vec<Value>)) -> Value {
    let content = match blocks.as_mut_slice() {
        [only] if only["type"] == "text" => only["text"].take(),
        _ => blocks.into(),
    };
    let role = match role {
        Role::User => "user",
        Role::Assistant => "assistant",
    };
    object([("role", role.into()), ("content", content)]).into()
}

/// `thinking` is the kind of the signed blocks that are still valid in this place.
fn block(call: &Call<'_>, part: &Part, thinking: &str, ids: &mut CallIds) -> Option<Value> {
    Some(match part {
        // The API refuses a blank text block.
        Part::Text(blank) if blank.trim().is_empty() => return None,
        Part::Text(words) => text(words),
        Part::Image(attachment) => image(attachment),
        Part::File(file) => document(pdf_base64(file)?),
        Part::ToolCall(tool_call) => {
            let input: Map<_, _> = serde_json::from_str(&tool_call.arguments).unwrap_or_default();
            json!({ "type": "tool_use", "id": ids.for_call(&tool_call.id), "name": tool_call.name, "input": input })
        }
        Part::ToolResult(result) => json!({
            "type": "tool_result",
            "tool_use_id": ids.for_result(),
            "content": result.output,
            "is_error": result.is_error,
        }),
        Part::Opaque(opaque) => call.own(opaque, thinking)?.clone(),
    })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn image(attachment: &Attachment) -> Value {
    let source = match Image::of(attachment) {
        Some(Image::Inline { media_type, base64 }) => object([
            ("type", "base64".into()),
            ("media_type", media_type.into()),
            ("data", base64.into()),
        ]),
        Some(Image::Url(url)) => object([("type", "url".into()), ("url", url.into())]),
        None => return text(MISSING_IMAGE),
    };
    object([("type", "image".into()), ("source", source.into())]).into()
}

fn document(base64: String) -> Value {
    let source = object([
        ("type", "base64".into()),
        ("media_type", "application/pdf".into()),
        ("data", base64.into()),
    ]);
    object([("type", "document".into()), ("source", source.into())]).into()
}
