//! Servers that refuse tools, one tool, or the calls in a conversation.

use tower::Layer;
use tower_reply::{
    failover::{FailoverLayer, Profile},
    llm::Providers,
    message::{ModelRef, Think},
};

use super::{tool_calls::amid_calls, *};
use crate::support::{ask, events, hi};

#[tokio::test]
async fn a_model_without_tools_answers_with_a_note_and_is_remembered() {
    for words in [
        "stablelm2:latest does not support tools",
        "Invalid schema for function 'f': it is too deep",
        "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set",
    ] {
        let server = strict(move |body| body.get("tools").map(|_| words));
        for llm in dialects(&server, &ModelSettings::new()) {
            for requests in [2, 1] {
                let before = server.received().len();
                let (events, error) = events(&llm, with_tool(amid_calls())).await;
                assert!(error.is_none() && note_in(&events).unwrap().contains("cannot use tools"));
                assert_eq!(server.received().len() - before, requests);
                assert!(server.last().body.contains("> Room 12"));
            }
            assert_eq!(note_in(&events(&llm, hi()).await.0), None);
        }
    }
}

const NO_HOST: &str = "No endpoints found that support tool use.";

#[tokio::test]
async fn a_request_that_finds_no_host_with_tools_says_nothing_of_the_next() {
    let server = strict(|body| {
        (body["tools"].is_array() && body.to_string().contains("Room 12")).then_some(NO_HOST)
    });
    let llm = openai(&server);
    let (events, error) = events(&llm, with_tool(amid_calls())).await;
    assert!(error.is_none() && note_in(&events).unwrap().contains("cannot use tools"));
    ask(&llm, with_tool(hi())).await.unwrap();
    assert!(server.last().json()["tools"].is_array());
}

#[tokio::test(start_paused = true)]
async fn a_fallback_gets_the_tools_that_a_model_refuses_and_only_the_last_goes_without() {
    for words in [
        NO_HOST,
        "m does not support tools",
        "Invalid schema for function 'f': it is too deep",
    ] {
        for (has_fallback, takes_tools) in [(true, true), (true, false), (false, false)] {
            let main = strict(move |body| body.get("tools").map(|_| words));
            let backup =
                strict(move |body| body.get("tools").filter(|_| !takes_tools).map(|_| words));
            // A second key of the same model is no fallback.
            let profiles = [("1", "a"), ("2", "a"), ("3", "b")]
                .map(|(id, provider)| Profile::api_key(id, KEY).with_provider(provider));
            let providers = Providers::new().with_provider("a", openai(&main));
            let llm = FailoverLayer::new(profiles)
                .with_model(ModelRef::new("a", "m"))
                .with_fallbacks(has_fallback.then(|| ModelRef::new("b", "m")))
                .layer(providers.with_provider("b", openai(&backup)));
            for _ in 0..2 {
                let (events, error) = events(&llm, with_tool(hi())).await;
                assert!(error.is_none(), "{error:?}");
                let last = if has_fallback { &backup } else { &main }.last();
                assert_eq!(last.json()["tools"].is_array(), takes_tools);
                assert_eq!(note_in(&events).is_none(), takes_tools);
            }
            let before = backup.received().len();
            ask(&llm, hi()).await.unwrap();
            assert_eq!(backup.received().len(), before);
        }
    }
}

#[tokio::test]
async fn a_quoted_result_cannot_turn_tools_off_for_other_chats() {
    const WORDS: &str = "m does not support tools";
    let server = strict(|body| {
        (body["tools"].is_array() && body.to_string().contains(WORDS)).then_some(WORDS)
    });
    let (llm, mut prompt) = (openai(&server), with_tool(hi()));
    let call = tower_reply::message::ToolCall::new("a", "f", "{}");
    let result = Part::ToolResult(ToolResult::new(&call, WORDS));
    prompt.push(Message::new(Role::Assistant, [Part::ToolCall(call)]));
    prompt.push(Message::new(Role::User, [result]));
    ask(&llm, prompt).await.unwrap();
    ask(&llm, with_tool(hi())).await.unwrap();
    assert!(server.last().json()["tools"].is_array());
}

#[tokio::test]
async fn only_the_tool_whose_schema_is_refused_is_left_out() {
    for words in [
        "Invalid schema for function 'Bad': 'object' is not of type 'object', 'boolean'",
        "tools.1.custom.input_schema: JSON schema is invalid.",
        "Unknown name \"image\" at 'tools[0].function_declarations[1].parameters'",
    ] {
        let server = strict(move |body| body.to_string().contains("Bad").then_some(words));
        for llm in dialects(&server, &ModelSettings::new()) {
            let prompt = with_tool(hi()).with_tool(Tool::new("Bad", "d", json!({})));
            for requests in [2, 1] {
                let before = server.received().len();
                ask(&llm, prompt.clone()).await.unwrap();
                assert_eq!(server.received().len() - before, requests);
                assert_eq!(server.last().json()["tools"].as_array().unwrap().len(), 1);
            }
        }
    }
}

#[tokio::test]
async fn a_server_gets_the_ids_and_the_reasoning_field_that_it_asks_for() {
    let server = strict(|body| {
        let said = &body["messages"][1];
        if said["tool_calls"][0]["id"].as_str()?.len() != 9 {
            return Some("Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9.");
        }
        let words = "The `reasoning_content` in the thinking mode must be passed back to the API.";
        said["reasoning_content"].is_null().then_some(words)
    });
    let llm = openai(&server);
    for requests in [3, 4] {
        let prompt = with_tool(amid_calls()).with_think(Think::Low);
        ask(&llm, prompt).await.unwrap();
        let body = server.last().json();
        assert_eq!(server.received().len(), requests);
        assert!(body["reasoning_effort"] == "low" && body["messages"][2]["role"] == "tool");
    }
}

#[tokio::test]
async fn refused_calls_go_in_words_for_that_request_and_thinking_stays_on() {
    for words in [
        "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
        "Function call is missing a thought_signature in functionCall parts.",
    ] {
        let server = strict(move |body| body.to_string().contains("call_0").then_some(words));
        for llm in dialects(&server, &ModelSettings::new()) {
            for _ in 0..2 {
                let before = server.received().len();
                let prompt = with_tool(amid_calls()).with_think(Think::Low);
                let (events, _) = events(&llm, prompt).await;
                let sent = server.last();
                assert_eq!(
                    (server.received().len() - before, note_in(&events)),
                    (2, None)
                );
                assert!(sent.json()["tools"].is_array() && sent.body.contains("> Room 12"));
            }
        }
    }
}
