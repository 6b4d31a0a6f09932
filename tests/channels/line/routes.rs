//! When a request is a reply, and when a push.

use std::{io::ErrorKind, time::Duration};

use serde_json::json;
use tokio::time::{advance, timeout};
use tower::Layer;
use tower_reply::PerRequestRetryLayer;

use super::*;

/// The reply token of each request, or `push`.
fn routes(http: &FakeHttp) -> Vec<String> {
    let route = |request: Recorded| {
        let has_retry_key = request.headers.contains_key("x-line-retry-key");
        assert_eq!(has_retry_key, request.is("/v2/bot/message/push"));
        assert_eq!(!has_retry_key, request.is("/v2/bot/message/reply"));
        request.json()["replyToken"]
            .as_str()
            .unwrap_or("push")
            .to_owned()
    };
    http.requests().into_iter().map(route).collect()
}

fn answering<const N: usize>(replies: [Reply; N]) -> FakeHttp {
    let mut replies = replies.into_iter();
    FakeHttp::new(move |request| replies.next().unwrap_or_else(|| success(request)))
}

fn invalid_token() -> Reply {
    refusal(400, "Invalid reply token")
}

async fn send_with_retries(line: &Line) -> Result<Receipt, tower_reply::Error> {
    let sink = PerRequestRetryLayer::default().layer(line.sink());
    sink.oneshot(text(line, "U1")).await
}

#[tokio::test(start_paused = true)]
async fn each_token_is_used_once_and_only_in_its_chat() {
    let http = answering([]);
    let line = line(&http);
    receive(&line, [event(1, "U1"), event(2, "C1"), event(3, "U1")]).await;
    send(&line, text(&line, "U1")).await.unwrap();
    receive(&line, [event(1, "U1")]).await;
    for chat in ["U1", "U1", "C1", "C1"] {
        send(&line, text(&line, chat)).await.unwrap();
    }
    assert_eq!(routes(&http), ["r1", "r3", "push", "r2", "push"]);
}

#[tokio::test(start_paused = true)]
async fn a_token_is_used_only_while_fresh() {
    for (window, age, expected) in [
        (None, 49, "r1"),
        (None, 50, "push"),
        (Some(90), 89, "r1"),
        (Some(0), 0, "push"),
    ] {
        let http = answering([]);
        let window = window.map(Duration::from_secs);
        let line = window
            .into_iter()
            .fold(line(&http), Line::with_reply_window);
        receive(&line, [event(1, "U1")]).await;
        advance(Duration::from_secs(age)).await;
        send(&line, text(&line, "U1")).await.unwrap();
        assert_eq!(routes(&http), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_reply_is_neither_lost_nor_doubled() {
    let (lost_answer, fault) = (
        Reply::Fail(ErrorKind::ConnectionReset),
        refusal(500, "Internal server error"),
    );
    let unreachable = Reply::Fail(ErrorKind::ConnectionRefused);
    for (http, is_redelivery, expected) in [
        (answering([invalid_token()]), false, &["r1", "push"][..]),
        (answering([fault.clone()]), false, &["r1", "r1"]),
        (answering([lost_answer.clone()]), false, &["r1", "r1"]),
        // Only the first attempt can have used the token.
        (
            answering([lost_answer.clone(), invalid_token()]),
            false,
            &["r1", "r1"],
        ),
        // In these, nothing shows that the message went out.
        (
            answering([lost_answer, invalid_token()]),
            true,
            &["r1", "r1", "push"],
        ),
        (
            answering([unreachable, invalid_token()]),
            false,
            &["r1", "r1", "push"],
        ),
        (
            answering([fault, invalid_token()]),
            false,
            &["r1", "r1", "push"],
        ),
        (
            answering([Reply::Hang, Reply::Hang]),
            false,
            &["r1", "r1", "push"],
        ),
    ] {
        let (line, mut event) = (line(&http), event(1, "U1"));
        event["deliveryContext"]["isRedelivery"] = is_redelivery.into();
        receive(&line, [event]).await;
        send_with_retries(&line).await.unwrap();
        assert_eq!(routes(&http), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_was_dropped_counts_as_unanswered() {
    let http = answering([Reply::Hang, invalid_token()]);
    let line = line(&http);
    receive(&line, [event(1, "U1"), event(2, "U1")]).await;
    let piece = text(&line, "U1");
    let first = timeout(Duration::from_secs(1), send(&line, piece.clone()));
    first.await.unwrap_err();
    send(&line, piece).await.unwrap();
    assert_eq!(routes(&http), ["r1", "r1"]);
}

#[tokio::test(start_paused = true)]
async fn a_push_is_repeated_as_a_push_and_a_409_is_its_success() {
    let accepted =
        json!({ "message": "The retry key is already accepted", "sentMessages": [{ "id": "77" }] });
    let http = answering([
        Reply::Fail(ErrorKind::ConnectionReset),
        Reply::json(409, accepted),
    ]);
    let line = line(&http);
    let piece = text(&line, "U1");
    send(&line, piece.clone()).await.unwrap_err();
    receive(&line, [event(1, "U1")]).await;
    assert_eq!(
        send(&line, piece.clone()).await.unwrap().message_id(),
        Some("77")
    );

    assert_eq!(routes(&http), ["push", "push"]);
    for request in http.requests() {
        assert_eq!(
            request.headers["x-line-retry-key"],
            piece.idempotency_key().to_string()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_monthly_limit_is_not_retried() {
    let http = answering([refusal(429, "You have reached your monthly limit.")]);
    let error = send_with_retries(&line(&http)).await.unwrap_err();
    assert!(format!("{error:#}").contains("monthly limit"), "{error:#}");
    assert_eq!(routes(&http), ["push"]);
}

#[tokio::test(start_paused = true)]
async fn with_the_pushes_used_up_the_latest_token_is_tried_however_late() {
    let no_pushes = || refusal(429, "You have reached your monthly limit.");
    let accepted = Reply::json(200, json!({}));
    let http = answering([no_pushes(), accepted, no_pushes(), invalid_token()]);
    let line = line(&http);
    receive(&line, [event(1, "U1"), event(2, "U1")]).await;
    advance(Duration::from_secs(70)).await;

    send_with_retries(&line).await.unwrap();
    let error = send_with_retries(&line).await.unwrap_err();
    assert!(format!("{error:#}").contains("monthly limit"));
    assert_eq!(routes(&http), ["push", "r2", "push", "r1"]);
}
