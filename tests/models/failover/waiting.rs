//! Who waits, for what and how long, with and without the retry layer below.

use futures::future::join_all;
use tokio::time::{Instant, advance, sleep, timeout};
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    Turn,
    failover::{Exhausted, FailoverLayer},
    message::{BoxLlm, ErrorClass},
    retry::PerRequestRetryLayer,
};

use super::{Upstream, all_ready, keys, model, status, two_models};
use crate::support::{ask, class, hi, hours, mins, refusal, secs, typed};

fn with_retry(upstream: &Upstream, layer: FailoverLayer) -> BoxLlm {
    let retry = PerRequestRetryLayer::llm()
        .with_min_delay(secs(1))
        .with_jitter(0.0);
    BoxLlm::new(
        ServiceBuilder::new()
            .layer(layer)
            .layer(retry)
            .service(upstream.service()),
    )
}

/// A lone key that is cooling.
async fn cooling(upstream: &Upstream) -> BoxLlm {
    let llm = upstream.under(&keys(&["a"]).with_cooldown([mins(5)]));
    upstream.fail("a", ErrorClass::Overloaded);
    refusal(&llm, hi()).await;
    upstream.calls();
    llm
}

#[tokio::test(start_paused = true)]
async fn only_the_last_ready_target_is_retried() {
    let upstream = Upstream::new();
    upstream.limit("a", mins(10));
    upstream.fail("b", ErrorClass::Overloaded);
    refusal(&with_retry(&upstream, two_models(&["a", "b"])), hi()).await;
    let expected = [
        "0 large:a",
        "0 large:b",
        "0 small:a",
        "0 small:b",
        "1 small:b",
        "3 small:b",
    ];
    assert_eq!(upstream.timed_calls(), expected);
}

#[tokio::test(start_paused = true)]
async fn patient_retries_each_target_in_full() {
    let upstream = Upstream::new();
    upstream.fail("a", ErrorClass::Overloaded);
    ask(
        &with_retry(&upstream, keys(&["a", "b"]).with_patient(true)),
        hi(),
    )
    .await
    .unwrap();
    assert_eq!(
        upstream.timed_calls(),
        ["0 large:a", "1 large:a", "3 large:a", "3 large:b"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_soonest_named_wait_is_sat_out_for_one_more_try() {
    let upstream = Upstream::new();
    upstream.limit("a", secs(40));
    upstream.limit("b", secs(20));
    upstream.limit("c", mins(5));
    refusal(&with_retry(&upstream, keys(&["a", "b", "c"])), hi()).await;
    assert_eq!(
        upstream.timed_calls(),
        ["0 large:a", "0 large:b", "0 large:c", "20 large:b"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_passed_during_other_attempts_costs_nothing() {
    let upstream = Upstream::new();
    upstream.limit("a", secs(2));
    upstream.fail("b", ErrorClass::Overloaded);
    refusal(&with_retry(&upstream, keys(&["a", "b"])), hi()).await;
    assert_eq!(upstream.timed_calls()[3..], ["3 large:b", "3 large:a"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_fails_at_once_unless_the_cap_is_lifted() {
    let upstream = Upstream::new();
    upstream.limit("a", hours(1));
    let start = Instant::now();
    let error = refusal(&with_retry(&upstream, keys(&["a"])), hi()).await;
    assert_eq!(
        (start.elapsed(), typed(&error).retry_after()),
        (secs(0), Some(hours(1)))
    );

    refusal(
        &with_retry(&upstream, keys(&["a"]).with_max_wait(None)),
        hi(),
    )
    .await;
    assert_eq!(
        upstream.timed_calls(),
        ["0 large:a", "0 large:a", "3600 large:a"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_lone_key_is_never_tried_before_the_wait_that_its_server_named() {
    let upstream = Upstream::new();
    let llm = upstream.under(&keys(&["a"]));
    upstream.limit("a", mins(5));
    refusal(&llm, hi()).await;
    upstream.heal();

    advance(mins(1)).await;
    let error = refusal(&llm, hi()).await;
    let exhausted = error.find::<Exhausted>().unwrap();
    assert_eq!(
        (exhausted.attempts(), exhausted.soonest_recovery()),
        (&[][..], Some(mins(4)))
    );
    assert_eq!(class(&error), ErrorClass::RateLimit);

    advance(secs(200)).await;
    ask(&llm, hi()).await.unwrap();
    assert_eq!(upstream.timed_calls(), ["0 large:a", "300 large:a"]);
}

#[tokio::test(start_paused = true)]
async fn one_request_probes_and_the_others_follow_its_success() {
    let upstream = Upstream::new();
    let llm = cooling(&upstream).await;
    upstream.heal();
    upstream.set_latency(secs(90));
    let answers = join_all((0..3).map(|_| ask(&llm, hi()))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(
        upstream.timed_calls(),
        ["0 large:a", "90 large:a", "90 large:a"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_probe_fails_those_who_waited_for_it() {
    let upstream = Upstream::new();
    let llm = cooling(&upstream).await;
    upstream.set_latency(secs(2));
    let start = Instant::now();
    assert!(
        join_all((0..50).map(|_| ask(&llm, hi())))
            .await
            .iter()
            .all(Result::is_err)
    );
    assert_eq!((upstream.calls().len(), start.elapsed()), (1, secs(2)));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_probe_passes_to_the_next_request() {
    let upstream = Upstream::new();
    let llm = cooling(&upstream).await;
    upstream.heal();
    upstream.set_latency(secs(9));
    let (dropped, next) = tokio::join!(biased; timeout(secs(3), ask(&llm, hi())), ask(&llm, hi()));
    assert!(dropped.is_err() && next.is_ok());
    assert_eq!(upstream.timed_calls(), ["0 large:a", "3 large:a"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_drops_the_call_at_once_and_cools_nothing() {
    let (upstream, turn) = (Upstream::new(), Turn::new());
    let layer = keys(&["a", "b"]).with_fallbacks([model("small"), model("tiny")]);
    upstream.set_latency(hours(1));
    let start = Instant::now();
    let answer = tokio::spawn(ask(&upstream.under(&layer), hi().with_turn(turn.clone())));
    sleep(secs(1)).await;
    turn.stop();

    assert_eq!(
        class(&answer.await.unwrap().unwrap_err()),
        ErrorClass::Cancelled
    );
    assert_eq!(start.elapsed(), secs(1));
    refusal(&upstream.under(&layer), hi().with_turn(turn)).await;
    assert_eq!(upstream.calls(), ["large:a"]);
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn attempts_and_time_are_bounded() {
    let upstream = Upstream::new();
    upstream.fail("large", ErrorClass::Overloaded);
    refusal(
        &upstream.under(&keys(&["a", "b", "c"]).with_max_attempts(2)),
        hi(),
    )
    .await;
    assert_eq!(upstream.calls().len(), 2);

    upstream.set_latency(secs(40));
    let (start, layer) = (
        Instant::now(),
        keys(&["a", "b", "c"]).with_time_limit(secs(50)),
    );
    refusal(&upstream.under(&layer), hi()).await;
    let reasons: Vec<_> = layer
        .handle()
        .snapshot()
        .iter()
        .map(|status| status.reason)
        .collect();
    assert_eq!(start.elapsed(), secs(50));
    assert_eq!(
        reasons,
        [Some(ErrorClass::Overloaded), None, None],
        "b had only ten seconds"
    );

    upstream.set_latency(hours(9));
    let (start, layer) = (Instant::now(), keys(&["a", "b"]));
    assert_eq!(
        class(&refusal(&upstream.under(&layer), hi()).await),
        ErrorClass::Timeout
    );
    assert_eq!(
        (start.elapsed(), status(&layer).reason),
        (mins(15), Some(ErrorClass::Timeout))
    );
}

#[tokio::test(start_paused = true)]
async fn each_attempt_readies_the_inner_service_and_a_wait_holds_no_capacity() {
    let upstream = Upstream::new();
    let limited = ServiceBuilder::new()
        .concurrency_limit(1)
        .service(upstream.service());
    let llm = keys(&["a", "b"]).layer(limited.clone());
    upstream.limit("large", secs(70));
    refusal(&llm, hi()).await;
    upstream.heal();

    advance(secs(20)).await;
    let waiting = tokio::spawn(ask(&llm, hi()));
    sleep(secs(1)).await;
    assert!(timeout(secs(1), limited.ready_oneshot()).await.is_ok());
    waiting.await.unwrap().unwrap();
    assert_eq!(
        upstream.timed_calls(),
        ["0 large:a", "0 large:b", "70 large:a"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_straggler_does_not_fail_those_who_wait_for_a_probe() {
    let (upstream, layer) = (Upstream::new(), keys(&["a"]));
    let llm = upstream.under(&layer);
    upstream.fail("a", ErrorClass::Overloaded);
    upstream.set_latency(secs(3));
    let straggler = tokio::spawn(ask(&llm, hi()));
    sleep(secs(1)).await;
    upstream.set_latency(secs(0));
    refusal(&llm, hi()).await;

    upstream.heal();
    upstream.set_latency(secs(5));
    let answers = join_all((0..3).map(|_| ask(&llm, hi()))).await;
    assert!(straggler.await.unwrap().is_err());
    assert!(answers.iter().all(Result::is_ok), "{answers:?}");
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn other_prompts_keep_to_a_named_wait_that_retry_is_sitting_out() {
    let (upstream, layer) = (Upstream::new(), keys(&["a"]));
    let llm = with_retry(&upstream, layer.clone());
    upstream.limit("a", secs(30));
    let first = tokio::spawn(ask(&llm, hi()));
    sleep(secs(10)).await;
    upstream.heal();

    ask(&llm, hi()).await.unwrap();
    first.await.unwrap().unwrap();
    assert_eq!(
        upstream.timed_calls(),
        ["0 large:a", "30 large:a", "30 large:a"]
    );
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn while_a_patient_prompt_waits_the_others_go_elsewhere_until_the_wait_is_cleared() {
    let upstream = Upstream::new();
    let layer = two_models(&["a"]).with_patient(true);
    let llm = with_retry(&upstream, layer.clone());
    upstream.limit("large", secs(30));
    let first = tokio::spawn(ask(&llm, hi()));
    sleep(secs(10)).await;
    upstream.heal();

    assert_eq!(ask(&llm, hi()).await.unwrap(), "small:a");
    layer.handle().clear("a");
    assert_eq!(ask(&llm, hi()).await.unwrap(), "large:a");
    assert_eq!(first.await.unwrap().unwrap(), "large:a");
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_a_straggler_lengthens_is_sat_out_up_to_the_cap() {
    for (cap, first_is_answered) in [(secs(60), true), (secs(21), false)] {
        let upstream = Upstream::new();
        let llm = upstream.under(&keys(&["a"]).with_max_wait(cap));
        upstream.limit("a", secs(20));
        let prompts = [1, 3].map(|latency| {
            let (upstream, llm) = (upstream.clone(), llm.clone());
            tokio::spawn(async move {
                upstream.set_latency(secs(latency));
                ask(&llm, hi()).await
            })
        });
        sleep(secs(5)).await;
        upstream.heal();

        let answers = join_all(prompts).await.into_iter();
        let answered: Vec<_> = answers.map(|answer| answer.unwrap().is_ok()).collect();
        assert_eq!(answered, [first_is_answered, true]);
        assert_eq!(upstream.timed_calls()[2], "23 large:a");
    }
}
