use std::num::NonZeroU32;

use serde_json::{Map, Value, json};

use super::{
    THINKING,
    models::{EFFORTS, Traits, Unasked},
};
use crate::{
    llm::{
        ModelSettings, ThinkControl,
        wire::{Call, Encoded, Image, MISSING_IMAGE, UNSEEN_IMAGE, nearest_level, object},
    },
    message::{Attachment, Part, Role, Think, Tool},
};

const MIN_BUDGET: u32 = 1024;
/// The highest `max_tokens` that every thinking model takes.
const THINKING_TOKENS: u32 = 32_000;

/// The API wants a conversation to begin and end with the user. These stand in where it does not.
const OPENING: &str = "[start of the conversation]";
const CLOSING: &str = "[continue]";

pub(super) fn encode(call: &Call<'_>) -> Encoded {
    let Call {
        prompt, settings, ..
    } = call;
    let mut body = object([
        ("model", call.model.into()),
        ("stream", true.into()),
        ("messages", messages(call)),
    ]);
    if let Some(system) = prompt.system().filter(|system| !system.trim().is_empty()) {
        body.insert("system".into(), system.into());
    }
    if !prompt.tools().is_empty() {
        body.insert("tools".into(), prompt.tools().iter().map(tool).collect());
    }
    let think = add_sampling(&mut body, prompt.think(), Traits::of(call.model), settings);
    Encoded { body, think }
}

/// Adds thinking, the token limit and the temperature, which constrain each other. Gives the level.
fn add_sampling(
    body: &mut Map<String, Value>,
    asked: Option<Think>,
    traits: Traits,
    settings: &ModelSettings,
) -> Option<Think> {
    let adaptive = match settings.think_control {
        Some(ThinkControl::Adaptive) => true,
        Some(ThinkControl::Budget) => false,
        _ => traits.adaptive,
    };
    let max_tokens = |wanted: u32| {
        let room = settings
            .context_size
            .map_or(u32::MAX, |size| size.get().div_ceil(2));
        settings
            .max_tokens
            .map_or(wanted.min(room), NonZeroU32::get)
    };
    let mut levels = settings
        .think_levels
        .as_deref()
        .unwrap_or(traits.levels)
        .to_vec();
    if adaptive {
        levels.retain(|level| EFFORTS.contains(level));
    } else if max_tokens(THINKING_TOKENS) <= MIN_BUDGET {
        levels.clear();
    }
    let level = asked.map(|asked| nearest_level(asked, &levels));

    // A model that is said not to think may not know the field at all.
    let unasked = match settings.think_levels.as_deref() {
        Some(levels) if levels.iter().all(|&level| level == Think::Off) => Unasked::Answers,
        _ => traits.unasked,
    };
    let thinks = level.map_or(unasked == Unasked::Thinks, |level| level != Think::Off);
    let mut limit = max_tokens(traits.answer_tokens);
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
        limit = max_tokens((budget(level) + traits.answer_tokens).min(THINKING_TOKENS));
        let budget = budget(level).min(limit - limit / 4).max(MIN_BUDGET);
        body.insert(
            "thinking".into(),
            json!({ "type": "enabled", "budget_tokens": budget }),
        );
    } else if level.is_some() && unasked != Unasked::Answers {
        body.insert("thinking".into(), json!({ "type": "disabled" }));
    }
    body.insert("max_tokens".into(), limit.into());
    if let Some(temperature) = settings
        .temperature
        .filter(|_| traits.takes_temperature && !thinks)
    {
        body.insert("temperature".into(), temperature.into());
    }
    level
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

/// The conversation as turns that alternate, from the user's to the user's.
fn messages(call: &Call<'_>) -> Value {
    let mut turns: Vec<(Role, Vec<Value>)> = Vec::new();
    for message in call.prompt.messages() {
        let role = message.role();
        for block in message.parts().iter().filter_map(|part| block(call, part)) {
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
    // Tool results must lead their turn.
    blocks.sort_by_key(|block| block["type"] != "tool_result");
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

fn block(call: &Call<'_>, part: &Part) -> Option<Value> {
    Some(match part {
        // The API refuses a blank text block.
        Part::Text(blank) if blank.trim().is_empty() => return None,
        Part::Text(words) => text(words),
        Part::Image(_) if !call.settings.takes_images() => text(UNSEEN_IMAGE),
        Part::Image(attachment) => image(attachment),
        Part::ToolCall(tool_call) => {
            let input: Map<_, _> = serde_json::from_str(&tool_call.arguments).unwrap_or_default();
            json!({ "type": "tool_use", "id": tool_id(&tool_call.id), "name": tool_call.name, "input": input })
        }
        Part::ToolResult(result) => json!({
            "type": "tool_result",
            "tool_use_id": tool_id(&result.call_id),
            "content": result.output,
            "is_error": result.is_error,
        }),
        Part::Opaque(opaque) => call.own(opaque, THINKING)?.clone(),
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

/// After a failover the id is another provider's, and may have characters that this API refuses.
fn tool_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
