//! What a new user meets first, with default settings.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{PerRequestRetryLayer, failover::ProfileState, message::ErrorClass};

use super::{
    api::{Answer, Api},
    *,
};
use crate::logs::Logs;

#[tokio::test(start_paused = true)]
async fn a_post_that_gets_401_is_answered_by_the_second_key() {
    let api = Api::new([Answer::new(401, "")]);
    let response = two_keys()
        .for_bearer()
        .layer(api.clone())
        .oneshot(chat())
        .await;
    assert_eq!(read(response.unwrap()).await, (200, "ok".into()));
    assert_eq!(api.calls(), ["large key-a", "large key-b"]);
}

#[tokio::test(start_paused = true)]
async fn insufficient_quota_is_billing_and_is_not_retried() {
    let cases: [(&[_], _, &[_]); 2] = [
        (&["a", "b"], (200, "ok"), &["large key-a", "large key-b"]),
        (&["a"], (429, QUOTA), &["large key-a"]),
    ];
    for (ids, (status, body), calls) in cases {
        let (failover, api) = (keys(ids), Api::new([Answer::new(429, QUOTA)]));
        let client = ServiceBuilder::new()
            .layer(failover.clone().for_bearer())
            .layer(PerRequestRetryLayer::default().for_http())
            .service(api.clone());
        assert_eq!(
            read(client.oneshot(chat()).await.unwrap()).await,
            (status, body.into())
        );
        assert_eq!(api.calls(), calls);
        let first = &failover.handle().snapshot()[0];
        assert_eq!(
            (first.state, first.reason),
            (ProfileState::Disabled, Some(ErrorClass::Billing))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_503_goes_to_the_next_model() {
    for failover in [keys(&["a"]), keys(&["a"]).with_model(model("large"))] {
        for url in [CHAT, "/"] {
            let api = Api::new([Answer::new(503, "")]);
            let client = failover
                .clone()
                .with_fallbacks([model("small")])
                .for_bearer()
                .layer(api.clone());
            let response = client.oneshot(post(url, r#"{"model":"large"}"#)).await;
            assert_eq!(read(response.unwrap()).await, (200, "ok".into()));
            assert_eq!(api.calls(), ["large key-a", "small key-a"]);
            failover.handle().clear("a");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_quotes_the_request_is_passed_on_whole_and_logged_without_the_quote() {
    const QUOTING: &str = r#"{"error":{"message":"Gatekeeper is busy: ZEBRA 4111-1881"}}"#;
    let (logs, api) = (
        Logs::capture(),
        Api::new([503; 3].map(|status| Answer::new(status, QUOTING))),
    );
    let client = ServiceBuilder::new()
        .layer(keys(&["a"]).for_llm())
        .layer(
            PerRequestRetryLayer::default()
                .with_max_attempts(3)
                .for_llm(),
        )
        .service(api);
    let body = r#"{"model":"large","messages":[{"content":"\u005aebra 4111 1881"}]}"#;
    let response = client.oneshot(post(CHAT, body)).await.unwrap();
    assert_eq!(read(response).await, (503, QUOTING.into()));
    let logs = logs.text();
    assert_eq!(
        logs.matches("Gatekeeper is busy: [redacted] (").count(),
        3,
        "{logs}"
    );
}
