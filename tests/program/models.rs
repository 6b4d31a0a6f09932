//! Which API and model the program chooses, and what it counts of a call.

use std::convert::Infallible;

use axum::body::Body;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::{Answer, FakeTelegram, Model, Program, Server, eventually, update};

fn sse(events: impl IntoIterator<Item = Value>) -> String {
    let line = |event| format!("data: {event}\n\n");
    events.into_iter().map(line).collect()
}

/// `check` makes no request without `--probe`.
#[tokio::test]
async fn openai_is_reached_through_responses_unless_an_api_or_a_server_is_named() {
    const LOCAL: &str = "http://127.0.0.1:9/v1";
    let own_url = format!("providers.openai.base_url = '{LOCAL}'");
    for (config, variable, api) in [
        ("", None, "responses"),
        ("llm.model = 'openai/gpt-6-luna'", None, "responses"),
        ("providers.openai.api = 'openai'", None, "openai"),
        (&own_url, None, "openai"),
        ("", Some(LOCAL), "openai"),
        (
            "providers.openai.api = 'responses'",
            Some(LOCAL),
            "responses",
        ),
    ] {
        let mut program = Program::with_config(config).with_env("OPENAI_API_KEY", "sk-env");
        if let Some(url) = variable {
            program = program.with_env("OPENAI_BASE_URL", url);
        }
        let ended = program.run(&["check"], "").await;
        for line in [&format!("api = \"{api}\""), "model = \"openai/gpt-6-luna\""] {
            assert!(ended.stdout.contains(line), "{config}: {ended:?}");
        }
    }
}

#[tokio::test]
async fn cached_tokens_of_responses_show_in_the_status_and_the_metrics() {
    let details = json!({ "cached_tokens": 700, "cache_write_tokens": 200 });
    let usage = json!({ "input_tokens": 950, "output_tokens": 5, "input_tokens_details": details });
    let body = sse([
        json!({ "type": "response.output_text.delta", "delta": "Lisbon." }),
        json!({ "type": "response.completed", "response": { "usage": usage } }),
    ]);
    let model = Model(Server::start(move |_| Answer::new(body.clone())).await);
    let telegram = FakeTelegram::start().await;
    let llm = model.config().replace("'openai'", "'responses'");
    let program = Program::new();
    let gateway = program.serve(&format!("{llm}{}", telegram.config())).await;

    gateway.telegram(&update(1, 7, 7, "capital?")).await;
    assert_eq!(telegram.wait_for_texts(1).await, ["Lisbon."]);
    assert_eq!(model.0.requests("/v1/responses")[0].json()["store"], false);
    let metrics = eventually("the turn to end", async || {
        let text = gateway.get("/metrics").await.1;
        text.contains(r#"outcome="answered"} 1"#).then_some(text)
    })
    .await;
    for line in [r#"{operation="read"} 700"#, r#"{operation="write"} 200"#] {
        let line = format!("\ntower_reply_cache_tokens_total{line}\n");
        assert!(metrics.contains(&line), "{metrics}");
    }

    gateway.telegram(&update(2, 7, 1, "/status")).await;
    let status = &telegram.wait_for_texts(2).await[1];
    assert!(status.contains("Cache: 700 read / 200 written"), "{status}");
}

#[tokio::test]
async fn the_tokens_of_a_stopped_turn_are_in_the_metrics() {
    let text = format!("{}\n\nAnd then", "Some words. ".repeat(80));
    let usage = json!({ "prompt_tokens": 900, "completion_tokens": 400 });
    let start = sse([json!({ "choices": [{ "delta": { "content": text } }], "usage": usage })]);
    let model = Model::start(move |_| {
        let endless = stream::iter([Ok::<_, Infallible>(start.clone())]).chain(stream::pending());
        Answer::new(Body::from_stream(endless))
    })
    .await;
    let telegram = FakeTelegram::start().await;
    let program = Program::new();
    let config = format!("{}{}", model.config(), telegram.config());
    let gateway = program.serve(&config).await;

    gateway.telegram(&update(1, 7, 7, "a story")).await;
    telegram.wait_for_texts(1).await;
    gateway.telegram(&update(2, 7, 7, "/stop")).await;
    eventually("the tokens", async || {
        let text = gateway.get("/metrics").await.1;
        let counts = [r#"{direction="input"} 900"#, r#"{direction="output"} 400"#];
        counts.iter().all(|line| text.contains(line)).then_some(())
    })
    .await;
}
