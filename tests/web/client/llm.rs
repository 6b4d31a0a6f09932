//! `for_llm` with one provider.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    PerRequestRetryLayer,
    failover::Exhausted,
    message::{Answerer, ErrorClass, Target},
};

use super::{
    api::{Answer, Api},
    *,
};
use crate::logs::Logs;

fn with_fallback(ids: &[&str]) -> FailoverLayer {
    keys(ids).with_fallbacks([model("small")])
}

#[tokio::test(start_paused = true)]
async fn only_the_model_changes_in_a_body() {
    let body = |model: &str| {
        format!(
            " {{\"z\": 1.10, \"big\":123456789012345678901234567890,\"tools\":[{{\"model\":\"large\"}}],\n\
             \"mod\\u0065l\" : {model} , \"text\":\"\\u00e9 é \\\"model\\\":\\\"large\\\"\", \"deep\":{}{}}}\n",
            "[".repeat(500),
            "]".repeat(500),
        )
    };
    let api = Api::new([Answer::new(529, "")]);
    let failover = keys(&["a"]).with_fallbacks([model("a \"small\" one")]);
    let sent = body(r#""l\u0061rge""#);
    failover
        .for_llm()
        .layer(api.clone())
        .oneshot(post(CHAT, &sent))
        .await
        .unwrap();
    let bodies: Vec<_> = api.requests().into_iter().map(|(_, body)| body).collect();
    assert_eq!(bodies, [sent, body(r#""a \"small\" one""#)]);
}

#[tokio::test(start_paused = true)]
async fn the_layers_model_fills_in_for_a_body_that_names_none() {
    for (url, sent, received) in [
        (CHAT, "{ }", r#"{"model":"large" }"#),
        (CHAT, r#"{"n":1}"#, r#"{"model":"large","n":1}"#),
        (CHAT, r#"{"model":null}"#, r#"{"model":"large"}"#),
        (CHAT, r#"{"model":"own"}"#, r#"{"model":"own"}"#),
        (CHAT, r#"{"model":7}"#, r#"{"model":7}"#),
        (CHAT, r#"["large"]"#, r#"["large"]"#),
        ("/v1/new-thing", r#"{"n":1}"#, r#"{"n":1}"#),
        ("/v1/threads/1/messages", r#"{"n":1}"#, r#"{"n":1}"#),
    ] {
        let api = Api::new([]);
        let client = keys(&["a"])
            .with_model(model("large"))
            .for_llm()
            .layer(api.clone());
        client.oneshot(post(url, sent)).await.unwrap();
        assert_eq!(api.requests()[0].1, received);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_comes_back_as_it_is_and_cools_nothing() {
    for (status, body) in [
        (
            400,
            r#"{"error":{"message":"Invalid content 'my credit balance is too low'"}}"#,
        ),
        (400, r#"{"error":{"code":"context_length_exceeded"}}"#),
        (
            403,
            r#"{"error":{"message":"Request blocked: prompt injection"}}"#,
        ),
        (
            404,
            r#"{"error":{"message":"Item with id 'my_model' not found. Items are not persisted."}}"#,
        ),
        (
            404,
            r#"{"error":{"message":"No endpoints found that support image input"}}"#,
        ),
        (404, "<html>This site is being remodeled.</html>"),
        (
            200,
            r#"data: {"type":"response.failed","response":{"error":{"code":"invalid_prompt"}}}"#,
        ),
        (
            200,
            r#"{"status":"failed","error":{"code":"failed_to_download_image"}}"#,
        ),
        (
            500,
            r#"{"error":{"message":"Conversation roles must alternate user/assistant"}}"#,
        ),
        (
            200,
            r#"{"status":"failed","error":{"code":"unsupported_value"}}"#,
        ),
        (413, ""),
        (415, "no"),
        (422, "no"),
        (
            429,
            r#"{"error":{"message":"Request too large for large","type":"tokens"}}"#,
        ),
        (
            200,
            "data: {\"type\":\"error\",\"error\":{\"type\":\"invalid_request_error\"}}\n\n",
        ),
    ] {
        let failover = with_fallback(&["a", "b"]);
        let api = Api::new([Answer::new(status, body).header("x-request-id", "r1")]);
        let client = ServiceBuilder::new()
            .layer(failover.clone().for_llm())
            .layer(PerRequestRetryLayer::llm().for_llm())
            .service(api.clone());
        let response = client.oneshot(chat()).await.unwrap();
        assert_eq!(response.headers()["x-request-id"], "r1");
        assert_eq!(read(response).await, (status, body.into()));
        assert!(
            api.calls().len() == 1 && all_ready(&failover),
            "{status} {body}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_errors_body_decides_what_comes_next() {
    for (status, body, next, class) in [
        (
            400,
            r#"{"error":{"message":"Your credit balance is too low."}}"#,
            "large key-b",
            ErrorClass::Billing,
        ),
        (
            404,
            r#"{"error":{"code":"model_not_found"}}"#,
            "small key-b",
            ErrorClass::ModelNotFound,
        ),
        (
            404,
            r#"[{"error":{"message":"models/large is not found for API version v1"}}]"#,
            "small key-b",
            ErrorClass::ModelNotFound,
        ),
        (
            404,
            r#"{"error":{"message":"The API deployment for this resource does not exist."}}"#,
            "small key-b",
            ErrorClass::ModelNotFound,
        ),
        (
            404,
            r#"{"error":{"message":"No endpoints found for vendor/large."}}"#,
            "small key-b",
            ErrorClass::ModelNotFound,
        ),
        (
            200,
            r#" {"error":{"code":502,"message":"down"}}"#,
            "large key-b",
            ErrorClass::Overloaded,
        ),
        (
            200,
            r#"[{"error":{"status":"RESOURCE_EXHAUSTED"}}]"#,
            "large key-b",
            ErrorClass::RateLimit,
        ),
    ] {
        let api = Api::new([Answer::new(status, body)]);
        let client = with_fallback(&["a", "b"]).for_llm().layer(api.clone());
        let response = client.oneshot(chat()).await.unwrap();
        assert_eq!(
            response.extensions().get::<Answerer>().unwrap().failed[0].class,
            class
        );
        assert_eq!(api.calls(), ["large key-a", next]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_refuses_the_request_does_not_end_the_search() {
    let api = Api::new([Answer::new(503, ""), Answer::new(400, "no tools here")]);
    let failover = keys(&["a"]).with_fallbacks([model("tiny"), model("small")]);
    let response = failover
        .for_llm()
        .layer(api.clone())
        .oneshot(chat())
        .await
        .unwrap();
    let answerer = response.extensions().get::<Answerer>().unwrap();
    assert_eq!(
        (&answerer.model, &answerer.fallback_from),
        (&model("small"), &Some(model("large")))
    );
    assert_eq!(
        api.requests()[2]
            .0
            .extensions
            .get::<Target>()
            .unwrap()
            .model(),
        &model("small")
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_response_says_that_no_target_is_left() {
    let api = Api::new([Answer::new(503, "first"), Answer::new(503, "last")]);
    let response = with_fallback(&["a"])
        .for_llm()
        .layer(api)
        .oneshot(chat())
        .await
        .unwrap();
    let exhausted = response.extensions().get::<Exhausted>().unwrap();
    assert_eq!(
        (exhausted.attempts().len(), exhausted.soonest_recovery()),
        (2, Some(secs(60)))
    );
    assert_eq!(read(response).await, (503, "last".into()));
}

#[tokio::test(start_paused = true)]
async fn embeddings_keep_their_model_and_a_job_is_created_once() {
    for (path, calls) in [
        ("/v1/embeddings", &["own key-a", "own key-a"][..]),
        ("/v1/messages/count_tokens", &["own key-a", "own key-a"]),
        ("/v1/fine_tuning/jobs", &["own key-a"]),
        ("/v1/messages/batches", &["own key-a"]),
        ("/v2/embed", &["own key-a", "own key-a"]),
        ("/v1/ocr", &["own key-a", "own key-a"]),
        ("/v1/batch/jobs", &["own key-a"]),
        ("/v1/fine-tunes", &["own key-a"]),
        ("/v1beta/cachedContents", &["own key-a"]),
        ("/api/create", &["own key-a"]),
    ] {
        let api = Api::new([Answer::new(503, "")]);
        let client = ServiceBuilder::new()
            .layer(with_fallback(&["a", "b"]).for_llm())
            .layer(PerRequestRetryLayer::llm().for_llm())
            .service(api.clone());
        client
            .oneshot(post(path, r#"{"model":"own"}"#))
            .await
            .unwrap();
        assert_eq!(api.calls(), calls, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_runs_its_course_only_on_the_last_target() {
    let overloaded = Answer::stream(
        "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n",
        9,
    );
    let api = Api::new([Answer::new(503, ""), overloaded, Answer::new(500, "")]);
    let client = ServiceBuilder::new()
        .layer(with_fallback(&["a"]).for_llm())
        .layer(PerRequestRetryLayer::llm().for_llm())
        .service(api.clone());
    assert_eq!(
        read(client.oneshot(streamed_chat()).await.unwrap()).await,
        (200, "ok".into())
    );
    assert_eq!(
        api.calls(),
        ["large key-a", "small key-a", "small key-a", "small key-a"]
    );
}

#[tokio::test(start_paused = true)]
async fn retry_alone_repeats_a_chat_and_obeys_the_servers_advice() {
    for (answer, calls) in [
        (Answer::new(503, ""), 2),
        (Answer::new(409, ""), 2),
        (Answer::stream(": ping\n\n", 1).reset(), 2),
        (Answer::new(400, "").header("x-should-retry", "true"), 2),
        (Answer::new(503, "").header("x-should-retry", "false"), 1),
        (Answer::new(429, QUOTA), 1),
    ] {
        let api = Api::new([answer]);
        PerRequestRetryLayer::llm()
            .for_llm()
            .layer(api.clone())
            .oneshot(chat())
            .await
            .unwrap();
        assert_eq!(api.calls().len(), calls);
        assert_eq!(api.requests()[0].0.headers["accept-encoding"], "identity");
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_without_a_model_is_warned_of_once() {
    let (logs, api) = (Logs::capture(), Api::new([Answer::new(503, "")]));
    let client = with_fallback(&["a"]).for_llm().layer(api.clone());
    for status in [503, 200] {
        assert_eq!(
            client
                .clone()
                .oneshot(post(CHAT, "not JSON"))
                .await
                .unwrap()
                .status(),
            status
        );
    }
    assert_eq!(logs.text().matches("gets no fallback").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn no_key_shows_in_the_log_or_in_debug() {
    const KEY: &str = "sk-live-4f9a8b7c6d5e";
    let logs = Logs::capture();
    let api = Api::new(vec![Answer::new(503, &format!("{KEY} is busy")); 3]);
    let layer = FailoverLayer::new([Profile::api_key("a", KEY)]).for_llm();
    let client = ServiceBuilder::new()
        .layer(layer.clone())
        .layer(PerRequestRetryLayer::llm().for_llm());
    let response = client.service(api.clone()).oneshot(chat()).await.unwrap();
    let (target, exhausted) = (
        api.requests().remove(0).0,
        response.extensions().get::<Exhausted>(),
    );
    let shown = format!(
        "{layer:?} {target:?} {exhausted:?} {response:?} {}",
        logs.text()
    );
    assert!(
        shown.contains("[redacted] is busy") && !shown.contains(KEY),
        "{shown}"
    );
}

#[tokio::test(start_paused = true)]
async fn retry_keeps_a_fault_that_failover_would_only_return() {
    let llm = PerRequestRetryLayer::llm;
    for (retry, answer) in [
        (llm(), Answer::new(409, "")),
        (llm(), Answer::new(400, "").header("x-should-retry", "true")),
        (llm().with_should_retry(|_| true), Answer::new(422, "")),
    ] {
        let api = Api::new([answer]);
        let client = ServiceBuilder::new()
            .layer(two_keys().for_llm())
            .layer(retry.for_llm())
            .service(api.clone());
        client.oneshot(chat()).await.unwrap();
        assert_eq!(api.calls(), ["large key-a", "large key-a"]);
    }
}
