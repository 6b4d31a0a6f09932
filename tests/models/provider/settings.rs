use std::io;

use bytes::Bytes;
use http_body_util::Full;
use serde_json::{Value, json};
use tower::service_fn;
use tower_reply::{
    Prompt,
    llm::{MaxTokensField, ModelSettings, OpenAi, Providers},
    message::{
        Attachment, Credential, ErrorClass, Message, ModelChoice, ModelRef, Part, Role, Target,
    },
};

use super::{KEY, anthropic, anthropic_says, openai, openai_says};
use crate::support::{
    ask, class, hi,
    http::{BASE_URL, Server},
    refusal, shown, typed,
};

fn aimed(model: &str, key: &str) -> Prompt {
    hi().with_target(Target::new(
        ModelRef::parse(model).unwrap(),
        "p",
        Credential::api_key(key),
    ))
}

#[tokio::test]
async fn a_base_url_works_as_people_write_it() {
    let server = Server::always(openai_says("ok"));
    for (base, url) in [
        (
            " http://model.test/v1/ ",
            "http://model.test/v1/chat/completions",
        ),
        (
            "HTTP://model.test:81",
            "http://model.test:81/chat/completions",
        ),
        (
            "http://model.test/v1/chat/completions",
            "http://model.test/v1/chat/completions",
        ),
        (
            "http://model.test/x/?api-version=1",
            "http://model.test/x/chat/completions?api-version=1",
        ),
    ] {
        ask(&openai(&server).with_base_url(base).unwrap(), hi())
            .await
            .unwrap();
        assert_eq!(server.last().url, url);
    }
    let server = Server::always(anthropic_says("ok"));
    for base in ["", "/", "/v1", "/v1/", "/v1/messages"] {
        let llm = anthropic(&server).with_base_url(&format!("http://model.test/a{base}"));
        ask(&llm.unwrap(), hi()).await.unwrap();
        assert_eq!(server.last().url, "http://model.test/a/v1/messages");
    }
}

#[test]
fn a_bad_base_url_names_its_fault_and_is_not_quoted() {
    for (base, fault) in [
        ("", "must start with http"),
        ("localhost:8080/v1", "must start with http"),
        ("ftp://model.test", "must start with http"),
        ("http://", "malformed"),
        ("http://:80/v1", "no host"),
        ("http://model.test/a b", "malformed"),
        ("http://model.test:99999", "port"),
        ("http://me:hunter2@model.test", "user name"),
    ] {
        let error = OpenAi::new(axum::Router::new())
            .with_base_url(base)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(fault) && !error.contains("hunter2"),
            "{base}: {error}"
        );
    }
}

#[tokio::test]
async fn a_models_settings_override_the_defaults_one_by_one() {
    let server = Server::always(openai_says("ok"));
    let defaults = ModelSettings::new()
        .with_max_tokens(10)
        .with_temperature(1.0)
        .with_body_field("provider", json!({ "a": 1, "b": 1 }))
        .with_header("x-title", "bot")
        .unwrap();
    let own = ModelSettings::new()
        .with_max_tokens(20)
        .with_max_tokens_field(MaxTokensField::MaxCompletionTokens)
        .with_body_field("provider", json!({ "b": 2 }))
        .with_body_field("stream_options", Value::Null);
    let llm = openai(&server)
        .with_model_settings("big", own)
        .with_settings(defaults);

    ask(&llm, aimed("main/big", "other-key\n")).await.unwrap();
    let expected = json!({
        "model": "big", "stream": true, "messages": [{ "role": "user", "content": "hi" }],
        "max_completion_tokens": 20, "temperature": 1.0, "provider": { "a": 1, "b": 2 },
    });
    assert_eq!(server.last().json(), expected);
    assert_eq!(server.last().headers["x-title"], "bot");
    assert_eq!(server.last().headers["authorization"], "Bearer other-key");

    ask(&llm, aimed("main/small", "")).await.unwrap();
    assert_eq!(server.last().json()["max_tokens"], 10);
    assert!(!server.last().headers.contains_key("authorization"));
}

#[test]
fn bad_settings_are_refused_when_they_load() {
    for (settings, fault) in [
        (json!({ "max_tokens": 0 }), "nonzero"),
        (json!({ "max_token": 1 }), "unknown field"),
        (json!({ "temperature": -1 }), "zero or more"),
        (json!({ "prices": { "input": 1 } }), "output"),
        (json!({ "think_levels": ["huge"] }), "expected one of"),
        (json!({ "headers": { "x-key": "hunter2\u{1}" } }), "`x-key`"),
    ] {
        let error = serde_json::from_value::<ModelSettings>(settings)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(fault) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn no_secret_shows_in_debug_or_serialised_settings() {
    let settings = ModelSettings::new().with_header("api-key", KEY).unwrap();
    let llm = openai(&Server::always(openai_says(""))).with_settings(settings.clone());
    let llm = llm
        .with_base_url(&format!("http://model.test/{KEY}?key={KEY}"))
        .unwrap();
    let shown = format!("{llm:?} {}", serde_json::to_string(&settings).unwrap());
    assert!(shown.contains("api-key") && !shown.contains(KEY), "{shown}");
}

#[tokio::test]
async fn an_http_service_that_quotes_its_request_leaks_nothing() {
    let http = service_fn(|request: http::Request<Full<Bytes>>| async move {
        let key = request.headers()["authorization"].to_str().unwrap();
        let error = io::Error::new(
            io::ErrorKind::TimedOut,
            format!("{} with {key}", request.uri()),
        );
        Err::<http::Response<Full<Bytes>>, _>(error)
    });
    let llm = OpenAi::new(http)
        .with_base_url("http://model.test/hidden-path?sig=hunter2")
        .unwrap();
    let error = refusal(&llm.with_credential(Credential::api_key(KEY)), hi()).await;
    assert!(
        format!("{error:#}").ends_with("http://model.test[redacted] with Bearer [redacted]"),
        "{error:#}"
    );
    assert!(
        ![KEY, "hidden", "hunter2"]
            .iter()
            .any(|secret| shown(&error).contains(secret))
    );
    assert!(class(&error) == ErrorClass::Timeout && typed(&error).is_connection_fault());
}

#[tokio::test]
async fn what_cannot_be_sent_fails_without_a_request() {
    let http =
        service_fn(|_| async { Err::<http::Response<Full<Bytes>>, _>("a request was made") });
    let llm = OpenAi::new(http).with_base_url(BASE_URL).unwrap();
    assert_eq!(
        class(&refusal(&llm, Prompt::new([])).await),
        ErrorClass::Format
    );
    let error = refusal(&llm, aimed("main/m", "hunter2\nx")).await;
    assert!(class(&error) == ErrorClass::Auth && !shown(&error).contains("hunter2"));
}

#[tokio::test]
async fn providers_dispatch_on_the_target_then_on_the_choice() {
    let llm = Providers::new()
        .with_provider("one", openai(&Server::always(openai_says("first"))))
        .with_provider("two", anthropic(&Server::always(anthropic_says("second"))));
    let two = ModelChoice::new(ModelRef::new("two", "m"));
    assert_eq!(ask(&llm, hi()).await.unwrap(), "first");
    assert_eq!(
        ask(&llm, hi().with_model(two.clone())).await.unwrap(),
        "second"
    );
    assert_eq!(
        ask(&llm, aimed("one/m", "k").with_model(two))
            .await
            .unwrap(),
        "first"
    );

    let error = refusal(&llm, aimed("three/m", "k")).await;
    assert!(
        error
            .to_string()
            .contains(r#"no provider `three` among ["one", "two"]"#),
        "{error}"
    );
}

#[tokio::test]
async fn a_text_only_model_is_told_of_an_image_in_words() {
    let images = |on: bool| serde_json::from_value(json!({ "images": on })).unwrap();
    let image = Part::Image(Attachment::image("image/png", &b"\x89PNG"[..]));
    let prompt = Prompt::new([Message::new(
        Role::User,
        [Part::Text("what?".into()), image],
    )]);
    let words = "[an image, which this model cannot see]";

    let server = Server::always(openai_says("ok"));
    let content = |server: &Server| server.last().json()["messages"][0]["content"].take();
    let llm = openai(&server)
        .with_settings(images(false))
        .with_model_settings("m", ModelSettings::new().with_max_tokens(9))
        .with_model_settings("sighted", images(true));
    ask(&llm, prompt.clone()).await.unwrap();
    assert_eq!(content(&server), format!("what?\n{words}"));
    ask(&llm.with_model("sighted"), prompt.clone())
        .await
        .unwrap();
    assert_eq!(content(&server)[1]["type"], "image_url");

    let server = Server::always(anthropic_says("ok"));
    let llm = anthropic(&server).with_settings(images(false));
    ask(&llm, prompt).await.unwrap();
    assert_eq!(
        content(&server)[1],
        json!({ "type": "text", "text": words })
    );
}
