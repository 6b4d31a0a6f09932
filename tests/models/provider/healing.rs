//! A refusal that names an optional field brings the nearest request without it.

use tokio::time::sleep;
use tower_reply::message::{ErrorClass, Think};

use super::*;
use crate::support::{ask, class, events, hi, mins, refusal};

fn warm() -> ModelSettings {
    ModelSettings::new().with_temperature(0.5)
}

fn without_temperature() -> Server {
    strict(|body| {
        body.get("temperature")
            .map(|_| "Unsupported parameter: 'temperature'.")
    })
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_remembered_for_that_model_for_an_hour() {
    for dialect in 0..3 {
        let server = without_temperature();
        let llm = &dialects(&server, &warm())[dialect];
        for (wait, requests) in [(0, 2), (59, 3), (1, 5)] {
            sleep(mins(wait)).await;
            let (events, error) = events(llm, hi()).await;
            assert!(error.is_none() && note_in(&events).is_none());
            assert_eq!(server.received().len(), requests);
        }
    }
}

#[tokio::test]
async fn only_the_latest_models_are_remembered() {
    let server = without_temperature();
    let llm = openai(&server).with_settings(warm());
    let to = |model: usize| {
        let model = tower_reply::message::ModelRef::new("p", format!("m{model}"));
        hi().with_model(tower_reply::message::ModelChoice::new(model))
    };
    for model in (0..=256).chain([256, 0]) {
        ask(&llm, to(model)).await.unwrap();
    }
    assert_eq!(server.received().len(), 257 * 2 + 1 + 2);
}

#[tokio::test]
async fn several_fields_are_healed_in_one_call() {
    let server = strict(|body| {
        let objections = [
            (
                "stream_options",
                "Unknown name \"stream_options\": Cannot find field.",
            ),
            (
                "max_tokens",
                "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            ),
            (
                "temperature",
                "`temperature` may only be set to 1 when thinking is enabled.",
            ),
            (
                "prompt_cache_key",
                "Unrecognized request argument supplied: prompt_cache_key",
            ),
        ];
        objections
            .into_iter()
            .find(|(field, _)| body.get(field).is_some())
            .map(|(_, words)| words)
    });
    let llm = openai(&server).with_settings(warm().with_max_tokens(64).with_cache(true));
    ask(&llm, hi().with_think(Think::Low).with_cache_key("k"))
        .await
        .unwrap();
    let expected = json!({
        "model": "m", "stream": true, "messages": [{ "role": "user", "content": "hi" }],
        "max_completion_tokens": 64, "reasoning_effort": "low",
    });
    assert_eq!(server.last().json(), expected);
}

#[tokio::test]
async fn the_field_is_found_in_each_servers_form_of_error() {
    for (status, error) in [
        (
            400,
            json!({ "error": { "message": "Not with this model.", "param": "temperature" } }),
        ),
        (
            400,
            json!([{ "error": { "message": "Unknown name \"temperature\"" } }]),
        ),
        (400, json!({ "error": "temperature is not supported" })),
        (
            400,
            json!({ "error": { "message": "Provider returned error", "metadata": { "raw": "bad temperature" } } }),
        ),
        (
            404,
            json!({ "error": { "message": "No endpoints found that support temperature" } }),
        ),
        (
            422,
            json!({ "detail": [{ "loc": ["body", "temperature"], "msg": "Extra inputs are not permitted" }] }),
        ),
        (
            200,
            json!({ "error": { "code": 400, "message": "No temperature, please" } }),
        ),
    ] {
        let server = Server::new(move |request| match request.json().get("temperature") {
            Some(_) => Canned::new(status, &error),
            None => openai_says("ok"),
        });
        assert_eq!(
            ask(&openai(&server).with_settings(warm()), hi())
                .await
                .unwrap(),
            "ok"
        );
    }
}

#[tokio::test]
async fn a_refused_level_becomes_the_nearest_that_is_left() {
    for (asked, words, given) in [
        (
            Think::Off,
            "'reasoning_effort' does not support 'none'. Supported values are: 'medium' and 'high'.",
            "medium",
        ),
        (Think::XHigh, "invalid reasoning value: \"xhigh\"", "high"),
    ] {
        let server = strict(move |body| (body["reasoning_effort"] != given).then_some(words));
        let (events, _) = events(&openai(&server), hi().with_think(asked)).await;
        assert!(
            note_in(&events)
                .unwrap()
                .ends_with(&format!("using {given}."))
        );
        assert_eq!(server.received().len(), 2);
    }
}

#[tokio::test]
async fn a_model_that_cannot_stop_thinking_still_gets_other_levels() {
    let server =
        strict(|body| (body["reasoning_effort"] == "none").then_some("Reasoning is mandatory."));
    let llm = openai(&server);
    ask(&llm, hi().with_think(Think::Off)).await.unwrap();
    ask(&llm, hi().with_think(Think::High)).await.unwrap();
    assert_eq!(server.last().json()["reasoning_effort"], "high");
}

#[tokio::test]
async fn messages_finds_the_kind_of_thinking_that_the_model_takes() {
    for (model, level, refused, words, taken) in [
        (
            "m",
            Think::High,
            "enabled",
            "\"thinking.type.enabled\" is not supported. Use \"thinking.type.adaptive\".",
            "adaptive",
        ),
        (
            "claude-opus-4-7",
            Think::High,
            "adaptive",
            "thinking: tag 'adaptive' is not one of 'disabled', 'enabled'",
            "enabled",
        ),
        (
            "claude-haiku-5-5",
            Think::Off,
            "disabled",
            "\"thinking.type.disabled\" is not supported for this model.",
            "adaptive",
        ),
    ] {
        let server = strict(move |body| (body["thinking"]["type"] == refused).then_some(words));
        let (events, _) = events(
            &anthropic(&server).with_model(model),
            hi().with_think(level),
        )
        .await;
        assert_eq!(server.last().json()["thinking"]["type"], taken);
        assert_eq!(
            (note_in(&events).is_some(), server.received().len()),
            (level == Think::Off, 2)
        );
    }
}

#[tokio::test]
async fn a_part_of_the_think_field_goes_alone() {
    let server = strict(|body| {
        let summary = body["reasoning"].get("summary");
        summary.map(|_| "Your organization must be verified to generate reasoning summaries.")
    });
    let (events, _) = events(&responses(&server), hi().with_think(Think::High)).await;
    assert_eq!(
        (&server.last().json()["reasoning"], note_in(&events)),
        (&json!({ "effort": "high" }), None)
    );
}

#[tokio::test]
async fn a_token_limit_comes_down_to_the_one_that_is_named() {
    let server = strict(|body| {
        let is_too_high = body["max_tokens"].as_u64() > Some(4096);
        is_too_high.then_some(
            "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens",
        )
    });
    ask(&anthropic(&server), hi()).await.unwrap();
    assert_eq!(server.last().json()["max_tokens"], 4096);
}

#[tokio::test]
async fn a_small_balance_pays_for_a_shorter_reply() {
    let with_balance = |tokens: u64| {
        Server::new(move |request| match request.json()["max_tokens"].as_u64() {
            Some(limit) if limit <= tokens => openai_says("ok"),
            _ => {
                let message = format!(
                    "More credits, or fewer max_tokens. You requested up to 65536 tokens, but can only afford {tokens}."
                );
                Canned::new(402, json!({ "error": { "code": 402, "message": message } }))
            }
        })
    };
    let server = with_balance(3919);
    let llm = openai(&server);
    for requests in [2, 4] {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "ok");
        assert_eq!(
            server.received().len(),
            requests,
            "a balance is not remembered"
        );
    }
    assert_eq!(
        class(&refusal(&openai(&with_balance(12)), hi()).await),
        ErrorClass::Billing
    );
}

#[tokio::test]
async fn a_user_who_is_quoted_turns_nothing_off() {
    let server = strict(|body| {
        let is_poison = body["messages"][0]["content"] == "poison";
        is_poison.then_some("Bad content: temperature stream_options max_tokens reasoning high")
    });
    let llm = openai(&server).with_settings(warm().with_max_tokens(9));
    let first = hi().with_think(Think::High);
    ask(&llm, first.clone()).await.unwrap();
    let error = refusal(&llm, Prompt::user("poison").with_think(Think::High)).await;
    assert!(class(&error) == ErrorClass::Format && server.received().len() < 12);
    ask(&llm, first).await.unwrap();
    assert_eq!(server.last().body, server.received()[0].body);
}

#[tokio::test]
async fn other_refusals_are_not_repeated() {
    for (status, words) in [
        (400, "Bad request"),
        (400, "top_p is not supported"),
        (
            400,
            "maximum context length is 4096 tokens; lower max_tokens",
        ),
        (404, "The model `k2-thinking` does not exist"),
        (429, "Too many reasoning tokens"),
    ] {
        let server = Server::always(Canned::new(
            status,
            json!({ "error": { "message": words } }),
        ));
        let llm = openai(&server)
            .with_model("k2-thinking")
            .with_settings(warm().with_max_tokens(8192));
        refusal(&llm, hi().with_think(Think::Low)).await;
        assert_eq!(server.received().len(), 1, "{words}");
    }
}
