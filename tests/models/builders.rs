//! No builder changes a clone of its layer, or discards what an earlier builder set.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    BoxError, FailoverLayer, PerRequestRetryLayer, Prompt, RateLimitLayer, Reply,
    failover::{FailoverConfig, MemoryHealthStore, Profile, ProfileState},
    message::{ErrorClass, LlmError, ModelRef},
    rate_limit::Rate,
};

use crate::support::{class, hi, secs};

/// How long three requests with different keys take.
async fn time_for_three(layer: &RateLimitLayer<u8>) -> Duration {
    let start = Instant::now();
    for key in 0..3 {
        let service = layer.layer(service_fn(async |_| Ok::<_, BoxError>(())));
        service.oneshot(key).await.unwrap();
    }
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn an_overall_rate_does_not_reach_a_clone() {
    let fast = RateLimitLayer::new(|key: &u8| *key).with_overall_rate(Rate::per_second(1));
    let slow = fast.clone().with_overall_rate(Rate::per_minute(1));
    let times = tokio::join!(time_for_three(&slow), time_for_three(&fast));
    assert_eq!(times, (secs(120), secs(2)));
}

fn one_key() -> FailoverLayer {
    FailoverLayer::new([Profile::api_key("a", "key")])
}

async fn refuse(_: Prompt) -> Result<Reply, LlmError> {
    Err(LlmError::new(ErrorClass::Overloaded, "busy"))
}

fn state(layer: &FailoverLayer) -> ProfileState {
    layer.handle().snapshot()[0].state
}

#[tokio::test(start_paused = true)]
async fn a_store_does_not_reach_a_clone() {
    let (plain, store) = (one_key(), MemoryHealthStore::default());
    let _stored = plain.clone().with_store(store.clone());
    let llm = plain.layer(service_fn(refuse));
    llm.oneshot(hi()).await.unwrap_err();

    let reader = one_key().with_store(store);
    reader.handle().sync().await.unwrap();
    assert_eq!(state(&reader), ProfileState::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_wall_clock_does_not_reach_a_clone() {
    let expiry = SystemTime::now() + secs(3600);
    let today = FailoverLayer::new([Profile::api_key("a", "key").with_expiry(expiry)]);
    let later = today.clone().with_wall_clock(expiry);
    assert_eq!(state(&later), ProfileState::Expired);
    assert_eq!(state(&today), ProfileState::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_config_keeps_what_earlier_builders_set() {
    let config: FailoverConfig = serde_json::from_str(r#"{"cooldown_ms": [5000]}"#).unwrap();
    let layer = one_key()
        .with_model(ModelRef::new("main", "large"))
        .with_config(config);
    let llm = layer.layer(service_fn(refuse));
    llm.oneshot(hi()).await.unwrap_err();
    let cooldown = layer.handle().snapshot().remove(0).cooldowns.remove(0);
    assert_eq!(cooldown.model.as_deref(), Some("large"));
    assert_eq!(cooldown.time_left, secs(5));
}

#[tokio::test(start_paused = true)]
async fn a_second_classifier_keeps_the_first() {
    let layer = one_key()
        .with_classifier(|_| Some(ErrorClass::Billing))
        .with_classifier(|_| None);
    let error = layer.layer(service_fn(refuse)).oneshot(hi()).await;
    assert_eq!(class(&error.unwrap_err()), ErrorClass::Billing);
}

#[tokio::test(start_paused = true)]
async fn a_second_retry_hook_keeps_the_first() {
    let (calls, start) = (Arc::new(AtomicUsize::new(0)), Instant::now());
    let (first, second) = (calls.clone(), calls.clone());
    let layer = PerRequestRetryLayer::llm()
        .with_on_retry(move |_| _ = first.fetch_add(1, Relaxed))
        .with_on_retry(move |_| _ = second.fetch_add(10, Relaxed))
        .with_retry_after(|_| Some(secs(7)))
        .with_retry_after(|_| None);
    let llm = layer.layer(service_fn(refuse));
    llm.oneshot(hi()).await.unwrap_err();
    assert_eq!((calls.load(Relaxed), start.elapsed()), (22, secs(14)));
}
