use std::time::SystemTime;

use futures::future::try_join_all;
use tokio::time::advance;
use tower::service_fn;
use tower_reply::{
    BoxError,
    failover::{FailoverLayer, Grant, OAuth, Profile, ProfileState},
    message::{ErrorClass, ModelChoice, ModelRef},
};

use super::{Upstream, all_ready, keys, model, status, two_models};
use crate::support::{ask, hi, mins, refusal, secs};

#[tokio::test(start_paused = true)]
async fn oauth_comes_before_a_token_and_a_token_before_a_key() {
    let login = OAuth::new(
        "r",
        service_fn(|_| async { Ok::<_, BoxError>(Grant::new("oauth")) }),
    );
    let profiles = [
        Profile::api_key("k", "key"),
        Profile::token("t", "token"),
        Profile::oauth("o", login),
    ];
    let upstream = Upstream::new();
    let llm = upstream.under(&FailoverLayer::new(profiles).with_model(model("m")));
    for _ in 0..2 {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "m:oauth");
    }
    upstream.fail("m", ErrorClass::Overloaded);
    refusal(&llm, hi()).await;
    assert_eq!(upstream.calls()[2..], ["m:oauth", "m:token", "m:key"]);
}

#[tokio::test(start_paused = true)]
async fn concurrent_requests_spread_evenly_over_services_of_one_layer() {
    let (upstream, layer) = (Upstream::new(), keys(&["a", "b", "c"]));
    upstream.set_latency(secs(5));
    let answers = try_join_all((0..6).map(|_| ask(&upstream.under(&layer), hi())))
        .await
        .unwrap();
    assert_eq!(answers, ["large:a", "large:b", "large:c"].repeat(2));
}

#[tokio::test(start_paused = true)]
async fn a_preferred_profile_goes_first_while_it_is_ready() {
    let upstream = Upstream::new();
    let llm = upstream.under(&keys(&["a", "b", "c"]).with_preferred_profile("b"));
    let wants_c = || hi().with_model(ModelChoice::new(model("large")).with_profile("c"));
    for prompt in [hi(), hi(), wants_c(), wants_c()] {
        ask(&llm, prompt).await.unwrap();
    }
    assert_eq!(
        upstream.calls(),
        ["large:b", "large:b", "large:c", "large:c"]
    );

    upstream.fail("c", ErrorClass::RateLimit);
    for prompt in [wants_c(), wants_c()] {
        ask(&llm, prompt).await.unwrap();
    }
    assert_eq!(upstream.calls(), ["large:c", "large:b", "large:b"]);
}

#[tokio::test(start_paused = true)]
async fn a_chosen_model_is_followed_only_by_the_fallbacks() {
    let upstream = Upstream::new();
    upstream.fail("a", ErrorClass::Overloaded);
    let llm = upstream.under(&two_models(&["a"]));
    refusal(&llm, hi().with_model(ModelChoice::new(model("odd")))).await;
    assert_eq!(upstream.calls(), ["odd:a", "small:a"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_never_goes_to_another_provider() {
    let upstream = Upstream::new();
    upstream.fail("a", ErrorClass::Overloaded);
    let llm = upstream.under(&keys(&["a"]).with_fallbacks([ModelRef::new("other", "x")]));
    refusal(&llm, hi()).await;
    assert_eq!(upstream.calls(), ["large:a"]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_model_leaves_the_key_to_the_other_models() {
    let upstream = Upstream::new();
    upstream.fail("large", ErrorClass::RateLimit);
    let llm = upstream.under(&two_models(&["a"]));
    for _ in 0..2 {
        assert_eq!(ask(&llm, hi()).await.unwrap(), "small:a");
    }
    assert_eq!(upstream.calls(), ["large:a", "small:a", "small:a"]);

    upstream.heal();
    advance(mins(1)).await;
    assert_eq!(ask(&llm, hi()).await.unwrap(), "large:a");
}

#[tokio::test(start_paused = true)]
async fn each_class_leads_where_it_should() {
    use ErrorClass::*;
    let next_profile = ["large:a", "large:b", "small:a"].as_slice();
    let next_model = ["large:a", "small:b"].as_slice();
    // What is called when `large` fails, and the model for which `a` then cools.
    for (class, calls, cools) in [
        (RateLimit, next_profile, Some(Some("large"))),
        (Timeout, next_profile, Some(Some("large"))),
        (Overloaded, next_profile, Some(Some("large"))),
        (Unknown, next_profile, Some(Some("large"))),
        (Billing, next_profile, Some(Some("large"))),
        (Auth, &["large:a", "large:b"], Some(None)),
        (ModelNotFound, next_model, Some(Some("large"))),
        (Format, next_model, None),
        (EmptyReply, next_model, None),
        (ContextOverflow, next_model, None),
        (Cancelled, &["large:a"], None),
    ] {
        let (upstream, layer) = (Upstream::new(), two_models(&["a", "b"]));
        upstream.fail("large", class);
        let answer = ask(&upstream.under(&layer), hi()).await;
        assert_eq!(upstream.calls(), calls, "{class}");
        assert_eq!(
            answer.is_ok(),
            !matches!(class, Auth | Cancelled),
            "{class}"
        );
        assert_eq!(
            status(&layer)
                .cooldowns
                .first()
                .map(|cooldown| cooldown.model.as_deref()),
            cools,
            "{class}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_one_key_cannot_see_is_tried_on_the_others_before_giving_up() {
    let upstream = Upstream::new();
    upstream.fail("large:a", ErrorClass::ModelNotFound);
    assert_eq!(
        ask(&upstream.under(&keys(&["a", "b"])), hi())
            .await
            .unwrap(),
        "large:b"
    );
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_always_draws_a_400_cools_no_key() {
    let (upstream, layer) = (Upstream::new(), keys(&["a", "b", "c"]));
    let llm = upstream.under(&layer);
    for _ in 0..10 {
        upstream.fail("large", ErrorClass::Format);
        refusal(&llm, hi()).await;
        upstream.heal();
        ask(&llm, hi()).await.unwrap();
    }
    assert!(all_ready(&layer) && upstream.calls().len() == 20);
}

#[tokio::test(start_paused = true)]
async fn cooling_profiles_come_last_and_the_soonest_to_recover_first() {
    let upstream = Upstream::new();
    let llm = upstream.under(&keys(&["a", "b", "c"]).with_preferred_profile("b"));
    upstream.fail("b", ErrorClass::Overloaded);
    ask(&llm, hi()).await.unwrap();
    advance(secs(10)).await;
    upstream.fail("c", ErrorClass::Overloaded);
    ask(&llm, hi()).await.unwrap();
    upstream.calls();

    upstream.fail("a", ErrorClass::Overloaded);
    refusal(&llm, hi()).await;
    assert_eq!(upstream.calls(), ["large:a", "large:b", "large:c"]);
}

#[tokio::test(start_paused = true)]
async fn an_expired_token_is_never_sent() {
    let now = SystemTime::UNIX_EPOCH + mins(1000);
    let profiles = [
        Profile::token("t", "token").with_expiry(now + mins(1)),
        Profile::api_key("k", "key"),
    ];
    let layer = FailoverLayer::new(profiles)
        .with_model(model("m"))
        .with_wall_clock(now);
    let upstream = Upstream::new();
    assert_eq!(ask(&upstream.under(&layer), hi()).await.unwrap(), "m:token");

    advance(mins(1)).await;
    upstream.fail("key", ErrorClass::Overloaded);
    refusal(&upstream.under(&layer), hi()).await;
    assert_eq!(upstream.calls(), ["m:token", "m:key"]);
    assert_eq!(status(&layer).state, ProfileState::Expired);
}
