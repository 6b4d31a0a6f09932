use std::{
    io,
    task::{Context, Poll},
};

use futures::future::{self, Ready};
use tower::{Layer, Service, ServiceBuilder, service_fn};
use tower_reply::{
    BoxError, Error, Prompt, Reply,
    failover::{Exhausted, FailoverLayer, Profile},
    message::{ErrorClass, LlmError},
    retry::PerRequestRetryLayer,
};

use super::{Upstream, all_ready, keys, status, two_models};
use crate::support::{ask, class, hi, logs::Logs, mins, refusal, secs, shown};

#[derive(Debug, thiserror::Error)]
#[error("the agent failed")]
struct Wrapper(#[source] BoxError);

async fn failing_with(layer: &FailoverLayer, error: impl Into<BoxError>) -> Error {
    let error = Error::new(error);
    refusal(
        &layer.layer(service_fn(move |_| future::err::<Reply, _>(error.clone()))),
        hi(),
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn the_error_lists_each_attempt_and_the_log_has_the_detail() {
    let (logs, upstream) = (Logs::capture(), Upstream::new());
    upstream.fail("a", ErrorClass::Billing);
    upstream.limit("b", mins(3));
    let error = refusal(&upstream.under(&keys(&["a", "b"])), hi()).await;
    assert_eq!(
        error.to_string(),
        "no model answered; tried main/large with `a` (billing), main/large with `b` (rate limit); \
         soonest recovery in 180 s"
    );
    assert_eq!(
        error.find::<Exhausted>().unwrap().soonest_recovery(),
        Some(mins(3))
    );
    assert!(
        logs.text()
            .contains(r#"profile="a" class=billing cools=true error=scripted"#),
        "{}",
        logs.text()
    );
}

#[tokio::test(start_paused = true)]
async fn a_switch_is_a_tracing_event() {
    let (logs, upstream) = (Logs::capture(), Upstream::new());
    upstream.fail("large", ErrorClass::Timeout);
    ask(&upstream.under(&two_models(&["a"])), hi())
        .await
        .unwrap();
    assert!(
        logs.text()
            .contains("switched target wanted=main/large model=main/small"),
        "{}",
        logs.text()
    );
}

#[tokio::test(start_paused = true)]
async fn an_overflow_goes_back_to_a_caller_that_can_compact() {
    let (upstream, layer) = (Upstream::new(), two_models(&["a", "b"]));
    upstream.fail("large", ErrorClass::ContextOverflow);
    let error = refusal(&upstream.under(&layer), hi().with_can_compact(true)).await;
    assert_eq!(
        (class(&error), upstream.calls().len()),
        (ErrorClass::ContextOverflow, 1)
    );
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn the_class_of_the_error_says_whether_another_prompt_could_help() {
    use ErrorClass::{ContextOverflow, Format, Overloaded};
    for (large, small, expected) in [
        (Format, Format, Format),
        (ContextOverflow, Overloaded, ContextOverflow),
        (Format, Overloaded, Format),
        (Overloaded, Format, Format),
        (Overloaded, ContextOverflow, Overloaded),
    ] {
        let upstream = Upstream::new();
        upstream.fail("large", large);
        upstream.fail("small", small);
        assert_eq!(
            class(&refusal(&upstream.under(&two_models(&["a"])), hi()).await),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_foreign_error_is_classed_by_the_types_in_its_chain() {
    let typed = Wrapper(LlmError::new(ErrorClass::Billing, "too many requests").into());
    let error = failing_with(&keys(&["a"]), typed).await;
    assert!(class(&error) == ErrorClass::Billing && error.find::<Wrapper>().is_some());

    let late = Wrapper(io::Error::new(io::ErrorKind::TimedOut, "x").into());
    assert_eq!(
        class(&failing_with(&keys(&["a"]), late).await),
        ErrorClass::Timeout
    );

    let upstream = Upstream::new();
    upstream.set_latency(mins(1));
    let llm = ServiceBuilder::new()
        .layer(keys(&["a"]))
        .timeout(secs(1))
        .service(upstream.service());
    assert_eq!(class(&refusal(&llm, hi()).await), ErrorClass::Timeout);
}

#[tokio::test(start_paused = true)]
async fn wording_is_read_with_care() {
    use ErrorClass::*;
    for (text, expected) in [
        ("the request has 204291 tokens", Unknown),
        ("used 429 tokens in 401 ms", Unknown),
        ("certificate has expired", Unknown),
        ("disk quota reached; separate limits apply", Unknown),
        ("HTTP 429", RateLimit),
        ("Too Many Requests", RateLimit),
        ("status code: 401", Auth),
        ("status=429, insufficient_quota", Billing),
        ("http 400: bad message: invalid api key", Format),
        ("HTTP 400: bad content: payment required", Format),
        (
            "HTTP 400 Bad Request: Your credit balance is too low",
            Billing,
        ),
        ("HTTP 429 Too Many Requests: insufficient_quota", Billing),
        ("the input exceeds the context window", ContextOverflow),
        ("Context size has been exceeded.", ContextOverflow),
        ("HTTP 429: Request too large for gpt-x", ContextOverflow),
        (
            "HTTP 404: No endpoints found that support image input",
            Format,
        ),
        (
            "status 400: prompt is too long: 204291 tokens",
            ContextOverflow,
        ),
        ("upstream timed out", Timeout),
        ("HTTP 400: invalid content 'payment required'", Format),
        ("HTTP 400: bad value `a` insufficient credits `b`", Format),
        (r#"{"error":"cannot parse \"HTTP 402\""}"#, Unknown),
        (r#"request to "main" failed: HTTP 429"#, RateLimit),
        (
            "Error code: 400 - {'message': 'Your credit balance is too low'}",
            Billing,
        ),
    ] {
        assert_eq!(
            class(&failing_with(&keys(&["k"]), text).await),
            expected,
            "{text}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_classifier_has_the_first_word() {
    let classify = |error: &Error| {
        error
            .to_string()
            .contains("unpaid")
            .then_some(ErrorClass::Billing)
    };
    let layer = keys(&["a"]).with_classifier(classify);
    let error = failing_with(&layer, LlmError::new(ErrorClass::Format, "unpaid")).await;
    assert_eq!(
        (class(&error), status(&layer).reason),
        (ErrorClass::Billing, Some(ErrorClass::Billing))
    );
    assert_eq!(
        class(&failing_with(&layer, "HTTP 408").await),
        ErrorClass::Timeout
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_the_inner_service_quotes_shows_nowhere() {
    const KEY: &str = "sk-live-4f9a8b7c6d5e";
    let (logs, layer) = (
        Logs::capture(),
        FailoverLayer::new([Profile::api_key("a", KEY)]),
    );
    let error = failing_with(&layer, Wrapper(format!("HTTP 401 for {KEY}").into())).await;
    let shown = format!(
        "{} {layer:?} {:?} {}",
        shown(&error),
        layer.handle().snapshot(),
        logs.text()
    );
    assert!(
        shown.contains("HTTP 401 for [redacted]") && !shown.contains(KEY),
        "{shown}"
    );
    assert_eq!(class(&error), ErrorClass::Auth);
}

#[tokio::test(start_paused = true)]
async fn retry_logs_no_key_either() {
    const KEY: &str = "sk-live-4f9a8b7c6d5e";
    let logs = Logs::capture();
    let busy = Error::new(LlmError::new(
        ErrorClass::RateLimit,
        format!("{KEY} is busy"),
    ));
    let llm = ServiceBuilder::new()
        .layer(FailoverLayer::new([Profile::api_key("a", KEY)]))
        .layer(PerRequestRetryLayer::llm())
        .service_fn(move |_| future::err::<Reply, _>(busy.clone()));
    refusal(&llm, hi()).await;
    let logs = logs.text();
    assert!(logs.contains("retrying") && !logs.contains(KEY), "{logs}");
}

#[tokio::test(start_paused = true)]
async fn having_no_profile_is_a_clear_error() {
    let error = refusal(&Upstream::new().under(&keys(&[])), hi()).await;
    assert!(
        format!("{error:#}").contains("there is no profile for main/large"),
        "{error:#}"
    );
}

/// Fails its one call, and is never ready again.
#[derive(Clone)]
struct Dying(bool);

impl Service<Prompt> for Dying {
    type Response = Reply;
    type Error = &'static str;
    type Future = Ready<Result<Reply, &'static str>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), &'static str>> {
        Poll::Ready(if self.0 {
            Err("the worker is gone")
        } else {
            Ok(())
        })
    }

    fn call(&mut self, _: Prompt) -> Self::Future {
        self.0 = true;
        future::err("failed")
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_cannot_get_ready_is_no_profiles_fault() {
    let layer = keys(&["a", "b", "c"]);
    assert_eq!(
        refusal(&layer.layer(Dying(false)), hi()).await.to_string(),
        "the worker is gone"
    );
    assert!(
        layer.handle().snapshot()[1..]
            .iter()
            .all(|status| status.failures == 0)
    );
}
