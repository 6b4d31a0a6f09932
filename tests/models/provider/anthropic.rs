use serde_json::{Value, json};
use tower_reply::{
    Prompt,
    llm::{ModelSettings, Prices},
    message::{
        Attachment, Credential, CredentialKind, Event, FinishReason, Message, Part, Role, Think,
        Tool, ToolCall, ToolResult,
    },
};

use super::{
    KEY, anthropic, anthropic_says, block, message_end, note_in, text_block, tool_round, usage_in,
    with_tool,
};
use crate::support::{
    ask, events, hi,
    http::{Canned, Server},
};

async fn sent(model: &str, settings: ModelSettings, prompt: Prompt) -> (Value, Vec<Event>) {
    let server = Server::always(anthropic_says("ok"));
    let (events, _) = events(
        &anthropic(&server).with_model(model).with_settings(settings),
        prompt,
    )
    .await;
    (server.last().json(), events)
}

fn tool_block(index: u32, pieces: &[&str]) -> Vec<Value> {
    let deltas = pieces
        .iter()
        .map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
    block(
        index,
        json!({ "type": "tool_use", "id": format!("t{index}"), "name": "f", "input": {} }),
        deltas,
    )
}

#[tokio::test]
async fn the_request_has_the_documented_shape() {
    let server = Server::always(anthropic_says("ok"));
    let prompt =
        hi().with_system("Be brief.")
            .with_tool(Tool::new("f", "d", json!({ "type": "object" })));
    ask(&anthropic(&server), prompt).await.unwrap();

    let request = server.last();
    assert_eq!(request.url, "http://model.test/v1/messages");
    assert_eq!(request.headers["anthropic-version"], "2023-06-01");
    assert_eq!(request.headers["x-api-key"], KEY);
    assert!(!request.headers.contains_key("authorization"));
    let expected = json!({
        "model": "m", "max_tokens": 8192, "stream": true, "system": "Be brief.",
        "cache_control": { "type": "ephemeral" },
        "messages": [{ "role": "user", "content": "hi" }],
        "tools": [{ "name": "f", "description": "d", "input_schema": { "type": "object", "properties": {} } }],
    });
    assert_eq!(request.json(), expected);
}

#[tokio::test]
async fn a_token_goes_as_a_bearer_with_its_beta_beside_any_other() {
    let server = Server::always(anthropic_says("ok"));
    let settings = ModelSettings::new()
        .with_header("anthropic-beta", "other")
        .unwrap();
    let llm = anthropic(&server).with_credential(Credential::new(CredentialKind::OAuth, "t"));
    ask(&llm.with_settings(settings), hi()).await.unwrap();

    let headers = server.last().headers;
    assert_eq!(headers["authorization"], "Bearer t");
    assert!(!headers.contains_key("x-api-key"));
    assert_eq!(
        Vec::from_iter(headers.get_all("anthropic-beta")),
        ["oauth-2025-04-20", "other"]
    );
}

#[tokio::test]
async fn a_real_stream_is_read() {
    let server = Server::always(Canned::captured(include_str!(
        "../captures/anthropic-stream.http"
    )));
    assert_eq!(
        ask(&anthropic(&server), hi()).await.unwrap(),
        "The capital of France is Paris."
    );
    let usage = usage_in(&events(&anthropic(&server), hi()).await.0);
    assert_eq!(
        (usage.input_tokens, usage.cached_tokens, usage.output_tokens),
        (37, 36, 8)
    );
}

#[tokio::test]
async fn counts_are_replaced_and_each_kind_has_its_price() {
    let usage = json!({ "input_tokens": 1, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 2 });
    let written = |tokens| json!({ "type": "message_delta", "delta": {}, "usage": { "input_tokens": null, "output_tokens": tokens } });
    let stream = [
        vec![
            json!({ "type": "message_start", "message": { "usage": usage } }),
            json!({ "type": "ping" }),
        ],
        text_block(0, "x"),
        vec![
            written(5),
            json!({ "type": "from_the_future", "delta": "?", "index": "?" }),
            written(7),
        ],
        message_end("end_turn"),
    ];
    let prices = Prices::new(3.0, 15.0)
        .with_cache_read(0.5)
        .with_cache_write(4.0);
    let llm = anthropic(&Server::always(Canned::stream(stream.concat())));
    let (events, error) = events(
        &llm.with_settings(ModelSettings::new().with_prices(prices)),
        hi(),
    )
    .await;
    let usage = usage_in(&events);
    assert!(error.is_none(), "{error:?}");
    assert_eq!((usage.input_tokens, usage.output_tokens), (111, 7));
    assert_eq!(usage.cost, Some((3.0 + 40.0 + 50.0 + 105.0) / 1e6));
}

#[tokio::test]
async fn every_stop_reason_is_understood() {
    for (reason, expected) in [
        ("stop_sequence", FinishReason::Stop),
        ("max_tokens", FinishReason::Length),
        ("model_context_window_exceeded", FinishReason::Length),
        ("refusal", FinishReason::Filtered),
        ("pause_turn", FinishReason::Other),
    ] {
        let server = Server::always(Canned::stream(
            [text_block(0, "x"), message_end(reason)].concat(),
        ));
        assert_eq!(
            events(&anthropic(&server), hi()).await.0[2],
            Event::Finish(expected)
        );
    }
}

#[tokio::test]
async fn thinking_and_tool_calls_go_back_untouched() {
    let thinking = [
        json!({ "type": "thinking_delta", "thinking": "Let" }),
        json!({ "type": "thinking_delta", "thinking": " me" }),
        json!({ "type": "signature_delta", "signature": "sig" }),
    ];
    let stream = [
        block(0, json!({ "type": "thinking" }), thinking),
        block(1, json!({ "type": "redacted_thinking", "data": "xyz" }), []),
        tool_block(2, &["", "{\"x\"", ":1}"]),
        tool_block(3, &[""]),
        message_end("tool_use"),
    ];
    let server = Server::always(Canned::stream(stream.concat()));
    let (first, _) = events(&anthropic(&server), with_tool(hi())).await;
    assert_eq!(first[1], Event::Reasoning("Let".into()));
    assert_eq!(first.last(), Some(&Event::Finish(FinishReason::ToolCalls)));

    let mut prompt = with_tool(hi());
    tool_round(&first)
        .into_iter()
        .for_each(|message| prompt.push(message));
    ask(&anthropic(&server), prompt).await.unwrap();
    let result = |id| json!({ "type": "tool_result", "tool_use_id": id, "content": "done", "is_error": false });
    let expected = json!([
        { "role": "user", "content": "hi" },
        { "role": "assistant", "content": [
            { "type": "thinking", "thinking": "Let me", "signature": "sig" },
            { "type": "redacted_thinking", "data": "xyz" },
            { "type": "tool_use", "id": "t2", "name": "f", "input": { "x": 1 } },
            { "type": "tool_use", "id": "t3", "name": "f", "input": {} },
        ] },
        { "role": "user", "content": [result("t2"), result("t3")] },
    ]);
    assert_eq!(server.last().json()["messages"], expected);
}

#[tokio::test]
async fn broken_arguments_are_passed_on_unless_the_limit_cut_them() {
    for (reason, calls) in [("tool_use", 1), ("max_tokens", 0)] {
        let server = Server::always(Canned::stream(
            [tool_block(0, &["{\"x"]), message_end(reason)].concat(),
        ));
        let (events, _) = events(&anthropic(&server), hi()).await;
        assert_eq!(
            events
                .iter()
                .filter(|event| matches!(event, Event::ToolCall(_)))
                .count(),
            calls
        );
    }
}

#[tokio::test]
async fn a_call_that_the_limit_cut_before_its_arguments_is_dropped_and_the_rest_keep_their_order() {
    for (reason, expected) in [
        ("tool_use", &["t0", "t1", "t2", "t3"][..]),
        ("max_tokens", &["t0", "t1", "t2"]),
    ] {
        let blocks = [
            tool_block(0, &[""]),
            tool_block(1, &["{oops"]),
            tool_block(2, &["{}"]),
            tool_block(3, &[""]),
            message_end(reason),
        ];
        let server = Server::always(Canned::stream(blocks.concat()));
        let (events, _) = events(&anthropic(&server), hi()).await;
        let ids = events.iter().filter_map(|event| match event {
            Event::ToolCall(call) => Some(&*call.id),
            _ => None,
        });
        assert_eq!(ids.collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_model_that_is_said_not_to_think_gets_no_control() {
    let settings = ModelSettings::new().with_think_levels([Think::Off]);
    for model in ["m", "claude-sonnet-5"] {
        for prompt in [hi(), hi().with_think(Think::High)] {
            let (body, _) = sent(model, settings.clone(), prompt).await;
            assert_eq!(body.get("thinking"), None, "{model}");
        }
    }
}

#[tokio::test]
async fn any_history_becomes_one_that_the_api_takes() {
    let foreign = ToolCall::new("functions.f:0", "f", "{oops");
    let prompt = Prompt::new([
        Message::new(Role::Assistant, [Part::ToolCall(foreign.clone())]),
        Message::user("one"),
        Message::assistant(" \n"),
        Message::new(
            Role::User,
            [
                Part::Image(Attachment::image("image/gif", &b"abc"[..])),
                Part::ToolResult(ToolResult::error(&foreign, "no")),
            ],
        ),
        Message::assistant("two"),
    ]);
    let (body, _) = sent("m", ModelSettings::new(), with_tool(prompt)).await;
    let id = &body["messages"][1]["content"][0]["id"];
    assert!(
        id.as_str()
            .unwrap()
            .chars()
            .all(|c| c.is_ascii_alphanumeric())
    );
    let expected = json!([
        { "role": "user", "content": "[start of the conversation]" },
        { "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": "f", "input": {} }] },
        { "role": "user", "content": [
            { "type": "tool_result", "tool_use_id": id, "content": "no", "is_error": true },
        ] },
        { "role": "assistant", "content": "[no answer]" },
        { "role": "user", "content": [
            { "type": "text", "text": "one" },
            { "type": "image", "source": { "type": "base64", "media_type": "image/gif", "data": "YWJj" } },
        ] },
        { "role": "assistant", "content": "two" },
        { "role": "user", "content": "[continue]" },
    ]);
    assert_eq!(body["messages"], expected);
}

#[tokio::test]
async fn each_generation_gets_the_control_that_it_takes() {
    use Think::{High, Low, Minimal, Off, XHigh};
    // Model, level; then the type of thinking, the effort, whether a note and a temperature go out.
    let rows = [
        (
            "claude-3-5-haiku-20241022",
            Some(High),
            None,
            None,
            true,
            true,
        ),
        (
            "claude-3-7-sonnet-latest",
            Some(Low),
            Some("enabled"),
            None,
            false,
            false,
        ),
        (
            "claude-sonnet-4-20250514",
            Some(Minimal),
            Some("enabled"),
            None,
            false,
            false,
        ),
        ("claude-haiku-4-5", Some(Off), None, None, false, true),
        (
            "claude-opus-4-5-20251101",
            Some(XHigh),
            Some("enabled"),
            None,
            false,
            false,
        ),
        (
            "claude-sonnet-4-6",
            Some(XHigh),
            Some("adaptive"),
            Some("high"),
            true,
            false,
        ),
        ("claude-opus-4.6", None, None, None, false, true),
        (
            "claude-opus-4-7",
            Some(XHigh),
            Some("adaptive"),
            Some("xhigh"),
            false,
            false,
        ),
        (
            "claude-opus-4-8",
            Some(Minimal),
            Some("adaptive"),
            Some("low"),
            true,
            false,
        ),
        ("claude-opus-4-8", Some(Off), None, None, false, false),
        (
            "claude-sonnet-5",
            Some(Off),
            Some("disabled"),
            None,
            false,
            false,
        ),
        (
            "claude-sonnet-5",
            None,
            Some("adaptive"),
            None,
            false,
            false,
        ),
        (
            "claude-fable-5",
            Some(Off),
            Some("adaptive"),
            Some("low"),
            true,
            false,
        ),
        (
            "claude-opus-6",
            Some(High),
            Some("adaptive"),
            Some("high"),
            false,
            false,
        ),
        (
            "some-local-model",
            Some(Minimal),
            Some("enabled"),
            None,
            false,
            false,
        ),
        (
            "some-local-model",
            Some(Off),
            Some("disabled"),
            None,
            false,
            true,
        ),
    ];
    for (model, level, kind, effort, noted, temperature) in rows {
        let prompt = level.into_iter().fold(hi(), Prompt::with_think);
        let (body, events) = sent(model, ModelSettings::new().with_temperature(0.5), prompt).await;
        let found = (
            body["thinking"]["type"].as_str(),
            body["output_config"]["effort"].as_str(),
            note_in(&events).is_some(),
            body.get("temperature").is_some(),
        );
        assert_eq!(
            found,
            (kind, effort, noted, temperature),
            "{model} at {level:?}"
        );
        assert_eq!(
            body["thinking"]["display"] == "summarized",
            kind == Some("adaptive")
        );
    }
}

#[tokio::test]
async fn a_budget_is_at_least_1024_and_below_the_limit() {
    for limit in [0, 1, 1024, 1025, 1400, 4096, 64_000] {
        for level in [Think::Minimal, Think::Medium, Think::XHigh] {
            let settings = ModelSettings::new().with_max_tokens(limit);
            let (body, events) = sent("claude-haiku-4-5", settings, hi().with_think(level)).await;
            let max_tokens = body["max_tokens"].as_u64().unwrap();
            assert!(limit == 0 || max_tokens == u64::from(limit));
            match body["thinking"]["budget_tokens"].as_u64() {
                Some(budget) => assert!((1024..max_tokens).contains(&budget), "{body}"),
                None => assert!(max_tokens <= 1024 && note_in(&events).is_some(), "{body}"),
            }
        }
    }
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let whole = json!({
        "type": "message", "stop_reason": "tool_use",
        "content": [{ "type": "text", "text": "On it" }, { "type": "tool_use", "id": "t", "name": "f", "input": { "x": 1 } }],
    });
    let (events, _) = events(&anthropic(&Server::always(Canned::new(200, whole))), hi()).await;
    let call = Event::ToolCall(ToolCall::new("t", "f", r#"{"x":1}"#));
    assert_eq!(
        events[1..],
        [
            Event::text("On it"),
            call,
            Event::Finish(FinishReason::ToolCalls)
        ]
    );
}
