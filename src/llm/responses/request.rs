use serde_json::{Map, Value, json};

use super::decode::REASONING;
use crate::{
    llm::wire::{
        Call, CallIds, Encoded, Quirk, effort, labelled_output, nearest_level, object, user_turn,
    },
    message::{Message, Part, Role, Think, Tool},
};

/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u32 = 16;
const MAX_CALL_ID: usize = 64;

pub(super) fn encode(call: &Call<'_>) -> Encoded {
    let prompt = call.prompt;
    let mut input = Vec::new();
    let mut ids = CallIds::new(CallIds::is_plain::<MAX_CALL_ID>);
    for message in call.messages {
        match message.role() {
            Role::User => add_user(&mut input, message, &mut ids),
            Role::Assistant => add_assistant(call, &mut input, message, &mut ids),
        }
    }
    let mut body = object([
        ("model", call.model.into()),
        ("stream", true.into()),
        ("store", false.into()),
        ("input", input.into()),
    ]);
    if let Some(system) = prompt.system().filter(|system| !system.is_empty()) {
        body.insert("instructions".into(), system.into());
    }
    if let Some(tokens) = call.token_limit() {
        body.insert(
            "max_output_tokens".into(),
            tokens.max(MIN_OUTPUT_TOKENS).into(),
        );
    }

    let think = prompt
        .think()
        .map(|asked| nearest_level(asked, &call.levels()));
    let thinks = call.can_think()
        && think.map_or(call.traits.has(Quirk::ThinksByDefault), |level| {
            level != Think::Off
        });
    let mut reasoning = object([]);
    if let Some(level) = think.filter(|_| call.can_think()) {
        reasoning.insert("effort".into(), effort(level).into());
    }
    if thinks {
        // Without a summary, long thought is a silence that looks like a dead connection.
        reasoning.insert("summary".into(), "auto".into());
    }
    if !reasoning.is_empty() {
        body.insert("reasoning".into(), reasoning.into());
    }
    if !call.tools.is_empty() {
        body.insert("tools".into(), call.tools.iter().map(tool).collect());
        if thinks {
            body.insert("include".into(), json!(["reasoning.encrypted_content"]));
        }
    }
    if let Some(temperature) = call.temperature(think != Some(Think::Off)) {
        body.insert("temperature".into(), temperature.into());
    }
    if let Some(key) = prompt.cache_key().filter(|_| call.caches(true)) {
        body.insert("prompt_cache_key".into(), key.into());
    }
    Encoded::new(body, think)
}

fn tool(tool: &Tool) -> Value {
    // Strict mode, the default, would make every optional argument a required one.
    json!({
        "type": "function", "name": tool.name, "description": tool.description,
        "parameters": tool.parameters, "strict": false,
    })
}

/// Tool results are items of their own, and come before what the user says.
fn add_user(input: &mut Vec<Value>, message: &Message, ids: &mut CallIds) {
    for part in message.parts() {
        if let Part::ToolResult(result) = part {
            input.push(json!({
                "type": "function_call_output",
                "call_id": ids.for_result(),
                "output": labelled_output(result),
            }));
        }
    }
    input.extend(user_turn(message, "input_text", image, file));
}

fn file(mut fields: Map<String, Value>) -> Value {
    fields.insert("type".into(), "input_file".into());
    fields.into()
}

fn image(url: String) -> Value {
    object([
        ("type", "input_image".into()),
        ("image_url", url.into()),
        ("detail", "auto".into()),
    ])
    .into()
}

/// The items go back in the order in which they came. None but reasoning keeps its id, since an id
/// refers to what the server was asked not to store.
fn add_assistant(call: &Call<'_>, input: &mut Vec<Value>, message: &Message, ids: &mut CallIds) {
    let parts = message.parts();
    let has_calls = parts.iter().any(|part| matches!(part, Part::ToolCall(_)));
    let mut text = Some(message.text()).filter(|text| !text.trim().is_empty());
    for part in parts {
        input.extend(match part {
            Part::Text(_) => text.take().map(|text| {
                // The type is optional in OpenAI's spec, but llama.cpp requires it here.
                let mut item = object([
                    ("type", "message".into()),
                    ("role", "assistant".into()),
                    ("content", text.into()),
                ]);
                if call.traits.has(Quirk::HasPhases) {
                    let phase = if has_calls {
                        "commentary"
                    } else {
                        "final_answer"
                    };
                    item.insert("phase".into(), phase.into());
                }
                item.into()
            }),
            Part::ToolCall(tool_call) => Some(json!({
                "type": "function_call",
                "call_id": ids.for_call(&tool_call.id),
                "name": tool_call.name,
                "arguments": tool_call.arguments,
            })),
            Part::Opaque(opaque) => call.own(opaque, REASONING).cloned(),
            Part::Image(_) | Part::File(_) | Part::ToolResult(_) => None,
        });
    }
}
