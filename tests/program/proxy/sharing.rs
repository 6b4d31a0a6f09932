//! What the proxy has in common with the chats.

use serde_json::json;
use tokio::sync::watch;

use super::{CHAT, KEY, PROXY, Proxy, answering, asking, header, held, metric, rest};
use crate::support::{Answer, FakeTelegram, Model, update};

const QUICK: &str = "inbound.debounce_ms = 0\nreply.typing = false\n";

fn with_chats(store: &str, model: &str, telegram: &FakeTelegram) -> String {
    format!(
        "store.url = '{store}'\n{QUICK}{model}{}{PROXY}",
        telegram.config()
    )
}

#[tokio::test]
async fn a_key_that_one_side_cooled_is_skipped_by_the_other_and_both_count_alike() {
    for (store, is_chat_first) in [
        ("memory", true),
        ("memory", false),
        ("sqlite://state.db", false),
    ] {
        // A key without credit stays out of use for longer than any test runs.
        let model = Model::start(|call| match header(call, "authorization") {
            Some("Bearer sk-good") => answering(call),
            _ => Answer::json(
                402,
                json!({ "error": { "message": "Insufficient credits" } }),
            ),
        })
        .await;
        let two_keys = (model.config())
            .replace("[llm]", "[llm]\npreferred_profile = 'a'")
            .replace("}]", "}, { id = 'b', api_key = 'sk-good' }]");
        let telegram = FakeTelegram::start().await;
        let proxy = Proxy::start(&with_chats(store, &two_keys, &telegram)).await;
        for is_chat in [is_chat_first, !is_chat_first] {
            if is_chat {
                proxy.gateway.telegram(&update(1, 7, 7, "hi")).await;
                assert_eq!(telegram.wait_for_texts(1).await, ["Hello."]);
            } else {
                assert_eq!(proxy.ask(CHAT, "m").await.0, 200);
            }
        }

        let calls = model.0.requests("");
        let keys: Vec<_> = calls
            .iter()
            .filter_map(|it| header(it, "authorization"))
            .collect();
        assert_eq!(
            keys,
            ["Bearer sk-model-key", "Bearer sk-good", "Bearer sk-good"]
        );
        for (series, count) in [
            (r#"tokens_total{direction="input"}"#, 200),
            (r#"tokens_total{direction="output"}"#, 40),
            (r#"failovers_total{class="billing"}"#, 1),
            (r#"proxy_requests_total{key="app",status="200"}"#, 1),
            ("profiles_cooling", 1),
        ] {
            proxy.wait_for_metric(series, count).await;
            assert_eq!(metric(&proxy.gateway, series).await, count, "{series}");
        }
    }
}

#[tokio::test]
async fn a_chat_waits_for_the_slot_that_a_proxied_stream_has() {
    let (end, may_end) = watch::channel(false);
    let mut is_first = true;
    let model = Model::start(move |_| {
        let has_ended = *may_end.borrow();
        match std::mem::take(&mut is_first) {
            true => held(may_end.clone()),
            false => crate::support::says(if has_ended { "In turn." } else { "Too early." }),
        }
    })
    .await;
    let telegram = FakeTelegram::start().await;
    let one_slot = model.config() + "max_concurrency = 1\n";
    let proxy = Proxy::start(&with_chats("memory", &one_slot, &telegram)).await;

    let stream = proxy.open_stream().await;
    proxy.gateway.telegram(&update(1, 7, 7, "hi")).await;
    proxy.wait_for_metric("turns_running", 1).await;
    // This gives a call that ignored the limit the time to arrive.
    proxy.gateway.telegram(&update(2, 8, 8, "/help")).await;
    telegram.wait_for_texts(1).await;
    end.send_replace(true);
    assert!(rest(stream).await.contains("the end."));
    assert_eq!(telegram.wait_for_texts(2).await[1], "In turn.");
}

#[tokio::test]
async fn a_keys_budget_is_its_own_and_outlasts_a_restart() {
    let model = Model::start(answering).await;
    // A call costs 1.2 dollars.
    let config = format!(
        "{}defaults.prices = {{ input = 10000, output = 10000 }}
        [proxy]
        listen = '127.0.0.1:0'
        keys = [
            {{ id = 'app', key = '{KEY}', budget.dollars_per_day = 1 }},
            {{ id = 'free', key = '{KEY}-free' }},
        ]",
        model.config()
    );
    let day = || jiff::Timestamp::now().as_second() / 86_400;
    let (first_day, mut proxy) = (day(), Proxy::start(&config).await);
    assert_eq!(proxy.ask(CHAT, "m").await.0, 200);
    proxy.gateway.stop().await;

    let proxy = Proxy::start_in(proxy.program, &config).await;
    let refused = proxy.open_as(KEY, CHAT, &asking("m")).await;
    if day() == first_day {
        assert_eq!(refused.status(), 429);
        assert!(refused.headers().contains_key("retry-after"));
        assert_eq!(model.calls().len(), 1);
    }
    for _ in 0..2 {
        let response = proxy
            .open_as(&format!("{KEY}-free"), CHAT, &asking("m"))
            .await;
        assert_eq!(response.status(), 200);
    }
}
