//! What a key may spend.

use std::{future::pending, time::UNIX_EPOCH};

use tower_reply::{
    budget::{Ledger, Limits},
    store::{RecordStore, StoreFuture},
};

use super::support::*;

const LIMITED: &str = "limited-0123456789abcdef";

/// It is noon, and a token costs a cent everywhere but at `spare`, which has no prices.
fn with_budget(limits: Limits, scripts: impl IntoIterator<Item = Script>) -> (Proxy, Upstream) {
    let ledger = Ledger::default()
        .with_time(UNIX_EPOCH + secs(20_000 * 86_400 + 43_200))
        .with_prices(|model, usage| {
            let tokens = usage.input_tokens + usage.output_tokens;
            (model.provider() != "spare").then_some(tokens as f64 / 100.0)
        });
    let key = Key::new("limited", LIMITED).unwrap().with_budget(limits);
    let upstream = Upstream::new(scripts);
    let builder = builder(&with_fallbacks()).with_ledger(ledger).with_key(key);
    (upstream.behind(builder), upstream)
}

async fn spend(proxy: &Proxy, path: &str, body: &'static str) -> Response<String> {
    send(
        proxy,
        Request::post(path).header("x-api-key", LIMITED),
        body,
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn a_key_that_has_spent_its_budget_gets_429_and_others_go_on() {
    for (limits, wait) in [
        (Limits::new().with_turns_per_minute(2), 60),
        (Limits::new().with_tokens_per_day(200), 43_200),
        (Limits::new().with_dollars_per_day(2.0), 43_200),
    ] {
        let (proxy, upstream) = with_budget(limits, [ok(ANSWER)]);
        for _ in 0..2 {
            assert_eq!(spend(&proxy, CHAT, WHOLE).await.status(), 200);
        }
        for (path, body) in [(CHAT, WHOLE), (MESSAGES, r#"{"model":"opus"}"#)] {
            let response = spend(&proxy, path, body).await;
            assert_eq!(error_at(path, &response), (429, "rate_limit_error".into()));
            assert_eq!(response.headers()["retry-after"], wait.to_string());
            assert_eq!(response.headers().contains_key("x-should-retry"), wait > 60);
        }
        assert_eq!(upstream.calls().len(), 2);
        assert_eq!(post(&proxy, CHAT, WHOLE).await.status(), 200);
        sleep(secs(wait)).await;
        assert_eq!(spend(&proxy, CHAT, WHOLE).await.status(), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_up_is_charged() {
    let script = ok(&DELTA.repeat(50)).wait(60);
    let (proxy, _) = with_budget(Limits::new().with_tokens_per_day(100), [script]);
    assert!(
        timeout(secs(5), spend(&proxy, CHAT, STREAMED))
            .await
            .is_err()
    );
    assert_eq!(spend(&proxy, CHAT, STREAMED).await.status(), 429);
}

#[tokio::test(start_paused = true)]
async fn a_refused_request_costs_no_tokens() {
    let (proxy, _) = with_budget(Limits::new().with_tokens_per_day(20), [status(400, "{}")]);
    for _ in 0..10 {
        assert_eq!(spend(&proxy, CHAT, WHOLE).await.status(), 400);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_without_prices_is_not_free_under_a_budget_in_dollars() {
    let (proxy, upstream) =
        with_budget(Limits::new().with_dollars_per_day(2.0), [status(500, BUSY)]);
    for unlisted_or_unpriced in [r#"{"model":"dear"}"#, r#"{"model":"spare/a-longer-name"}"#] {
        let response = spend(&proxy, CHAT, unlisted_or_unpriced).await;
        assert_eq!(error_at(CHAT, &response), (403, "permission_error".into()));
    }
    assert_eq!(spend(&proxy, CHAT, WHOLE).await.body(), BUSY);
    assert_eq!(upstream.asked(), ["main large"; 2]);
}

fn never<T: Send + 'static>() -> StoreFuture<T> {
    StoreFuture::new(pending::<std::io::Result<T>>())
}

/// A store that never answers.
struct Silent;

type Ttl = Option<Duration>;
type Record = Option<Bytes>;

impl RecordStore for Silent {
    fn get(&self, _: &str, _: &str) -> StoreFuture<Record> {
        never()
    }

    fn set(&self, _: &str, _: &str, _: Record, _: Ttl) -> StoreFuture<()> {
        never()
    }

    fn compare_and_swap(
        &self,
        _: &str,
        _: &str,
        _: Record,
        _: Record,
        _: Ttl,
    ) -> StoreFuture<bool> {
        never()
    }

    fn add(&self, _: &str, _: &str, _: i64, _: Ttl) -> StoreFuture<i64> {
        never()
    }

    fn list(
        &self,
        _: &str,
        _: &str,
        _: Option<&str>,
        _: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        never()
    }
}

#[tokio::test(start_paused = true)]
async fn without_its_store_a_budget_refuses_and_other_keys_go_on() {
    let key = Key::new("limited", LIMITED).unwrap();
    let key = key.with_budget(Limits::new().with_tokens_per_day(200));
    let upstream = Upstream::new([ok(ANSWER)]);
    let proxy = upstream.behind(
        builder(&layer())
            .with_ledger(Ledger::new(Silent))
            .with_key(key),
    );
    let start = Instant::now();
    assert_eq!(error_at(CHAT, &spend(&proxy, CHAT, WHOLE).await).0, 503);
    assert_eq!(post(&proxy, CHAT, WHOLE).await.status(), 200);
    assert_eq!((start.elapsed(), upstream.calls().len()), (secs(10), 1));
}
