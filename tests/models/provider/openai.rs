use serde_json::{Value, json};
use tower_reply::{
    Prompt,
    llm::{ModelSettings, Prices, ThinkControl},
    message::{
        Attachment, Event, FinishReason, MediaKind, MediaSource, Message, Part, Role, Think, Tool,
        ToolCall, ToolResult,
    },
};

use super::{
    KEY, content, delta, finish, note_in, openai, openai_says, tool_round, usage_in, with_tool,
};
use crate::support::{
    ask, events, hi,
    http::{Canned, Server},
};

async fn sent(settings: ModelSettings, prompt: Prompt) -> (Value, Vec<Event>) {
    let server = Server::always(openai_says("ok"));
    let (events, _) = events(&openai(&server).with_settings(settings), prompt).await;
    (server.last().json(), events)
}

async fn decoded(stream: impl IntoIterator<Item = Value>) -> Vec<Event> {
    let (mut events, error) = events(
        &openai(&Server::always(Canned::stream(stream))),
        with_tool(hi()),
    )
    .await;
    assert!(error.is_none(), "{error:?}");
    events.split_off(1)
}

fn calls(calls: Value) -> Value {
    delta(json!({ "tool_calls": calls }))
}

#[tokio::test]
async fn the_request_has_the_documented_shape() {
    let server = Server::always(openai_says("ok"));
    let settings = ModelSettings::new()
        .with_max_tokens(64)
        .with_temperature(0.5);
    let tool = Tool::new("f", "d", json!({ "type": "object" }));
    let prompt = hi().with_system("Be brief.").with_tool(tool);
    ask(&openai(&server).with_settings(settings), prompt)
        .await
        .unwrap();

    let request = server.last();
    assert_eq!(request.url, "http://model.test/v1/chat/completions");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request.headers["content-type"], "application/json");
    let expected = json!({
        "model": "m", "stream": true, "stream_options": { "include_usage": true },
        "max_tokens": 64, "temperature": 0.5,
        "messages": [{ "role": "system", "content": "Be brief." }, { "role": "user", "content": "hi" }],
        "tools": [{ "type": "function", "function": { "name": "f", "description": "d", "parameters": { "type": "object", "properties": {} } } }],
    });
    assert_eq!(request.json(), expected);
}

#[tokio::test]
async fn a_real_stream_gives_model_text_usage_and_finish_in_order() {
    let server = Server::always(Canned::captured(include_str!(
        "../captures/openai-stream.http"
    )));
    let prices = Prices::new(10.0, 100.0).with_cache_read(1.0);
    let settings = ModelSettings::new()
        .with_context_size(2048)
        .with_prices(prices);
    let (events, _) = events(&openai(&server).with_settings(settings), hi()).await;

    let [
        Event::Model(answerer),
        text @ ..,
        Event::Usage(usage),
        Event::Finish(FinishReason::Stop),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(
        (answerer.model.to_string().as_str(), answerer.context_size),
        ("openai/m", Some(2048))
    );
    assert_eq!(
        text,
        ["The", " capital", " of", " France", " is", " Paris", "."].map(Event::text)
    );
    assert_eq!(
        (usage.input_tokens, usage.cached_tokens, usage.output_tokens),
        (37, 36, 8)
    );
    assert_eq!(usage.cost, Some((10.0 + 36.0 + 800.0) / 1e6));
}

#[tokio::test]
async fn a_reply_cut_by_the_limit_says_so_and_invents_no_usage() {
    let server = Server::always(Canned::captured(include_str!(
        "../captures/openai-stream-length.http"
    )));
    let (events, _) = events(&openai(&server), hi()).await;
    assert_eq!(
        events[3..],
        [Event::text(" of"), Event::Finish(FinishReason::Length)]
    );
}

#[tokio::test]
async fn reasoning_comes_under_either_name_and_only_once() {
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 30, "completion_tokens_details": { "reasoning_tokens": 20 } });
    let events = decoded([
        delta(json!({ "reasoning": "a" })),
        delta(json!({ "reasoning_content": "b", "content": null })),
        delta(json!({ "reasoning": "c", "reasoning_content": "c" })),
        content("x"),
        finish("stop"),
        json!({ "choices": [], "usage": usage, "obfuscation": "zz" }),
    ])
    .await;
    assert_eq!(
        events[..3],
        ["a", "b", "c"].map(|text| Event::Reasoning(text.into()))
    );
    assert_eq!(
        (usage_in(&events).reasoning_tokens, usage_in(&events).cost),
        (20, None)
    );
}

#[tokio::test]
async fn every_finish_reason_is_understood() {
    for (reason, expected) in [
        ("content_filter", FinishReason::Filtered),
        ("function_call", FinishReason::ToolCalls),
        ("eos", FinishReason::Stop),
        ("model_length", FinishReason::Length),
        ("from_the_future", FinishReason::Other),
    ] {
        assert_eq!(
            decoded([content("x"), finish(reason)]).await[1],
            Event::Finish(expected)
        );
    }
    let refusal = decoded([delta(json!({ "refusal": "No." })), finish("stop")]).await;
    assert_eq!(
        refusal,
        [Event::text("No."), Event::Finish(FinishReason::Stop)]
    );
}

#[tokio::test]
async fn interleaved_tool_calls_are_joined_by_index() {
    let events = decoded([
        calls(json!([{ "index": 0, "id": "a", "function": { "name": "f", "arguments": "" } }])),
        calls(
            json!([{ "index": 1, "id": "b", "function": { "name": "g", "arguments": "{oops" } }]),
        ),
        calls(json!([{ "index": 0, "function": { "arguments": "{\"x\":" } }])),
        calls(json!([{ "index": 0, "id": "", "function": { "name": "f", "arguments": "1}" } }])),
        finish("tool_calls"),
    ])
    .await;
    let expected = [
        ToolCall::new("a", "f", r#"{"x":1}"#),
        ToolCall::new("b", "g", "{oops"),
    ];
    assert_eq!(events[..2], expected.map(Event::ToolCall));
}

#[tokio::test]
async fn calls_without_an_index_or_an_id_stay_apart() {
    let call = |name| calls(json!([{ "function": { "name": name, "arguments": "" } }]));
    let events = decoded([call("f"), call("g"), finish("stop")]).await;
    let [
        Event::ToolCall(f),
        Event::ToolCall(g),
        Event::Finish(FinishReason::ToolCalls),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!((&*f.name, &*g.name, &*g.arguments), ("f", "g", "{}"));
    assert_ne!(f.id, g.id);
}

#[tokio::test]
async fn half_a_call_is_not_passed_on() {
    let half = calls(
        json!([{ "index": 0, "id": "a", "function": { "name": "rm", "arguments": "{\"path\":\"/" } }]),
    );
    assert_eq!(
        decoded([half, finish("length")]).await,
        [Event::Finish(FinishReason::Length)]
    );
}

#[tokio::test]
async fn signatures_go_back_whole_and_only_to_the_server_that_gave_them() {
    let detail = |detail| delta(json!({ "reasoning_details": [detail] }));
    let extra = json!({ "google": { "thought_signature": "sig" } });
    let server = Server::always(Canned::stream([
        detail(json!({ "type": "reasoning.text", "index": 0, "text": "Let", "signature": null })),
        detail(json!({ "type": "reasoning.text", "index": 0, "text": " me" })),
        detail(json!({ "type": "reasoning.text", "index": 0, "signature": "s" })),
        detail(json!({ "type": "reasoning.encrypted", "index": 1, "data": "x" })),
        calls(
            json!([{ "index": 0, "id": "a", "function": { "name": "f", "arguments": "{}" }, "extra_content": extra }]),
        ),
        finish("tool_calls"),
    ]));
    let (first, _) = events(&openai(&server), hi()).await;
    let mut prompt = with_tool(hi());
    tool_round(&first)
        .into_iter()
        .for_each(|message| prompt.push(message));

    ask(&openai(&server), prompt.clone()).await.unwrap();
    let function = json!({ "name": "f", "arguments": "{}" });
    let expected = json!([
        { "role": "user", "content": "hi" },
        {
            "role": "assistant", "content": null,
            "tool_calls": [{ "id": "a", "type": "function", "function": function, "extra_content": extra }],
            "reasoning_details": [
                { "type": "reasoning.text", "index": 0, "text": "Let me", "signature": "s" },
                { "type": "reasoning.encrypted", "index": 1, "data": "x" },
            ],
        },
        { "role": "tool", "tool_call_id": "a", "content": "done" },
    ]);
    assert_eq!(server.last().json()["messages"], expected);

    ask(
        &openai(&server).with_base_url("http://other.test").unwrap(),
        prompt,
    )
    .await
    .unwrap();
    assert!(!server.last().body.contains("signature"));
}

#[tokio::test]
async fn images_and_tool_results_take_their_own_forms() {
    let call = ToolCall::new("a", "f", "{}");
    let image = |source| Part::Image(Attachment::new(MediaKind::Image, source));
    let parts = [
        Part::Text("what?".into()),
        Part::Image(Attachment::image("image/jpeg", &b"\x89PNG"[..])),
        image(MediaSource::Url("https://img.test/a".into())),
        image(MediaSource::Platform("file-1".into())),
        Part::ToolResult(ToolResult::error(&call, "no such file")),
    ];
    let said = Message::new(Role::Assistant, [Part::ToolCall(call)]);
    let prompt = Prompt::new([Message::user("hi"), said, Message::new(Role::User, parts)]);
    let (body, _) = sent(ModelSettings::new(), with_tool(prompt)).await;
    let expected = json!([
        { "role": "tool", "tool_call_id": "a", "content": "Error: no such file" },
        { "role": "assistant", "content": "[no answer]" },
        { "role": "user", "content": [
            { "type": "text", "text": "what?" },
            { "type": "image_url", "image_url": { "url": "data:image/png;base64,iVBORw==" } },
            { "type": "image_url", "image_url": { "url": "https://img.test/a" } },
            { "type": "text", "text": "[an image that could not be loaded]" },
        ] },
    ]);
    assert_eq!(json!(body["messages"].as_array().unwrap()[2..]), expected);
}

#[tokio::test]
async fn an_unknown_model_gets_the_level_as_asked() {
    for (level, effort) in [
        (Think::Off, "none"),
        (Think::Minimal, "minimal"),
        (Think::XHigh, "xhigh"),
    ] {
        let (body, events) = sent(ModelSettings::new(), hi().with_think(level)).await;
        assert_eq!(
            (&body["reasoning_effort"], note_in(&events)),
            (&json!(effort), None)
        );
    }
}

#[tokio::test]
async fn a_missing_level_becomes_the_nearest_with_a_note() {
    let settings = ModelSettings::new().with_think_levels([Think::Off, Think::Medium, Think::High]);
    let (body, events) = sent(settings.clone(), hi().with_think(Think::XHigh)).await;
    assert_eq!(body["reasoning_effort"], "high");
    assert_eq!(
        events[1],
        Event::Note("This model has no think level xhigh; using high.".into())
    );

    let (body, _) = sent(settings, hi().with_think(Think::Minimal)).await;
    assert_eq!(
        body["reasoning_effort"], "medium",
        "some thinking is not rounded down to none"
    );

    let plain = ModelSettings::new().with_think_levels([Think::Off]);
    let (body, events) = sent(plain, hi().with_think(Think::High)).await;
    assert!(body.get("reasoning_effort").is_none());
    assert!(note_in(&events).unwrap().contains("without thinking"));
}

#[tokio::test]
async fn other_servers_controls_can_be_chosen() {
    for (control, field, value) in [
        (
            ThinkControl::Reasoning,
            "reasoning",
            json!({ "effort": "low" }),
        ),
        (
            ThinkControl::ChatTemplate,
            "chat_template_kwargs",
            json!({ "enable_thinking": true }),
        ),
    ] {
        let settings = ModelSettings::new().with_think_control(control);
        let (body, _) = sent(settings, hi().with_think(Think::Low)).await;
        assert_eq!((&body[field], body.get("reasoning_effort")), (&value, None));
    }
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let whole = json!({
        "choices": [{ "message": { "content": "Hello", "refusal": null }, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": 3, "completion_tokens": 1 },
    });
    let server = Server::always(Canned::new(200, "\n  \n").bytes(whole.to_string()));
    let (events, _) = events(&openai(&server), hi()).await;
    assert_eq!(
        (&events[1], usage_in(&events).input_tokens),
        (&Event::text("Hello"), 3)
    );
}

#[tokio::test]
async fn thinking_in_a_list_of_blocks_is_reasoning() {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let blocks = json!([
        { "type": "thinking", "thinking": [text("Porto?")] },
        { "type": "reasoning", "text": " No." },
        text("Lisbon."),
    ]);
    let stream = Canned::stream([delta(json!({ "content": blocks })), finish("stop")]);
    let (events, _) = events(&openai(&Server::always(stream)), hi()).await;
    let (mut reasoning, mut answer) = (String::new(), String::new());
    for event in events {
        match event {
            Event::Reasoning(more) => reasoning += &more,
            Event::Text(more) => answer += &more,
            _ => {}
        }
    }
    assert_eq!((&*reasoning, &*answer), ("Porto? No.", "Lisbon."));
}
