use serde_json::{Map, Value, json};

use super::decode::{EXTRA_CONTENT, REASONING_DETAILS};
use crate::{
    llm::{
        MaxTokensField, ThinkControl,
        wire::{
            Call, CallIds, Encoded, Family, Quirk, effort, labelled_output, nearest_level, object,
            user_turn,
        },
    },
    message::{ErrorClass, LlmError, Message, Part, Role, Think, Tool},
};

const MAX_CALL_ID: usize = 40;
/// The names of Mistral's models have one of these. Their template is as strict on any server.
const MISTRAL_NAMES: [&str; 3] = ["stral", "mixtral", "pixtral"];

/// Gemini takes this in place of its signature, on a call that another model made.
const STAND_IN_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn encode(call: &Call<'_>) -> Result<Encoded, LlmError> {
    let prompt = call.prompt;
    let is_openai = call.url.is_at_openai()
        || matches!(call.traits.family, Some(Family::Gpt | Family::OSeries));
    let mut body = object([
        ("model", call.model.into()),
        ("stream", true.into()),
        ("stream_options", json!({ "include_usage": true })),
        ("messages", messages(call).into()),
    ]);
    if !call.tools.is_empty() {
        body.insert("tools".into(), call.tools.iter().map(tool).collect());
    }
    if let Some(tokens) = call.token_limit() {
        let field = match call.settings.max_tokens_field {
            Some(MaxTokensField::MaxCompletionTokens) => "max_completion_tokens",
            None if is_openai => "max_completion_tokens",
            Some(MaxTokensField::MaxTokens) | None => "max_tokens",
        };
        body.insert(field.into(), tokens.into());
    }
    let think = level(call)?;
    if let Some(level) = think.filter(|_| call.can_think()) {
        add_think(&mut body, level, call);
    }
    if let Some(temperature) = call.temperature(think != Some(Think::Off)) {
        body.insert("temperature".into(), temperature.into());
    }
    // Other servers may refuse a field that they do not know, and not say which.
    if call.url.is_at("openrouter.ai") && call.model.contains("claude") && call.caches(true) {
        body.insert("cache_control".into(), json!({ "type": "ephemeral" }));
    } else if let Some(key) = prompt.cache_key().filter(|_| call.caches(is_openai)) {
        body.insert("prompt_cache_key".into(), key.into());
    }
    Ok(Encoded::new(body, think))
}

fn level(call: &Call<'_>) -> Result<Option<Think>, LlmError> {
    if call.traits.has(Quirk::ToolsExcludeThinking) && !call.tools.is_empty() {
        if call.levels().contains(&Think::Off) {
            return Ok(Some(Think::Off));
        }
        // A proxy may well pass the request on to Responses.
        if call.url.is_at_openai() {
            let problem = format!(
                "{} takes tools only in the Responses API: use `api = \"responses\"` or `llm::Responses`",
                call.model
            );
            return Err(LlmError::new(ErrorClass::Format, problem));
        }
    }
    Ok(call
        .prompt
        .think()
        .map(|asked| nearest_level(asked, &call.levels())))
}

fn add_think(body: &mut Map<String, Value>, level: Think, call: &Call<'_>) {
    let control = match call.settings.think_control {
        None | Some(ThinkControl::Budget | ThinkControl::Adaptive)
            if call.url.is_at("openrouter.ai") =>
        {
            Some(ThinkControl::Reasoning)
        }
        control => control,
    };
    let (field, value) = match control {
        Some(ThinkControl::Reasoning) => ("reasoning", json!({ "effort": effort(level) })),
        Some(ThinkControl::ChatTemplate) => (
            "chat_template_kwargs",
            json!({ "enable_thinking": level != Think::Off }),
        ),
        _ => ("reasoning_effort", effort(level).into()),
    };
    body.insert(field.into(), value);
}

fn tool(tool: &Tool) -> Value {
    let function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters });
    json!({ "type": "function", "function": function })
}

fn messages(call: &Call<'_>) -> Vec<Value> {
    let system = call.prompt.system().filter(|system| !system.is_empty());
    let mut messages =
        Vec::from_iter(system.map(|text| json!({ "role": "system", "content": text })));
    let mut ids = call_ids(call);
    for message in call.messages {
        match message.role() {
            Role::User => add_user(&mut messages, message, &mut ids),
            Role::Assistant => messages.push(assistant(call, message, &mut ids)),
        }
    }
    messages
}

fn call_ids(call: &Call<'_>) -> CallIds {
    let model = call.model.to_lowercase();
    if call.adjustments.needs_short_ids
        || call.url.is_at("mistral.ai")
        || MISTRAL_NAMES.iter().any(|name| model.contains(name))
    {
        CallIds::new(CallIds::is_short)
    } else if model.contains("kimi") {
        // It reads a tool's name from the id, as in `functions.book:0`.
        CallIds::new(|id| id.starts_with("functions.") || CallIds::is_plain::<MAX_CALL_ID>(id))
    } else {
        // A proxy may pass the id on to Anthropic.
        CallIds::new(CallIds::is_plain::<MAX_CALL_ID>)
    }
}

/// Tool results are messages of their own, and must directly follow their calls.
fn add_user(messages: &mut Vec<Value>, message: &Message, ids: &mut CallIds) {
    for part in message.parts() {
        if let Part::ToolResult(result) = part {
            messages.push(json!({
                "role": "tool",
                "tool_call_id": ids.for_result(),
                "content": labelled_output(result),
            }));
        }
    }
    messages.extend(user_turn(message, "text", image, file));
}

fn file(fields: Map<String, Value>) -> Value {
    object([("type", "file".into()), ("file", fields.into())]).into()
}

fn image(url: String) -> Value {
    let url = ("image_url", object([("url", url.into())]).into());
    object([("type", "image_url".into()), url]).into()
}

fn assistant(call: &Call<'_>, message: &Message, ids: &mut CallIds) -> Value {
    let opaque = |kind| {
        message.parts().iter().filter_map(move |part| match part {
            Part::Opaque(opaque) => call.own(opaque, kind),
            _ => None,
        })
    };
    let mut tool_calls = Vec::new();
    for part in message.parts() {
        let Part::ToolCall(made) = part else { continue };
        let id = ids.for_call(&made.id);
        let function = json!({ "name": made.name, "arguments": made.arguments });
        let mut entry = json!({ "id": id, "type": "function", "function": function });
        if let Some(extra) = opaque(EXTRA_CONTENT).find_map(|by_id| by_id.get(&made.id)) {
            entry[EXTRA_CONTENT] = extra.clone();
        }
        tool_calls.push(entry);
    }
    // Gemini signs the first call of each turn, and refuses a turn without that.
    if (call.traits.family == Some(Family::Gemini) || call.url.is_at("googleapis.com"))
        && let Some(first) = tool_calls.first_mut()
        && first.get(EXTRA_CONTENT).is_none()
    {
        first[EXTRA_CONTENT] = json!({ "google": { "thought_signature": STAND_IN_SIGNATURE } });
    }

    let text = Some(message.text()).filter(|text| !text.trim().is_empty() || tool_calls.is_empty());
    let mut entry = object([("role", "assistant".into()), ("content", text.into())]);
    if !tool_calls.is_empty() {
        entry.insert("tool_calls".into(), tool_calls.into());
    }
    if let Some(details) = opaque(REASONING_DETAILS).next() {
        entry.insert(REASONING_DETAILS.into(), details.clone());
    }
    if call.adjustments.needs_reasoning_field {
        // The reasoning is not kept. A server may take an empty field for a missing one.
        entry.insert("reasoning_content".into(), " ".into());
    }
    entry.into()
}
