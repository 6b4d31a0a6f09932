use futures::future::try_join_all;
use tokio::time::advance;
use tower_reply::{failover::ProfileState, message::ErrorClass::Billing};

use super::{Upstream, all_ready, cooldown::ladder, keys, status, two_models};
use crate::support::{ask, hi, hours, mins, refusal, secs};

#[tokio::test(start_paused = true)]
async fn the_ladder_is_5_10_20_then_24_hours() {
    assert_eq!(
        ladder(&keys(&["a"]), Billing, 4).await,
        [5, 10, 20, 24].map(hours)
    );
    let own = keys(&["a"]).with_billing_cooldown([hours(1)]);
    assert_eq!(ladder(&own, Billing, 2).await, [1, 1].map(hours));
}

#[tokio::test(start_paused = true)]
async fn a_top_up_is_noticed_within_ten_minutes() {
    let (upstream, layer) = (Upstream::new(), keys(&["a", "b"]));
    let llm = upstream.under(&layer);
    upstream.fail("a", Billing);
    ask(&llm, hi()).await.unwrap();
    assert_eq!(
        (status(&layer).state, status(&layer).reason),
        (ProfileState::Disabled, Some(Billing))
    );

    advance(mins(2)).await;
    upstream.heal();
    for _ in 2..10 {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "large:b");
        advance(mins(1)).await;
    }
    assert_eq!(ask(&llm, hi()).await.unwrap(), "large:a");
    assert!(all_ready(&layer));
}

#[tokio::test(start_paused = true)]
async fn one_request_probes_every_ten_minutes_unless_that_is_off() {
    for (interval, probes) in [(Some(mins(10)), 5), (None, 0)] {
        let (upstream, layer) = (
            Upstream::new(),
            keys(&["a", "b"]).with_billing_probe(interval),
        );
        let llm = upstream.under(&layer);
        upstream.fail("a", Billing);
        ask(&llm, hi()).await.unwrap();
        upstream.set_latency(secs(1));
        for _ in 0..55 {
            advance(mins(1)).await;
            try_join_all((0..5).map(|_| ask(&llm, hi()))).await.unwrap();
        }
        assert_eq!(
            (status(&layer).attempts, status(&layer).step),
            (1 + probes, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_free_model_keeps_answering_and_does_not_pass_for_a_top_up() {
    let (upstream, layer) = (Upstream::new(), two_models(&["a"]));
    upstream.fail("large", Billing);
    for _ in 0..3 {
        ask(&upstream.under(&layer), hi()).await.unwrap();
    }
    assert_eq!(
        upstream.calls(),
        ["large:a", "small:a", "small:a", "small:a"]
    );
    assert_eq!(status(&layer).state, ProfileState::Disabled);
}

#[tokio::test(start_paused = true)]
async fn each_model_gets_one_try_and_one_probe_frees_them_all() {
    let (upstream, layer) = (Upstream::new(), two_models(&["a", "b"]));
    let llm = upstream.under(&layer);
    upstream.fail("a", Billing);
    upstream.limit("large:b", hours(9));
    for _ in 0..3 {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "small:b");
    }
    assert_eq!(
        upstream.calls()[..4],
        ["large:a", "large:b", "small:a", "small:b"]
    );

    advance(mins(10)).await;
    ask(&llm, hi()).await.unwrap();
    assert_eq!(upstream.calls(), ["large:a", "small:b"]);

    upstream.heal();
    advance(mins(10)).await;
    ask(&llm, hi()).await.unwrap();
    assert_eq!(status(&layer).state, ProfileState::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_lone_key_works_as_soon_as_it_is_topped_up() {
    let upstream = Upstream::new();
    let llm = upstream.under(&keys(&["a"]));
    upstream.fail("a", Billing);
    refusal(&llm, hi()).await;
    upstream.heal();
    assert_eq!(ask(&llm, hi()).await.unwrap(), "large:a");
}
