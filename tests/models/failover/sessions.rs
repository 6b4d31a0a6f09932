//! A session stays on the profile that has its cache.

use tokio::time::advance;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, Inbound, Prompt, SessionLayer,
    failover::FailoverLayer,
    message::{BoxAnswer, ErrorClass, ModelChoice},
};

use super::{Upstream, keys, model};
use crate::support::{ask, hi, mins};

fn sessions(upstream: &Upstream, layer: &FailoverLayer) -> BoxAnswer {
    BoxAnswer::new(SessionLayer::default().layer(upstream.under(layer)))
}

/// The key that answers each of `chats`, which are named by a letter.
async fn keys_for(bot: &BoxAnswer, chats: &str) -> String {
    let mut keys = String::new();
    for chat in chats.chars() {
        let message = Inbound::new(Address::new("test", chat.to_string()), "ann", "hi");
        let reply = bot.clone().oneshot(message).await.unwrap();
        keys += reply
            .into_text()
            .await
            .unwrap()
            .trim_start_matches("large:");
    }
    keys
}

fn cached_at(profile: &str) -> Prompt {
    hi().with_cached_at(ModelChoice::new(model("large")).with_profile(profile))
}

#[tokio::test(start_paused = true)]
async fn it_stays_while_new_sessions_rotate() {
    let bot = sessions(&Upstream::new(), &keys(&["1", "2", "3"]));
    assert_eq!(keys_for(&bot, "aabacadbe").await, "112131122");
}

#[tokio::test(start_paused = true)]
async fn a_setting_restores_plain_rotation() {
    let config = serde_json::from_str(r#"{"model": "main/large", "sticky_sessions": false}"#);
    for layer in [
        keys(&["1", "2"]).with_sticky_sessions(false),
        keys(&["1", "2"]).with_config(config.unwrap()),
    ] {
        assert_eq!(
            keys_for(&sessions(&Upstream::new(), &layer), "aaaa").await,
            "1212"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn it_moves_when_its_key_fails_and_then_stays_on_the_next() {
    let upstream = Upstream::new();
    let bot = sessions(&upstream, &keys(&["1", "2"]));
    assert_eq!(keys_for(&bot, "a").await, "1");
    upstream.fail("1", ErrorClass::RateLimit);
    assert_eq!(keys_for(&bot, "a").await, "2");
    upstream.heal();
    advance(mins(2)).await;
    assert_eq!(keys_for(&bot, "aab").await, "221");
}

#[tokio::test(start_paused = true)]
async fn a_chosen_or_preferred_profile_and_a_billing_probe_go_first() {
    let upstream = Upstream::new();
    let llm = upstream.under(&keys(&["1", "2"]).with_preferred_profile("1"));
    assert_eq!(ask(&llm, cached_at("2")).await.unwrap(), "large:1");

    let llm = upstream.under(&keys(&["1", "2"]));
    let chosen = ModelChoice::new(model("large")).with_profile("2");
    assert_eq!(
        ask(&llm, cached_at("1").with_model(chosen)).await.unwrap(),
        "large:2"
    );

    upstream.fail("1", ErrorClass::Billing);
    assert_eq!(ask(&llm, cached_at("1")).await.unwrap(), "large:2");
    upstream.heal();
    advance(mins(10)).await;
    assert_eq!(ask(&llm, cached_at("2")).await.unwrap(), "large:1");
}
