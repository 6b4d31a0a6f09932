use tower_reply::message::{Attachment, ErrorClass, FinishReason, Think, ToolCall};

use super::*;
use crate::support::{ask, class, events, hi, refusal, typed};

fn done(item: Value) -> Value {
    json!({ "type": "response.output_item.done", "item": item })
}

fn call(id: &str, arguments: &str) -> Value {
    done(
        json!({ "type": "function_call", "id": "fc_1", "call_id": id, "name": "f", "arguments": arguments }),
    )
}

fn reasoning() -> Value {
    let summary = [json!({ "type": "summary_text", "text": "Hm." })];
    json!({ "type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed" })
}

fn incomplete(reason: &str) -> Value {
    json!({ "type": "response.incomplete", "response": { "incomplete_details": { "reason": reason } } })
}

async fn decoded(response: Canned) -> Vec<Event> {
    let (mut events, error) = events(&responses(&Server::always(response)), with_tool(hi())).await;
    assert!(error.is_none(), "{error:?}");
    events.split_off(1)
}

/// The second request of a tool loop, with everything that a request can have.
async fn full_request() -> Received {
    let server = Server::always(Canned::stream([
        done(reasoning()),
        call("c1", "{}"),
        completed(),
    ]));
    let settings = ModelSettings::new()
        .with_max_tokens(3)
        .with_temperature(0.5);
    let llm = responses(&server)
        .with_model("gpt-6-luna")
        .with_settings(settings);
    let image = Part::Image(Attachment::image("image/png", &b"\x89PNG"[..]));
    let look = Message::new(Role::User, [Part::Text("what?".into()), image]);
    let prompt = Prompt::new([Message::user("hi"), Message::assistant("Hello"), look]);
    let mut prompt = with_tool(prompt)
        .with_system("Be brief.")
        .with_think(Think::Low)
        .with_cache_key("k");
    let (first, _) = events(&llm, prompt.clone()).await;
    tool_round(&first)
        .into_iter()
        .for_each(|message| prompt.push(message));
    ask(&llm, prompt).await.unwrap();
    server.last()
}

#[tokio::test]
async fn the_request_has_the_documented_shape() {
    let request = full_request().await;
    assert_eq!(request.url, "http://model.test/v1/responses");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    let expected = json!({
        "model": "gpt-6-luna", "stream": true, "store": false, "instructions": "Be brief.",
        "max_output_tokens": 16, "reasoning": { "effort": "low", "summary": "auto" },
        "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k",
        "tools": [{ "type": "function", "name": "f", "description": "d", "parameters": { "type": "object", "properties": {} }, "strict": false }],
        "input": [
            { "role": "user", "content": "hi" },
            { "type": "message", "role": "assistant", "content": "Hello", "phase": "final_answer" },
            { "role": "user", "content": [
                { "type": "input_text", "text": "what?" },
                { "type": "input_image", "image_url": "data:image/png;base64,iVBORw==", "detail": "auto" },
            ] },
            reasoning(),
            { "type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}" },
            { "type": "function_call_output", "call_id": "c1", "output": "done" },
        ],
    });
    assert_eq!(request.json(), expected);
}

#[tokio::test]
#[ignore = "needs OpenAI's spec; set TOWER_REPLY_SPECS"]
async fn requests_fit_the_spec() {
    // By the spec's `oneOf`, a message with a list of parts is two kinds of item, and so invalid.
    let document = spec::load("openai-responses.openapi.json").to_string();
    let document: Value =
        serde_json::from_str(&document.replace("\"oneOf\"", "\"anyOf\"")).unwrap();
    let schema = json!({ "$ref": "#/components/schemas/CreateResponse" });
    let mut full = full_request().await.json();
    spec::assert_fits(&document, &schema, &full);
    full["input"][2]["content"][1]["type"] = "image_url".into();
    assert!(!spec::violations(&document, &schema, &full).is_empty());

    let server = Server::always(responses_says("ok"));
    let llm = responses(&server).with_settings(ModelSettings::new().with_temperature(0.5));
    let [said, results] = tool_round(&[Event::ToolCall(ToolCall::new("x".repeat(99), "f", "{}"))]);
    for prompt in [
        hi(),
        hi().with_think(Think::Off),
        hi().with_think(Think::XHigh),
        with_tool(Prompt::new([said, results])),
    ] {
        ask(&llm, prompt).await.unwrap();
        spec::assert_fits(&document, &schema, &server.last().json());
    }
}

#[tokio::test]
async fn a_stream_gives_reasoning_text_usage_and_finish_in_order() {
    let summary = |text| json!({ "type": "response.reasoning_summary_text.delta", "delta": text });
    let message = |text| {
        done(json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] }))
    };
    let usage = json!({ "input_tokens": 9, "output_tokens": 5, "output_tokens_details": { "reasoning_tokens": 3 } });
    let events = decoded(Canned::stream([
        summary("a"),
        json!({ "type": "response.reasoning_summary_part.done" }),
        summary("b"),
        done(json!({ "type": "reasoning", "id": "rs_1", "summary": [{ "text": "a" }, { "text": "b" }] })),
        json!({ "type": "response.from_the_future", "delta": {}, "item": 1 }),
        text_delta("One."),
        message("One."),
        message("Two."),
        json!({ "type": "response.completed", "response": { "error": null, "usage": usage } }),
    ]))
    .await;
    let mut usage = Usage::new(9, 5);
    usage.reasoning_tokens = 3;
    let expected = [
        Event::Reasoning("a".into()),
        Event::Reasoning("\n\nb".into()),
        Event::text("One."),
        Event::text("\n\nTwo."),
        Event::Usage(usage),
        Event::Finish(FinishReason::Stop),
    ];
    assert_eq!(events, expected);
}

#[tokio::test]
async fn a_real_stream_gives_its_tool_call() {
    let events = decoded(Canned::new(
        200,
        include_str!("../captures/responses-tool-call.sse"),
    ))
    .await;
    let [
        Event::ToolCall(call),
        Event::Usage(usage),
        Event::Finish(FinishReason::ToolCalls),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(
        (&*call.name, &*call.arguments, usage.cached_tokens),
        ("get-sum", r#"{"a": 1234, "b": 4321}"#, 171)
    );
}

#[tokio::test]
async fn broken_arguments_are_passed_on_unless_the_limit_cut_them() {
    let half = || call("c", "{\"path\":\"/");
    let whole = decoded(Canned::stream([half(), completed()])).await;
    assert!(matches!(whole[0], Event::ToolCall(_)));
    let cut = decoded(Canned::stream([half(), incomplete("max_output_tokens")])).await;
    assert_eq!(cut, [Event::Finish(FinishReason::Length)]);
}

#[tokio::test]
async fn a_reply_that_fills_the_token_limit_was_cut_whatever_its_status() {
    for (tokens, reason) in [
        (19, FinishReason::Stop),
        (20, FinishReason::Length),
        (21, FinishReason::Stop),
    ] {
        let usage = json!({ "input_tokens": 9, "output_tokens": tokens });
        let end = json!({ "type": "response.completed", "response": { "usage": usage } });
        let server = Server::always(Canned::stream([text_delta("Only if"), end]));
        let llm = responses(&server).with_settings(ModelSettings::new().with_max_tokens(20));
        let (events, _) = events(&llm, hi()).await;
        assert_eq!(events.last(), Some(&Event::Finish(reason)));
    }
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let refusal =
        json!({ "type": "message", "content": [{ "type": "refusal", "refusal": "No." }] });
    for (status, reason) in [
        ("completed", FinishReason::Stop),
        ("cancelled", FinishReason::Other),
    ] {
        let whole = json!({ "status": status, "error": null, "output": [refusal] });
        assert_eq!(
            decoded(Canned::new(200, whole)).await,
            [Event::text("No."), Event::Finish(reason)]
        );
    }
}

#[tokio::test]
async fn an_error_inside_a_200_has_its_class_in_each_of_its_shapes() {
    for (code, expected) in [
        ("rate_limit_exceeded", ErrorClass::RateLimit),
        ("server_error", ErrorClass::Overloaded),
        ("context_length_exceeded", ErrorClass::ContextOverflow),
        ("insufficient_quota", ErrorClass::Billing),
        ("invalid_prompt", ErrorClass::Format),
        ("unsupported_value", ErrorClass::Format),
    ] {
        let error = json!({ "code": code, "message": "Sorry." });
        for response in [
            Canned::stream([json!({ "type": "error", "code": code, "message": "Sorry." })]),
            Canned::stream([json!({ "type": "error", "error": error })]),
            Canned::stream([json!({ "type": "response.failed", "response": { "error": error } })]),
            Canned::new(
                200,
                json!({ "status": "failed", "output": [], "error": error }),
            ),
        ] {
            let error = refusal(&responses(&Server::always(response)), hi()).await;
            assert!(
                class(&error) == expected && error.to_string().contains("Sorry."),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn a_stream_without_its_last_event_is_broken() {
    let server = Server::always(Canned::stream([text_delta("par")]).bytes("data: [DONE]\n\n"));
    assert!(typed(&events(&responses(&server), hi()).await.1.unwrap()).is_connection_fault());
}

#[tokio::test]
async fn reasoning_that_another_account_sealed_is_dropped() {
    let server = Server::new(|request| match request.body.contains("sealed") {
        true => Canned::new(
            400,
            json!({ "error": { "code": "invalid_encrypted_content", "message": "No." } }),
        ),
        false => Canned::stream([done(reasoning()), call("c1", "{}"), completed()]),
    });
    let (llm, mut prompt) = (responses(&server), with_tool(hi()));
    let (first, _) = events(&llm, prompt.clone()).await;
    tool_round(&first)
        .into_iter()
        .for_each(|message| prompt.push(message));
    ask(&llm, prompt).await.unwrap();
    assert_eq!(
        (
            server.received().len(),
            server.last().json()["input"][1]["type"].take()
        ),
        (3, json!("function_call"))
    );
}
