//! An error that quotes the conversation is passed on and logged without the quotation.

use futures::stream;
use tower::ServiceBuilder;
use tower_reply::{
    Error, FailoverLayer, LlmService, PerRequestRetryLayer, Reply,
    failover::Profile,
    message::{ErrorClass, LlmError},
};

use super::*;
use crate::support::{ask, class, logs::Logs, shown};

/// Each is a part of [`private`], as some server might quote it.
const MARKS: [&str; 10] = [
    "4111",
    "1881",
    "zebra",
    "marmal",
    "quokka",
    "floor",
    "บัตร",
    "0e1a",
    "e0%b8",
    "my card",
];

fn private() -> Prompt {
    Prompt::new([
        Message::user("I keep a quokka."),
        Message::assistant("Feed it marmalade."),
        Message::user("My card is 4111 1111 1111 1881\nZebra บัตร"),
    ])
    .with_system("The floor price is 80.")
}

fn assert_clean(text: &str) {
    // A log line's time has digits of its own.
    let lines = text
        .lines()
        .map(|line| line.split_once("Z ").map_or(line, |(_, rest)| rest));
    let text = lines.collect::<String>().to_lowercase();
    for mark in MARKS {
        assert!(!text.contains(mark), "`{mark}` is in: {text}");
    }
}

/// Under Failover and Retry: the error, and all that it and the log show.
async fn failure(llm: impl LlmService) -> (Error, String) {
    let logs = Logs::capture();
    let llm = ServiceBuilder::new()
        .layer(FailoverLayer::new([Profile::api_key("a", KEY)]))
        .layer(PerRequestRetryLayer::llm())
        .service(llm);
    let error = ask(&llm, private()).await.unwrap_err();
    let text = format!("{}\n{}", shown(&error), logs.text());
    (error, text)
}

#[tokio::test]
async fn no_form_of_a_quotation_is_left_and_the_cause_is() {
    for quote in [
        "My card is 4111 1111 1111 1881\nZebra บัตร",
        "MY CARD IS 4111-1111-1111-1881",
        "4111111111111881",
        r"'1881\nZebra \u0e1a\u0e31\u0e15\u0e23'",
        "1881%0AZebra%20%E0%B8%9A%E0%B8%B1",
        "1881&#10;Zebra&nbsp;&#x0e1a;",
        "Feed it marmal...ard is 411",
        "quokka",
        "the floor price",
    ] {
        let message = format!("This content was flagged by gatekeeper: {quote}");
        let server = Server::always(Canned::new(400, json!({ "error": { "message": message } })));
        for llm in dialects(&server, &ModelSettings::new()) {
            let error = ask(&llm, private()).await.unwrap_err();
            assert_clean(&shown(&error));
            let cause = "This content was flagged by gatekeeper: ";
            assert!(error.to_string().starts_with(cause), "{error}");
            assert_eq!(class(&error), ErrorClass::Format);
        }
    }
}

#[tokio::test]
async fn a_cause_is_readable_though_the_chat_has_used_its_words() {
    let message = "Your credit balance is too low to access the API.";
    let server = Server::always(Canned::new(400, json!({ "error": { "message": message } })));
    let prompt = Prompt::user("Is my balance low? Credit to the bank, too. Your access, API?");
    let error = ask(&openai(&server), prompt).await.unwrap_err();
    assert!(error.to_string().starts_with(message), "{error}");
}

#[tokio::test(start_paused = true)]
async fn it_holds_wherever_in_a_response_the_quotation_is() {
    const QUOTE: &str = "cannot take: My card is 4111 1111 1111 1881";
    let report = json!({ "error": { "message": QUOTE, "type": "server_error" } });
    let starts = [
        vec![content("So")],
        vec![text_delta("So")],
        text_block(0, "So"),
    ];
    for (dialect, start) in starts.into_iter().enumerate() {
        for response in [
            Canned::new(503, &report),
            Canned::new(502, QUOTE),
            Canned::new(200, &report),
            Canned::new(200, format!("<p>{QUOTE}</p>")),
            Canned::stream([report.clone()]),
            Canned::stream(start).event(report.clone()),
        ] {
            let server = Server::always(response);
            let llm = dialects(&server, &ModelSettings::new())[dialect].clone();
            let (_, text) = failure(llm).await;
            assert_clean(&text);
            assert!(text.contains("cannot take: [redacted]"), "{text}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_reply_is_not_quoted() {
    let server = Server::always(Canned::stream([json!({ "choices": "Dear Wombat" })]));
    let (_, text) = failure(openai(&server)).await;
    assert!(
        text.contains("unreadable") && !text.contains("Wombat"),
        "{text}"
    );
}

#[tokio::test]
async fn an_images_data_is_not_quoted() {
    let message = "bad url data:image/png;base64,iVBORw0KGgo+AAAA/NSUhEUg== given";
    let server = Server::always(Canned::new(400, json!({ "error": { "message": message } })));
    let error = ask(&openai(&server), private()).await.unwrap_err();
    assert!(
        error.to_string().contains("base64,[redacted] given"),
        "{error}"
    );
}

#[derive(Debug, thiserror::Error)]
#[error("HTTP 503 from gatekeeper for {0}")]
struct Own(String);

#[tokio::test(start_paused = true)]
async fn an_error_of_the_users_own_service_is_cleaned_and_can_still_be_found() {
    for breaks_off in [false, true] {
        let llm = tower::service_fn(move |prompt: Prompt| async move {
            let error = LlmError::connection("it failed").with_source(Own(prompt.last_user_text()));
            match breaks_off {
                true => Ok(Reply::new(stream::iter([Err::<Event, _>(error)]))),
                false => Err(error),
            }
        });
        let (error, text) = failure(BoxLlm::new(llm)).await;
        assert_clean(&text);
        assert!(text.contains("HTTP 503 from gatekeeper for"), "{text}");
        assert!(error.find::<Own>().is_some());
    }
}

#[test]
fn retry_does_not_log_the_reply_that_a_platform_quotes() {
    use tower_reply::{
        message::{Action, Address, Outbound, Text},
        retry::Retryable,
    };

    let piece = Outbound::new(
        Address::new("test", "1"),
        Action::Text(Text::new("Dear Wombat")),
    );
    let error = Error::new("cannot parse entities near \"Wombat\"");
    assert!(
        piece
            .describe(&error)
            .ends_with("parse entities near \"[redacted]\"")
    );
}

#[tokio::test]
async fn an_http_service_that_quotes_the_body_shows_none_of_it() {
    type Body = http_body_util::Full<bytes::Bytes>;
    let http = tower::service_fn(async |request: http::Request<Body>| {
        Err::<http::Response<Body>, _>(format!("gatekeeper refused {:?}", request.body()))
    });
    let text = shown(
        &ask(
            &OpenAi::new(http).with_base_url(BASE_URL).unwrap(),
            private(),
        )
        .await
        .unwrap_err(),
    );
    assert_clean(&text);
    assert!(text.contains("gatekeeper refused"), "{text}");
}
