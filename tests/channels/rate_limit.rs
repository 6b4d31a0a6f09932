use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, Service, ServiceExt, limit::ConcurrencyLimitLayer, service_fn};
use tower_reply::{
    Address, BoxError, Error, Outbound, RateLimitLayer, Turn,
    message::{Action, Cancelled, Overloaded, SendError, Text},
    rate_limit::Rate,
    testing::RecordingSink,
};

const SECOND: Duration = Duration::from_secs(1);

/// Its text is its chat's id, so that the record shows both.
fn to(chat: &str) -> Outbound {
    Outbound::new(Address::new("test", chat), Action::Text(Text::new(chat)))
}

fn timeline(sink: &RecordingSink) -> Vec<String> {
    sink.sent()
        .iter()
        .map(|record| {
            format!(
                "{}@{}",
                record.outbound.text().unwrap(),
                record.at.as_millis()
            )
        })
        .collect()
}

/// Calls in order, and awaits side by side.
async fn send_all<S: Service<Outbound, Error = Error>>(
    mut service: S,
    requests: impl IntoIterator<Item = Outbound>,
) -> Vec<Result<S::Response, Error>> {
    let mut calls = Vec::new();
    for request in requests {
        calls.push(service.ready().await.unwrap().call(request));
    }
    calls.reverse();
    let mut results = join_all(calls).await;
    results.reverse();
    results
}

#[tokio::test(start_paused = true)]
async fn each_chat_is_paced_in_order_and_holds_up_no_other() {
    let sink = RecordingSink::new();
    let layer = RateLimitLayer::per_chat().with_rate(Rate::per_second(1).with_burst(2));
    let in_thread = Outbound::new(
        Address::new("test", "a").with_thread("5"),
        Action::Text(Text::new("thread")),
    );
    send_all(
        layer.layer(sink.clone()),
        [to("a"), to("a"), to("a"), in_thread, to("b")],
    )
    .await;
    assert_eq!(
        timeline(&sink),
        ["b@0", "a@0", "a@0", "a@1000", "thread@2000"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_waiting_request_holds_no_reservation() {
    let sink = RecordingSink::new();
    let limited = RateLimitLayer::per_chat()
        .with_rate(Rate::per_second(1))
        .layer(ConcurrencyLimitLayer::new(1).layer(sink.clone()));
    join_all(["a", "a", "b"].map(|chat| limited.clone().oneshot(to(chat)))).await;
    assert_eq!(timeline(&sink), ["a@0", "b@0", "a@1000"]);
}

#[tokio::test(start_paused = true)]
async fn the_overall_rate_is_shared_by_services_and_divided_among_replicas() {
    let (sink, layer) = (
        RecordingSink::new(),
        RateLimitLayer::per_chat().with_overall_rate(Rate::per_second(10)),
    );
    for chat in ["a", "b", "c"] {
        layer.layer(sink.clone()).oneshot(to(chat)).await.unwrap();
    }
    layer.set_replicas(3);
    for chat in ["d", "e"] {
        layer.layer(sink.clone()).oneshot(to(chat)).await.unwrap();
    }
    assert_eq!(timeline(&sink), ["a@0", "b@100", "c@200", "d@200", "e@500"]);
}

#[tokio::test(start_paused = true)]
async fn a_429_holds_back_the_sends_that_it_applies_to() {
    for (bot_wide, expected) in [(false, ["b@0", "a@5000"]), (true, ["b@5000", "a@5000"])] {
        let sink = RecordingSink::new().with_failure(
            1,
            SendError::rate_limited(5 * SECOND).with_bot_wide(bot_wide),
        );
        let limited = RateLimitLayer::per_chat().layer(sink.clone());
        limited.clone().oneshot(to("a")).await.unwrap_err();
        limited.clone().oneshot(to("b")).await.unwrap();
        limited.clone().oneshot(to("a")).await.unwrap();
        assert_eq!(timeline(&sink), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_very_long_hold_fails_at_once_with_what_is_left_of_it() {
    let sink = RecordingSink::new().with_failure(1, SendError::rate_limited(3_600 * SECOND));
    let limited = RateLimitLayer::per_chat().layer(sink.clone());
    limited.clone().oneshot(to("a")).await.unwrap_err();
    sleep(100 * SECOND).await;
    let error = limited.oneshot(to("a")).await.unwrap_err();
    assert_eq!(
        error.find::<SendError>().unwrap().retry_after(),
        Some(3_500 * SECOND)
    );
    assert_eq!(sink.attempts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn typing_neither_waits_nor_spends_the_chats_budget() {
    let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(5 * SECOND));
    let limited = RateLimitLayer::per_chat()
        .with_rate(Rate::per_second(1))
        .layer(sink.clone());
    let typing = || {
        limited
            .clone()
            .oneshot(Outbound::new(Address::new("test", "a"), Action::Typing))
    };
    typing().await.unwrap();
    limited.clone().oneshot(to("a")).await.unwrap();
    limited.clone().oneshot(to("a")).await.unwrap_err();
    assert_eq!(
        typing()
            .await
            .unwrap_err()
            .find::<SendError>()
            .unwrap()
            .retry_after(),
        Some(5 * SECOND)
    );
    assert_eq!(
        (timeline(&sink), sink.typing()),
        (vec!["a@0".to_owned()], vec![Duration::ZERO])
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_or_a_drop_ends_the_wait_and_frees_the_backlog() {
    let (sink, turn) = (RecordingSink::new(), Turn::new());
    let layer = RateLimitLayer::per_chat()
        .with_rate(Rate::per_minute(1))
        .with_max_backlog(1);
    let limited = layer.layer(sink.clone());
    limited.clone().oneshot(to("a")).await.unwrap();
    timeout(SECOND, limited.clone().oneshot(to("a")))
        .await
        .unwrap_err();

    let (stopped, overflow) = tokio::join!(
        limited.clone().oneshot(to("a").with_turn(turn.clone())),
        async {
            sleep(SECOND).await;
            let overflow = limited.clone().oneshot(to("b")).await;
            turn.stop();
            overflow
        }
    );
    assert!(
        stopped.unwrap_err().find::<Cancelled>().is_some()
            && overflow.unwrap_err().find::<Overloaded>().is_some()
    );
    limited.oneshot(to("a")).await.unwrap();
    assert_eq!(timeline(&sink), ["a@0", "a@60000"]);
}

#[tokio::test(start_paused = true)]
async fn any_request_type_is_paced_and_idle_keys_are_freed() {
    let layer = RateLimitLayer::new(|number: &u32| *number)
        .with_rate_when(Rate::per_second(1), |number| number % 2 == 0);
    let (limited, started) = (
        layer.layer(service_fn(async |_: u32| Ok::<_, BoxError>(()))),
        Instant::now(),
    );
    for number in (0..2_000).chain([1, 1, 2]) {
        limited.clone().oneshot(number).await.unwrap();
    }
    assert_eq!(started.elapsed(), SECOND);
    assert!(format!("{layer:?}").contains("keys: 1000,"), "{layer:?}");
    sleep(61 * SECOND).await;
    limited.oneshot(0).await.unwrap();
    assert!(format!("{layer:?}").contains("keys: 1,"), "{layer:?}");
}

#[tokio::test(start_paused = true)]
async fn a_keys_rates_are_replaced_and_the_overall_one_stays() {
    let sink = RecordingSink::new();
    let platforms = RateLimitLayer::per_chat()
        .with_rate(Rate::per_minute(1))
        .with_overall_rate(Rate::per_second(10));
    let layer = platforms.without_key_rates().with_rate(Rate::per_second(1));
    for chat in ["a", "b", "a"] {
        layer.layer(sink.clone()).oneshot(to(chat)).await.unwrap();
    }
    assert_eq!(timeline(&sink), ["a@0", "b@100", "a@1000"]);
}
