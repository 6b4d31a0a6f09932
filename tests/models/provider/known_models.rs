//! The table of models. A [`Server`] opens no socket, so the vendors' own URLs are safe here.

use tower_reply::message::{ErrorClass, Think, ToolCall};

use super::*;
use crate::support::{ask, class, events, hi, refusal};

const OPENAI: &str = "https://api.openai.com/v1";
const GOOGLE: &str = "https://generativelanguage.googleapis.com/v1beta/openai";

async fn chat_request(url: &str, model: &str, prompt: Prompt) -> (Value, Vec<Event>) {
    let server = Server::always(openai_says("ok"));
    let llm = openai(&server)
        .with_base_url(url)
        .unwrap()
        .with_model(model);
    let settings = ModelSettings::new()
        .with_temperature(0.5)
        .with_max_tokens(99);
    let (events, _) = events(&llm.with_settings(settings), prompt).await;
    (server.last().json(), events)
}

#[test]
fn the_defaults_are_the_cheapest_current_models() {
    let defaults = [
        OpenAi::DEFAULT_MODEL,
        Responses::DEFAULT_MODEL,
        Anthropic::DEFAULT_MODEL,
    ];
    assert_eq!(defaults, ["gpt-6-luna", "gpt-6-luna", "claude-haiku-5-5"]);
}

#[tokio::test]
async fn a_later_version_gets_the_levels_of_the_newest() {
    use Think::{High, Minimal, Off, XHigh};
    for (url, model, asked, effort) in [
        (OPENAI, "gpt-4o-mini", High, None),
        (OPENAI, "gpt-35-turbo", High, None),
        (OPENAI, "gpt-5-chat-latest", High, None),
        (BASE_URL, "gpt-4o-mini", High, Some("high")),
        (BASE_URL, "gpt-oss-120b", Minimal, Some("minimal")),
        (OPENAI, "o3-mini", XHigh, Some("high")),
        (OPENAI, "gpt-5-mini", Off, Some("minimal")),
        (OPENAI, "gpt-5.1", XHigh, Some("high")),
        (OPENAI, "gpt-5.2", Minimal, Some("low")),
        (OPENAI, "gpt-6-luna", Off, Some("none")),
        (OPENAI, "gpt-6.1-terra", Minimal, Some("low")),
        (OPENAI, "gpt-6.2-sol", Off, Some("low")),
        (BASE_URL, "gpt-6.3-astra", Off, Some("low")),
        (OPENAI, "gpt-7-luna", Off, Some("none")),
        (OPENAI, "gpt-10", Off, Some("low")),
        (GOOGLE, "gemini-2.5-flash-lite", Off, Some("none")),
        (GOOGLE, "gemini-2.5-pro", Off, Some("low")),
        (GOOGLE, "gemini-flash-latest", Off, Some("low")),
    ] {
        let (body, _) = chat_request(url, model, hi().with_think(asked)).await;
        assert_eq!(
            body["reasoning_effort"].as_str(),
            effort,
            "{model} at {url}"
        );
    }
    let (body, _) =
        chat_request("https://openrouter.ai/api/v1", "a/b", hi().with_think(High)).await;
    assert_eq!(body["reasoning"], json!({ "effort": "high" }));
}

#[tokio::test]
async fn a_reasoning_model_gets_neither_temperature_nor_max_tokens_even_behind_a_proxy() {
    for url in [OPENAI, BASE_URL] {
        for model in ["o4-mini", "gpt-5", "gpt-6-luna", "gpt-9"] {
            let (body, events) = chat_request(url, model, hi()).await;
            let limits = (body.get("max_tokens"), &body["max_completion_tokens"]);
            assert_eq!(
                (body.get("temperature"), limits),
                (None, (None, &json!(99))),
                "{model}"
            );
            assert!(
                matches!(&events[0], Event::Model(model) if model.context_size.is_some() == (url == OPENAI))
            );
        }
    }
    let (body, _) = chat_request(OPENAI, "gpt-6-luna", hi().with_think(Think::Off)).await;
    assert_eq!(body["temperature"], 0.5);
}

#[tokio::test]
async fn tools_in_chat_completions_go_without_thinking_or_are_refused_clearly() {
    for prompt in [hi(), hi().with_think(Think::High)] {
        let is_noted = prompt.think().is_some();
        let (body, events) = chat_request(OPENAI, "gpt-6-luna", with_tool(prompt)).await;
        assert_eq!(
            (&body["reasoning_effort"], note_in(&events).is_some()),
            (&json!("none"), is_noted)
        );
    }
    let server = Server::always(openai_says("ok"));
    let llm = openai(&server)
        .with_base_url(OPENAI)
        .unwrap()
        .with_model("gpt-6.2-sol");
    let error = refusal(&llm, with_tool(hi())).await;
    assert!(
        class(&error) == ErrorClass::Format && error.to_string().contains("api = \"responses\"")
    );
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn claude_from_5_on_thinks_unasked_and_most_cannot_stop() {
    for (model, can_stop) in [
        ("claude-opus-5", true),
        ("claude-haiku-5-5", true),
        ("claude-sonnet-5-5", false),
        ("claude-opus-5-5", false),
        ("claude-sonnet-5-6", false),
        ("claude-mythos-preview", false),
        ("claude-fable-5-2", false),
        ("claude-haiku-7", false),
    ] {
        let server = Server::always(anthropic_says("ok"));
        let llm = anthropic(&server).with_model(model);
        ask(&llm, hi()).await.unwrap();
        let body = server.last().json();
        assert_eq!(
            (&body["thinking"]["display"], &body["max_tokens"]),
            (&json!("summarized"), &json!(32_000))
        );

        let (events, _) = events(&llm, hi().with_think(Think::Off)).await;
        let body = server.last().json();
        let found = (
            body["thinking"]["type"] == "disabled",
            body["output_config"]["effort"] == "low",
            note_in(&events).is_some(),
        );
        assert_eq!(found, (can_stop, !can_stop, !can_stop), "{model}");
    }
}

#[tokio::test]
async fn gemini_gets_a_stand_in_signature_on_another_models_call() {
    let [said, results] = tool_round(&[Event::ToolCall(ToolCall::new("a", "f", "{}"))]);
    let prompt = with_tool(Prompt::new([Message::user("hi"), said, results]));
    let (body, _) = chat_request(GOOGLE, "gemini-3-pro", prompt).await;
    let extra = &body["messages"][1]["tool_calls"][0]["extra_content"];
    assert_eq!(
        extra["google"]["thought_signature"],
        "skip_thought_signature_validator"
    );
}

#[tokio::test]
async fn claude_gets_its_thinking_back_only_while_all_before_it_is_unchanged() {
    let thinking = block(
        0,
        json!({ "type": "thinking", "thinking": "Hm", "signature": "sig" }),
        [],
    );
    let call = block(
        1,
        json!({ "type": "tool_use", "id": "t", "name": "f", "input": { "x": 1 } }),
        [],
    );
    let server = Server::always(Canned::stream(
        [thinking, call, message_end("tool_use")].concat(),
    ));
    let llm = anthropic(&server).with_model("claude-sonnet-5-6");
    let mut prompt = with_tool(hi());
    for _ in 0..2 {
        let (events, _) = events(&llm, prompt.clone()).await;
        tool_round(&events)
            .into_iter()
            .for_each(|message| prompt.push(message));
    }
    let rest = prompt.messages()[1..].iter().cloned();
    let edited = with_tool(Prompt::new(
        [Message::user("edited")].into_iter().chain(rest),
    ));
    for (prompt, blocks) in [
        (prompt.clone(), 2),
        (prompt.clone().with_system("New."), 0),
        (with_tool(prompt), 0),
        (edited, 0),
    ] {
        ask(&llm, prompt).await.unwrap();
        assert_eq!(server.last().body.matches("signature").count(), blocks);
    }
}
