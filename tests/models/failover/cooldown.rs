use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::{advance, sleep};
use tower_reply::{
    failover::{FailoverConfig, FailoverLayer, Profile, ProfileState, Scope},
    message::{CredentialKind, ErrorClass, ModelChoice},
};

use super::{Upstream, all_ready, keys, model, status, two_models};
use crate::support::{ask, hi, hours, mins, refusal, secs};

/// The cooldown after each of `failures` failures, each as soon as the previous cooldown ends.
pub(super) async fn ladder(
    layer: &FailoverLayer,
    class: ErrorClass,
    failures: usize,
) -> Vec<Duration> {
    let upstream = Upstream::new();
    upstream.fail("a", class);
    let mut steps = Vec::new();
    for _ in 0..failures {
        refusal(&upstream.under(layer), hi()).await;
        let left = status(layer).time_left.unwrap();
        steps.push(left);
        advance(left).await;
        assert!(all_ready(layer));
    }
    steps
}

#[tokio::test(start_paused = true)]
async fn the_ladder_is_1_5_25_then_60_minutes() {
    assert_eq!(
        ladder(&keys(&["a"]), ErrorClass::RateLimit, 5).await,
        [1, 5, 25, 60, 60].map(mins)
    );
}

#[tokio::test(start_paused = true)]
async fn a_success_or_a_quiet_day_starts_the_ladder_again() {
    let layer = keys(&["a"]);
    ladder(&layer, ErrorClass::Auth, 2).await;
    ask(&Upstream::new().under(&layer), hi()).await.unwrap();
    assert_eq!(ladder(&layer, ErrorClass::Auth, 1).await, [mins(1)]);

    advance(hours(24) - mins(2)).await;
    assert_eq!(ladder(&layer, ErrorClass::Auth, 1).await, [mins(5)]);
    advance(hours(24) - mins(5)).await;
    assert_eq!(ladder(&layer, ErrorClass::Auth, 1).await, [mins(1)]);
}

#[tokio::test(start_paused = true)]
async fn a_cooldown_is_never_shorter_than_the_servers_wait() {
    for (wait, cooldown) in [(secs(5), mins(1)), (mins(7), mins(7))] {
        let (upstream, layer) = (Upstream::new(), keys(&["a", "b"]));
        upstream.limit("a", wait);
        ask(&upstream.under(&layer), hi()).await.unwrap();
        assert_eq!(status(&layer).time_left, Some(cooldown));
    }
}

#[tokio::test(start_paused = true)]
async fn fifteen_requests_in_flight_count_as_one_failure() {
    let (upstream, layer) = (Upstream::new(), keys(&["a"]));
    upstream.set_latency(secs(1));
    upstream.fail("a", ErrorClass::RateLimit);
    join_all((0..15).map(|_| ask(&upstream.under(&layer), hi()))).await;

    let status = status(&layer);
    assert_eq!((status.step, status.time_left), (1, Some(mins(1))));
    assert_eq!((status.attempts, status.failures), (15, 15));
    assert_eq!((&*status.id, status.kind), ("a", CredentialKind::ApiKey));
    assert_eq!(
        (status.state, status.reason),
        (ProfileState::Cooling, Some(ErrorClass::RateLimit))
    );
}

#[tokio::test(start_paused = true)]
async fn a_straggler_neither_adds_a_step_nor_clears_a_later_failure() {
    for straggler_fails in [true, false] {
        let (upstream, layer) = (Upstream::new(), keys(&["a"]));
        upstream.set_latency(secs(90));
        if straggler_fails {
            upstream.fail("a", ErrorClass::Timeout);
        }
        let straggler = tokio::spawn(ask(&upstream.under(&layer), hi()));
        sleep(secs(1)).await;
        upstream.set_latency(secs(0));
        upstream.fail("a", ErrorClass::Timeout);
        refusal(&upstream.under(&layer), hi()).await;

        assert_eq!(straggler.await.unwrap().is_err(), straggler_fails);
        assert_eq!((status(&layer).step, status(&layer).time_left), (1, None));
    }
}

#[tokio::test(start_paused = true)]
async fn probes_of_a_cooling_key_do_not_climb_the_ladder() {
    let (upstream, layer) = (Upstream::new(), keys(&["a"]));
    upstream.fail("a", ErrorClass::Overloaded);
    for _ in 0..10 {
        refusal(&upstream.under(&layer), hi()).await;
        advance(secs(1)).await;
    }
    assert_eq!(
        (upstream.calls().len(), status(&layer).time_left),
        (10, Some(secs(50)))
    );

    upstream.heal();
    ask(&upstream.under(&layer), hi()).await.unwrap();
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn the_handle_clears_a_cooldown() {
    let (upstream, layer) = (Upstream::new(), keys(&["a"]));
    let handle = layer.handle();
    upstream.limit("a", Duration::MAX);
    refusal(&upstream.under(&layer), hi()).await;

    assert!(!handle.clear("nobody") && !all_ready(&layer));
    assert!(handle.clear("a"));
    assert_eq!(
        (status(&layer).state, status(&layer).step),
        (ProfileState::Ready, 0)
    );
    upstream.heal();
    assert_eq!(ask(&upstream.under(&layer), hi()).await.unwrap(), "large:a");
}

#[tokio::test(start_paused = true)]
async fn what_a_class_cools_is_a_setting() {
    let upstream = Upstream::new();
    upstream.fail("a", ErrorClass::Format);
    let strict = two_models(&["a", "b"]).with_cools(ErrorClass::Format, Scope::Profile);
    ask(&upstream.under(&strict), hi()).await.unwrap();
    assert_eq!(status(&strict).cooldowns[0].model, None);

    upstream.fail("a", ErrorClass::Timeout);
    let lenient = keys(&["a", "b"]).with_cools(ErrorClass::Timeout, Scope::Nothing);
    ask(&upstream.under(&lenient), hi()).await.unwrap();
    assert!(all_ready(&lenient));
}

#[tokio::test(start_paused = true)]
async fn cooldowns_of_ever_new_models_are_bounded() {
    let (upstream, layer) = (
        Upstream::new(),
        FailoverLayer::new([Profile::api_key("a", "a")]),
    );
    upstream.fail("a", ErrorClass::ModelNotFound);
    for number in 0..300 {
        let choice = ModelChoice::new(model(&number.to_string()));
        refusal(&upstream.under(&layer), hi().with_model(choice)).await;
    }
    assert_eq!(status(&layer).cooldowns.len(), 256);
}

#[tokio::test(start_paused = true)]
async fn a_config_loads_in_either_case_and_means_what_the_builders_do() {
    let config =
        json!({ "model": "main/large", "cooldownMs": [2000, 3000], "reset_after_ms": 10_000 });
    let config: FailoverConfig = serde_json::from_value(config).unwrap();
    assert_eq!(
        serde_json::from_value::<FailoverConfig>(json!(config)).unwrap(),
        config
    );

    let loaded = FailoverLayer::new([Profile::api_key("a", "a")]).with_config(config);
    let built = keys(&["a"])
        .with_cooldown([secs(2), secs(3)])
        .with_reset_after(secs(10));
    for layer in [loaded, built] {
        assert_eq!(
            ladder(&layer, ErrorClass::Unknown, 3).await,
            [2, 3, 3].map(secs)
        );
        advance(secs(7)).await;
        assert_eq!(status(&layer).step, 0);
    }
}

#[test]
fn a_bad_config_names_its_fault() {
    for (config, fault) in [
        (
            json!({ "model": "large" }),
            "`large` is not of the form `provider/model`",
        ),
        (json!({ "cooldown_ms": [] }), "at least one step"),
        (json!({ "max_attempts": 0 }), "nonzero"),
        (
            json!({ "cools": { "ratelimit": "profile" } }),
            "`rate_limit`",
        ),
        (json!({ "patience": true }), "unknown field"),
    ] {
        let error = serde_json::from_value::<FailoverConfig>(config).unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}
