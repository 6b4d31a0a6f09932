//! When the next target is tried, and what the caller gets when none is left.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tower::Layer;
use tower_reply::{
    Prompt, Reply,
    failover::MemoryHealthStore,
    message::{Answerer, LlmError},
};

use super::support::*;

#[tokio::test(start_paused = true)]
async fn it_tries_each_key_and_then_the_fallbacks_of_its_dialect() {
    let (layer, seen) = (with_fallbacks(), Seen::default());
    let upstream = Upstream::new([status(401, BAD_KEY), status(429, SLOW_DOWN), ok(ANSWER)]);
    let proxy = upstream.behind(builder(&layer).with_observer(seen.clone()));
    let response = post(&proxy, RESPONSES, WHOLE).await;
    assert_eq!(response.body(), ANSWER);
    let answerer = response.extensions().get::<Answerer>().unwrap();
    assert_eq!(answerer.model, model("spare/a-longer-name"));
    for (call, key) in upstream.calls().iter().zip([KEY_A, KEY_B, KEY_SPARE]) {
        assert_eq!(call.headers()["authorization"], format!("Bearer {key}"));
    }
    assert_eq!(
        upstream.calls()[2].uri(),
        "http://spare.test/api/v1/responses"
    );
    assert_eq!(cooling(&layer), ["a *", "b large"]);
    assert_eq!(seen.events.all(), ["Auth", "RateLimit", "app 200"]);

    post(&proxy, CHAT, WHOLE).await;
    assert_eq!(upstream.asked()[3..], ["spare a-longer-name"]);
}

#[tokio::test(start_paused = true)]
async fn it_fails_over_until_the_first_output() {
    let role = "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\"}}]}\n\n";
    let pings = (0..100).fold(ok(role), |it, _| it.wait(10).send(": ping\n\n"));
    for (first, seconds) in [
        (ok(BUSY), 0),
        (ok(role).send(&format!("data: {BUSY}\n\n")), 0),
        (ok(role).break_off(), 0),
        (ok(role), 0),
        (ok(DELTA).after(999), 180),
        (pings.after(5), 180),
    ] {
        let (layer, start) = (layer(), Instant::now());
        let (proxy, upstream) = proxy(&layer, [first, ok(DELTA)]);
        assert_eq!(post(&proxy, CHAT, STREAMED).await.body(), DELTA);
        assert_eq!((start.elapsed(), upstream.open()), (secs(seconds), 0));
        assert_eq!(cooling(&layer), ["a large"]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_never_fails_over_after_the_first_output() {
    let error = format!("data: {BUSY}\n\n");
    let scripts = [
        ok(DELTA).send(&error),
        ok(DELTA).break_off(),
        ok(DELTA).wait(999),
    ];
    let (proxy, upstream) = proxy(&with_fallbacks(), scripts);
    assert_eq!(
        *post(&proxy, CHAT, STREAMED).await.body(),
        format!("{DELTA}{error}")
    );
    for seconds in [0, 120] {
        let start = Instant::now();
        let mut response = open(&proxy, CHAT, STREAMED).await;
        assert_eq!(next_frame(&mut response).await, DELTA);
        assert!(response.body_mut().frame().await.unwrap().is_err());
        assert_eq!((start.elapsed(), upstream.open()), (secs(seconds), 0));
    }
    assert_eq!(upstream.calls().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_last_rate_limit_comes_back_at_once_with_the_shortest_wait() {
    let limited = |wait| status(429, SLOW_DOWN).header("retry-after-ms", wait);
    let (proxy, upstream) = proxy(&layer(), [limited("20000"), limited("900000")]);
    let start = Instant::now();
    let response = post(&proxy, CHAT, WHOLE).await;
    assert_eq!(
        (response.status().as_u16(), &**response.body()),
        (429, SLOW_DOWN)
    );
    assert_eq!(response.headers()["retry-after"], "20");
    assert!(!response.headers().contains_key("retry-after-ms"));
    assert_eq!(start.elapsed(), secs(0));

    sleep(secs(5)).await;
    let response = post(&proxy, CHAT, WHOLE).await;
    assert_eq!(error_at(CHAT, &response), (429, "rate_limit_error".into()));
    assert_eq!(response.headers()["retry-after"], "15");
    assert_eq!(upstream.calls().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn other_ends_are_told_in_the_callers_dialect() {
    for path in [CHAT, RESPONSES, MESSAGES] {
        for (script, code) in [
            (status(401, BAD_KEY), 503),
            (status(402, r#"{"error":{"type":"billing_error"}}"#), 503),
            (status(502, "<html>Bad gateway</html>"), 503),
            (status(429, "Too many"), 429),
            (ok(BUSY), 503),
            (ok("").break_off(), 503),
            (ok(DELTA).after(9999), 504),
        ] {
            let response = post(&proxy(&layer(), [script]).0, path, STREAMED).await;
            assert_eq!(error_at(path, &response).0, code, "{}", response.body());
            let wait = response.headers()["retry-after"].to_str().unwrap();
            assert!((1..=60).contains(&wait.parse::<u32>().unwrap()), "{wait}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallbacks_refusal_is_not_blamed_on_the_request() {
    let scripts = [status(500, BUSY), status(500, BUSY), status(400, "{}")];
    let response = post(&proxy(&with_fallbacks(), scripts).0, CHAT, WHOLE).await;
    assert_eq!(
        (response.status().as_u16(), &**response.body()),
        (500, BUSY)
    );
}

#[tokio::test(start_paused = true)]
async fn health_is_shared_with_the_chats_both_ways() {
    let (layer, chats) = (layer(), Arc::new(AtomicUsize::new(0)));
    let (proxy, upstream) = proxy(&layer, [status(401, BAD_KEY), ok(ANSWER)]);
    post(&proxy, CHAT, WHOLE).await;
    let chat = |layer: &FailoverLayer| {
        let chats = chats.clone();
        let provider = tower::service_fn(move |prompt: Prompt| {
            chats.fetch_add(1, Ordering::Relaxed);
            std::future::ready(match prompt.target().unwrap().profile() {
                "a" => Err(LlmError::new(ErrorClass::Auth, "no")),
                _ => Ok(Reply::text("Hi")),
            })
        });
        layer.layer(provider).oneshot(Prompt::user("hi"))
    };
    chat(&layer).await.unwrap().into_text().await.unwrap();
    assert_eq!(chats.load(Ordering::Relaxed), 1);

    // Another replica's chats reach the proxy through the store, within a second.
    let store = MemoryHealthStore::default();
    let [here, there] = [(); 2].map(|()| super::support::layer().with_store(store.clone()));
    let proxy = upstream.behind(builder(&here.with_preferred_profile("a")));
    let key_used = async || {
        post(&proxy, CHAT, WHOLE).await;
        upstream.calls().pop().unwrap().headers()["authorization"].clone()
    };
    assert_eq!(key_used().await, format!("Bearer {KEY_A}"));
    chat(&there).await.unwrap().into_text().await.unwrap();
    assert_eq!(key_used().await, format!("Bearer {KEY_A}"));
    sleep(secs(1)).await;
    assert_eq!(key_used().await, format!("Bearer {KEY_B}"));
}

#[cfg(feature = "oauth")]
#[tokio::test(start_paused = true)]
async fn a_refused_login_is_refreshed() {
    use tower_reply::failover::{OAuth, TokenEndpoint};

    let grant = json!({"access_token": KEY_B, "expires_in": 3600}).to_string();
    let tokens = axum::Router::<()>::new().fallback(async move || grant);
    let endpoint = TokenEndpoint::anthropic(tokens, "https://login.test/token", "client").unwrap();
    let login = OAuth::new("refresh", endpoint).with_access_token(KEY_A, None);
    let layer = FailoverLayer::new([Profile::oauth("login", login).with_provider("claude")]);
    let (proxy, upstream) = proxy(&layer, [status(401, BAD_KEY), status(400, KEY_B)]);
    let response = ask_for(&proxy, MESSAGES, "opus").await;
    assert_eq!(*response.body(), "*".repeat(KEY_B.len()));
    let headers = upstream.calls()[1].headers().clone();
    assert_eq!(headers["authorization"], format!("Bearer {KEY_B}"));
    assert_eq!(headers["anthropic-beta"], "oauth-2025-04-20");
    assert!(!headers.contains_key("x-api-key"));
}

#[tokio::test(start_paused = true)]
async fn the_caller_hears_of_its_own_model_and_not_of_what_a_fallback_lacks() {
    for lack in [
        status(404, NO_MODEL),
        status(404, "no such route"),
        status(403, "{}"),
    ] {
        let limited = status(429, SLOW_DOWN).header("retry-after", "90");
        let (proxy, _) = proxy(&with_fallbacks(), [limited.clone(), limited, lack]);
        // The second time, only the fallback is tried.
        for _ in 0..2 {
            let response = post(&proxy, RESPONSES, WHOLE).await;
            assert_eq!(response.status(), 429, "{}", response.body());
            assert!(response.headers().contains_key("retry-after"));
        }
    }
}

const NO_SCOPE: &str = r#"{"error":{"message":"Missing scopes: api.responses.write"}}"#;
const NO_TOOL: &str = r#"{"error":{"type":"permission_error","message":"No web search"}}"#;
const CRASH: &str = r#"{"error":{"type":"server_error","message":"Failed to parse tools"}}"#;

#[tokio::test(start_paused = true)]
async fn what_a_request_may_have_provoked_fails_over_and_cools_nothing() {
    for (code, body, passed) in [(401, NO_SCOPE, 403), (403, NO_TOOL, 403), (500, CRASH, 500)] {
        let layer = with_fallbacks();
        let scripts = vec![status(code, body); 5].into_iter().chain([ok(ANSWER)]);
        let (proxy, upstream) = proxy(&layer, scripts);
        let response = post(&proxy, RESPONSES, WHOLE).await;
        assert_eq!(
            (response.status().as_u16(), &**response.body()),
            (passed, body)
        );
        assert_eq!(
            response.headers().contains_key("retry-after"),
            passed == 500
        );
        assert_eq!(post(&proxy, RESPONSES, WHOLE).await.body(), ANSWER);
        assert!(cooling(&layer).is_empty());
        post(&proxy, CHAT, WHOLE).await;
        assert_eq!(upstream.asked()[5..], ["spare a-longer-name", "main large"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_key_counts_before_one_that_lacks_a_permission() {
    let scripts = [status(429, SLOW_DOWN), status(403, NO_TOOL)];
    assert_eq!(
        post(&proxy(&layer(), scripts).0, CHAT, WHOLE)
            .await
            .status(),
        429
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_attempt_is_counted_however_its_request_ends() {
    for (second, end) in [
        (status(400, "{}"), "app 400"),
        (ok(ANSWER).after(60), "app 499"),
    ] {
        let (seen, upstream) = (
            Seen::default(),
            Upstream::new([status(401, BAD_KEY), second]),
        );
        let proxy = upstream.behind(builder(&layer()).with_observer(seen.clone()));
        let _ = timeout(secs(5), post(&proxy, CHAT, WHOLE)).await;
        assert_eq!(seen.events.all(), ["Auth", end]);
    }
}
