use serde_json::{Map, Value, json};

use super::{EXTRA_CONTENT, REASONING_DETAILS, models::Traits};
use crate::{
    llm::{
        MaxTokensField, ThinkControl,
        wire::{Call, Encoded, Image, MISSING_IMAGE, UNSEEN_IMAGE, nearest_level, object},
    },
    message::{Attachment, Message, Part, Role, Think, Tool, ToolCall},
};

pub(super) fn encode(call: &Call<'_>) -> Encoded {
    let Call {
        prompt, settings, ..
    } = call;
    let traits = Traits::of(call.url, call.model);
    let mut body = object([
        ("model", call.model.into()),
        ("stream", true.into()),
        ("stream_options", json!({ "include_usage": true })),
        ("messages", messages(call).into()),
    ]);
    if !prompt.tools().is_empty() {
        body.insert("tools".into(), prompt.tools().iter().map(tool).collect());
    }
    if let Some(tokens) = settings.max_tokens {
        let field = match settings.max_tokens_field.unwrap_or(traits.max_tokens_field) {
            MaxTokensField::MaxTokens => "max_tokens",
            MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
        };
        body.insert(field.into(), tokens.get().into());
    }

    let levels = settings.think_levels.as_deref().or(traits.levels);
    let can_think = levels.is_none_or(|levels| levels.iter().any(|&level| level != Think::Off));
    let think = prompt
        .think()
        .map(|asked| levels.map_or(asked, |levels| nearest_level(asked, levels)));
    if let Some(level) = think.filter(|_| can_think) {
        add_think(&mut body, level, traits.control_for(settings.think_control));
    }
    if let Some(temperature) = settings.temperature
        && !(traits.fixed_temperature && can_think && think != Some(Think::Off))
    {
        body.insert("temperature".into(), temperature.into());
    }
    Encoded { body, think }
}

fn add_think(body: &mut Map<String, Value>, level: Think, control: ThinkControl) {
    let effort = if level == Think::Off {
        "none"
    } else {
        level.as_str()
    };
    let (field, value) = match control {
        ThinkControl::Reasoning => ("reasoning", json!({ "effort": effort })),
        ThinkControl::ChatTemplate => (
            "chat_template_kwargs",
            json!({ "enable_thinking": level != Think::Off }),
        ),
        _ => ("reasoning_effort", effort.into()),
    };
    body.insert(field.into(), value);
}

fn tool(tool: &Tool) -> Value {
    let Tool {
        name,
        description,
        parameters,
    } = tool;
    json!({
        "type": "function",
        "function": { "name": name, "description": description, "parameters": parameters },
    })
}

fn messages(call: &Call<'_>) -> Vec<Value> {
    let system = call.prompt.system().filter(|system| !system.is_empty());
    let mut messages =
        Vec::from_iter(system.map(|text| json!({ "role": "system", "content": text })));
    for message in call.prompt.messages() {
        match message.role() {
            Role::User => add_user(call, &mut messages, message),
            Role::Assistant => messages.push(assistant(call, message)),
        }
    }
    messages
}

/// Tool results are messages of their own, and must directly follow their calls.
fn add_user(call: &Call<'_>, messages: &mut Vec<Value>, message: &Message) {
    let (mut has_text, mut has_image) = (false, false);
    for part in message.parts() {
        match part {
            Part::ToolResult(result) => {
                // The API has no flag for a failure.
                let label = if result.is_error { "Error: " } else { "" };
                let content = format!("{label}{}", result.output);
                messages.push(
                    json!({ "role": "tool", "tool_call_id": result.call_id, "content": content }),
                );
            }
            Part::Text(_) => has_text = true,
            Part::Image(_) => has_image = true,
            Part::ToolCall(_) | Part::Opaque(_) => {}
        }
    }
    let content = if has_image && call.settings.takes_images() {
        let parts = message.parts().iter().filter_map(|part| match part {
            Part::Text(text) if !text.is_empty() => Some(json!({ "type": "text", "text": text })),
            Part::Image(attachment) => Some(image(attachment)),
            _ => None,
        });
        parts.collect()
    } else if has_text || has_image {
        // Not every server takes a list.
        let lines = message.parts().iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::Image(_) => Some(UNSEEN_IMAGE),
            _ => None,
        });
        lines.collect::<Vec<_>>().join("\n").into()
    } else {
        return;
    };
    messages.push(object([("role", "user".into()), ("content", content)]).into());
}

fn image(attachment: &Attachment) -> Value {
    let url = match Image::of(attachment) {
        Some(Image::Inline { media_type, base64 }) => format!("data:{media_type};base64,{base64}"),
        Some(Image::Url(url)) => url.to_owned(),
        None => return json!({ "type": "text", "text": MISSING_IMAGE }),
    };
    let image_url = object([("url", url.into())]);
    object([
        ("type", "image_url".into()),
        ("image_url", image_url.into()),
    ])
    .into()
}

fn assistant(call: &Call<'_>, message: &Message) -> Value {
    let opaque = |kind| {
        message.parts().iter().filter_map(move |part| match part {
            Part::Opaque(opaque) => call.own(opaque, kind),
            _ => None,
        })
    };
    let tool_call = |ToolCall {
                         id,
                         name,
                         arguments,
                     }: &ToolCall| {
        let function = json!({ "name": name, "arguments": arguments });
        let mut entry = json!({ "id": id, "type": "function", "function": function });
        if let Some(extra) = opaque(EXTRA_CONTENT).find_map(|by_id| by_id.get(id)) {
            entry[EXTRA_CONTENT] = extra.clone();
        }
        entry
    };
    let tool_calls = message.parts().iter().filter_map(|part| match part {
        Part::ToolCall(call) => Some(tool_call(call)),
        _ => None,
    });
    let tool_calls: Vec<_> = tool_calls.collect();

    let text = Some(message.text()).filter(|text| !text.is_empty() || tool_calls.is_empty());
    let mut entry = object([("role", "assistant".into()), ("content", text.into())]);
    if !tool_calls.is_empty() {
        entry.insert("tool_calls".into(), tool_calls.into());
    }
    if let Some(details) = opaque(REASONING_DETAILS).next() {
        entry.insert(REASONING_DETAILS.into(), details.clone());
    }
    entry.into()
}
