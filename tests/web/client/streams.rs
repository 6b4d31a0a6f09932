//! A 200 is held until its first output, and no longer.

use tokio::time::Instant;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    PerRequestRetryLayer,
    message::{Answerer, ErrorClass},
};

use super::{
    api::{Answer, Api},
    *,
};

const ROLE: &str =
    "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}]}\n\n";
const TEXT: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n";
const ERROR: &str = "data: {\"error\":{\"code\":502,\"message\":\"down\"}}\n\n";

fn events(all: &[&str]) -> String {
    all.iter().map(|data| format!("data: {data}\n\n")).collect()
}

#[tokio::test(start_paused = true)]
async fn an_error_before_the_first_output_fails_over_however_it_is_cut() {
    use ErrorClass::{Overloaded, RateLimit, Unknown};
    let anthropic = events(&[
        r#"{"type":"message_start","message":{"content":[]}}"#,
        r#"{"type":"ping"}"#,
        r#"{"type":"content_block_start","content_block":{"type":"text","text":""}}"#,
        r#"{"type":"error","error":{"type":"overloaded_error"}}"#,
    ]);
    let responses = events(&[
        r#"{"type":"response.created","response":{"error":null}}"#,
        r#"{"type":"response.in_progress"}"#,
        r#"{"type":"response.output_item.added","item":{"type":"message"}}"#,
        r#"{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}"#,
    ]);
    for (stream, class) in [
        (
            format!(": OPENROUTER PROCESSING\n\n{ROLE}{ERROR}"),
            Overloaded,
        ),
        (format!("\u{feff}{}", ERROR.trim_end()), Overloaded),
        (
            "event: error\ndata: {\"error\":\ndata: {\"code\":429}}\n\n".into(),
            RateLimit,
        ),
        (
            events(&[r#"{"type":"error","code":"server_error"}"#]),
            Overloaded,
        ),
        (anthropic, Overloaded),
        (responses, RateLimit),
        (ROLE.into(), Unknown),
        (format!("{ROLE}data: {{\"choi"), Unknown),
        (String::new(), Unknown),
    ] {
        for (size, line_end) in [(1, "\n"), (1, "\r\n"), (7, "\r"), (9_999, "\r\n")] {
            let api = Api::new([Answer::stream(&stream.replace('\n', line_end), size)]);
            let response = two_keys()
                .for_llm()
                .layer(api)
                .oneshot(streamed_chat())
                .await
                .unwrap();
            let failed = &response.extensions().get::<Answerer>().unwrap().failed;
            assert_eq!(
                failed.first().map(|attempt| attempt.class),
                Some(class),
                "{stream}"
            );
            assert_eq!(read(response).await.1, "ok");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_ends_anywhere_before_its_first_output_fails_over() {
    let stream = format!(": ping\n\nevent: chunk\n{ROLE}{}", TEXT.trim_end());
    for end in 0..stream.len() {
        let api = Api::new([Answer::stream(&stream[..end], 16)]);
        let response = two_keys()
            .for_llm()
            .layer(api)
            .oneshot(streamed_chat())
            .await;
        assert_eq!(read(response.unwrap()).await.1, "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn from_the_first_output_on_every_byte_passes_at_once() {
    let captured = |raw: &str| {
        raw.replace("\r\n", "\n")
            .split_once("\n\n")
            .unwrap()
            .1
            .to_owned()
    };
    for start in [
        format!(": ping\n\n{ROLE}{TEXT}"),
        captured(include_str!("../../models/captures/openai-stream.http")),
        captured(include_str!("../../models/captures/anthropic-stream.http")),
        events(&[r#"{"choices":[{"delta":{"reasoning_content":"Hm"}}]}"#]),
        events(&[r#"{"choices":[{"delta":{"tool_calls":[{"id":"1"}]}}]}"#]),
        events(&[r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#]),
        events(&[r#"{"type":"content_block_start","content_block":{"type":"thinking"}}"#]),
        events(&[r#"{"type":"response.output_text.delta","delta":"error"}"#]),
        events(&[r#"{"type":"something.new"}"#]),
        events(&["[DONE]"]),
        "{\"message\":{\"content\":\"Hi\"},\"error\":null}\n".into(),
        "[{\"candidates\":[]},".into(),
        "Plain text".into(),
    ] {
        for size in [1, 9_999] {
            let api = Api::new([Answer::stream(&start, size).pause(secs(900)).then(ERROR)]);
            let (failover, started) = (two_keys(), Instant::now());
            let response = failover
                .clone()
                .for_llm()
                .layer(api)
                .oneshot(streamed_chat())
                .await;
            assert_eq!(started.elapsed(), Duration::ZERO, "{start}");
            assert_eq!(read(response.unwrap()).await.1, format!("{start}{ERROR}"));
            assert!(all_ready(&failover));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_break_after_output_reaches_the_caller_after_the_bytes() {
    let api = Api::new([Answer::stream(TEXT, 5).reset()]);
    let response = two_keys()
        .for_llm()
        .layer(api.clone())
        .oneshot(streamed_chat())
        .await;
    let mut body = response.unwrap().into_body();
    assert_eq!(
        body.frame().await.unwrap().unwrap().into_data().unwrap(),
        TEXT
    );
    assert!(
        body.frame()
            .await
            .unwrap()
            .unwrap_err()
            .find::<std::io::Error>()
            .is_some()
    );
    assert_eq!(api.calls().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_stays_silent_fails_over_in_time() {
    let pings = (0..100).fold(Answer::stream(ROLE, 99), |answer, _| {
        answer.pause(secs(1)).then(": ping\n\n")
    });
    for (answer, patient) in [
        (pings.clone(), false),
        (pings, true),
        (Answer::new(200, "late").after(secs(99)), false),
    ] {
        let (api, started) = (Api::new([answer]), Instant::now());
        let client = ServiceBuilder::new()
            .layer(
                two_keys()
                    .with_patient(patient)
                    .for_llm()
                    .with_first_output_timeout(secs(10)),
            )
            .layer(PerRequestRetryLayer::llm().for_llm())
            .service(api);
        assert_eq!(
            read(client.oneshot(streamed_chat()).await.unwrap()).await.1,
            "ok"
        );
        assert_eq!(started.elapsed(), secs(10));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_is_kept_if_it_is_not_streamed_or_is_the_last() {
    let slow = Answer::new(200, " ")
        .after(secs(200))
        .pause(secs(400))
        .then("{}");
    let silent = Answer::stream(ROLE, 99).pause(secs(400)).then(TEXT);
    for (failover, request, answer, body) in [
        (two_keys(), chat(), slow, " {}".to_owned()),
        (
            keys(&["a"]),
            streamed_chat(),
            silent,
            format!("{ROLE}{TEXT}"),
        ),
    ] {
        let response = failover
            .for_llm()
            .layer(Api::new([answer]))
            .oneshot(request)
            .await;
        assert_eq!(read(response.unwrap()).await.1, body);
    }
}

#[tokio::test(start_paused = true)]
async fn at_most_a_mebibyte_is_held() {
    for (pings, is_passed_on) in [(100_000, false), (140_000, true)] {
        let stream = ": ping\n\n".repeat(pings) + ERROR;
        let api = Api::new([Answer::stream(&stream, 100_000)]);
        let response = two_keys()
            .for_llm()
            .layer(api)
            .oneshot(streamed_chat())
            .await;
        assert!(read(response.unwrap()).await.1 == if is_passed_on { &stream } else { "ok" });
    }
}

#[tokio::test(start_paused = true)]
async fn compression_is_declined_and_passed_on_if_it_comes() {
    let gzipped = |status| Answer::new(status, ERROR).header("content-encoding", "gzip");
    let api = Api::new([gzipped(503), gzipped(200)]);
    let mut request = streamed_chat();
    request
        .headers_mut()
        .insert("accept-encoding", "gzip".parse().unwrap());
    let response = two_keys()
        .for_llm()
        .layer(api.clone())
        .oneshot(request)
        .await
        .unwrap();
    assert_eq!(response.headers()["content-encoding"], "gzip");
    assert_eq!(read(response).await, (200, ERROR.into()));
    assert_eq!(api.requests()[1].0.headers["accept-encoding"], "identity");
}
