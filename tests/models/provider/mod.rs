mod anthropic;
mod classes;
mod openai;
mod settings;
mod streams;
mod with_failover;

use serde_json::{Value, json};
use tower_reply::{
    llm::{Anthropic, OpenAi},
    message::{Credential, Event, Message, Part, Role, ToolResult, Usage},
};

use crate::support::http::{BASE_URL, Canned, Server};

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
