mod anthropic;
mod caching;
mod chat;
mod classes;
mod files;
mod healing;
mod images;
mod known_models;
mod long_chats;
mod openai;
mod quotes;
mod responses;
mod roles;
mod settings;
#[path = "../../channels/support/spec.rs"]
#[allow(dead_code, reason = "the rest is for the channels")]
mod spec;
mod streams;
mod tool_calls;
mod tool_refusals;
mod tool_schemas;
mod usage;
mod with_failover;

use serde_json::{Value, json};
use tower_reply::{
    Prompt,
    llm::{Anthropic, ModelSettings, OpenAi, Responses},
    message::{BoxLlm, Credential, Event, Message, Part, Role, Tool, ToolResult, Usage},
};

use crate::support::http::{BASE_URL, Canned, Received, Server};

const KEY: &str = "sk-live-4f9a8b7c6d5e4f3a2b1c";

fn openai(server: &Server) -> OpenAi {
    let llm = OpenAi::new(server.router.clone())
        .with_base_url(BASE_URL)
        .unwrap();
    llm.with_model("m")
        .with_credential(Credential::api_key(KEY))
}

fn anthropic(server: &Server) -> Anthropic {
    let llm = Anthropic::new(server.router.clone())
        .with_base_url(BASE_URL)
        .unwrap();
    llm.with_model("m")
        .with_credential(Credential::api_key(KEY))
}

fn responses(server: &Server) -> Responses {
    let llm = Responses::new(server.router.clone())
        .with_base_url(BASE_URL)
        .unwrap();
    llm.with_model("m")
        .with_credential(Credential::api_key(KEY))
}

/// Chat Completions, Responses and Messages.
fn dialects(server: &Server, settings: &ModelSettings) -> [BoxLlm; 3] {
    [
        BoxLlm::new(openai(server).with_settings(settings.clone())),
        BoxLlm::new(responses(server).with_settings(settings.clone())),
        BoxLlm::new(anthropic(server).with_settings(settings.clone())),
    ]
}

/// An answer in the dialect of the request.
fn says(request: &Received, text: &str) -> Canned {
    match request.url.rsplit('/').next() {
        Some("responses") => responses_says(text),
        Some("messages") => anthropic_says(text),
        _ => openai_says(text),
    }
}

/// A server that answers `ok`, unless `objection` has a message for a 400.
fn strict(
    objection: impl Fn(&Value) -> Option<&'static str> + Clone + Send + Sync + 'static,
) -> Server {
    Server::new(move |request| match objection(&request.json()) {
        Some(message) => Canned::new(400, json!({ "error": { "message": message } })),
        None => says(request, "ok"),
    })
}

fn with_tool(prompt: Prompt) -> Prompt {
    prompt.with_tool(Tool::new("f", "d", json!({ "type": "object" })))
}

fn text_delta(text: &str) -> Value {
    json!({ "type": "response.output_text.delta", "delta": text })
}

fn completed() -> Value {
    json!({ "type": "response.completed", "response": { "status": "completed" } })
}

fn responses_says(text: &str) -> Canned {
    Canned::stream([text_delta(text), completed()])
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

fn content(text: &str) -> Value {
    delta(json!({ "content": text }))
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] })
}

fn openai_says(text: &str) -> Canned {
    Canned::stream([content(text), finish("stop")]).bytes("data: [DONE]\n\n")
}

/// The events of one Messages content block.
fn block(index: u32, start: Value, deltas: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let delta = |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let mut events =
        vec![json!({ "type": "content_block_start", "index": index, "content_block": start })];
    events.extend(deltas.into_iter().map(delta));
    events.push(json!({ "type": "content_block_stop", "index": index }));
    events
}

fn text_block(index: u32, text: &str) -> Vec<Value> {
    block(
        index,
        json!({ "type": "text", "text": "" }),
        [json!({ "type": "text_delta", "text": text })],
    )
}

fn message_end(reason: &str) -> Vec<Value> {
    vec![
        json!({ "type": "message_delta", "delta": { "stop_reason": reason } }),
        json!({ "type": "message_stop" }),
    ]
}

fn anthropic_says(text: &str) -> Canned {
    Canned::stream([text_block(0, text), message_end("end_turn")].concat())
}

fn usage_in(events: &[Event]) -> Usage {
    let mut all = events.iter().filter_map(|event| match event {
        Event::Usage(usage) => Some(*usage),
        _ => None,
    });
    let (usage, None) = (all.next().unwrap(), all.next()) else {
        panic!("usage came twice")
    };
    usage
}

fn note_in(events: &[Event]) -> Option<&str> {
    events.iter().find_map(|event| match event {
        Event::Note(note) => Some(note.as_str()),
        _ => None,
    })
}

/// What a tool loop adds to the conversation after a reply.
fn tool_round(events: &[Event]) -> [Message; 2] {
    let (mut said, mut results) = (Vec::new(), Vec::new());
    for event in events.iter().cloned() {
        match event {
            Event::Opaque(opaque) => said.push(Part::Opaque(opaque)),
            Event::ToolCall(call) => {
                results.push(Part::ToolResult(ToolResult::new(&call, "done")));
                said.push(Part::ToolCall(call));
            }
            _ => {}
        }
    }
    [
        Message::new(Role::Assistant, said),
        Message::new(Role::User, results),
    ]
}
