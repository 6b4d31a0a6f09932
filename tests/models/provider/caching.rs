//! Prompt caching: what is asked for, and what it costs.

use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, Inbound, SessionLayer,
    llm::Prices,
    session::{MemorySessions, SessionState, SessionStore},
};

use super::{
    chat::{Chat, message},
    *,
};
use crate::support::{ask, hi};

#[tokio::test]
async fn each_api_gets_its_own_field_unless_caching_is_off() {
    let server = Server::new(|request| says(request, "ok"));
    let fields = async |llm: BoxLlm| {
        ask(&llm, hi().with_cache_key("k")).await.unwrap();
        let body = server.last().json();
        (
            body["prompt_cache_key"] == "k",
            body["cache_control"] == json!({ "type": "ephemeral" }),
        )
    };
    let [unknown, responses, messages] = dialects(&server, &ModelSettings::new());
    let router = openai(&server)
        .with_base_url("https://openrouter.ai/api/v1")
        .unwrap();
    assert_eq!(fields(unknown).await, (false, false));
    assert_eq!(
        fields(BoxLlm::new(openai(&server).with_model("gpt-6-luna"))).await,
        (true, false)
    );
    assert_eq!(
        fields(BoxLlm::new(router.with_model("anthropic/claude-haiku-5.5"))).await,
        (false, true)
    );
    assert_eq!(fields(responses).await, (true, false));
    assert_eq!(fields(messages).await, (false, true));
    for llm in dialects(&server, &ModelSettings::new().with_cache(false)) {
        assert_eq!(fields(llm).await, (false, false));
    }
}

#[tokio::test]
async fn a_sessions_key_is_kept_with_it_and_does_not_follow_from_the_chat() {
    let server = Server::always(responses_says("ok"));
    let key = async |store: &MemorySessions, message: Inbound| {
        // A layer of its own each time, as after a restart or on another replica.
        let session = SessionLayer::default()
            .with_store(store.clone())
            .layer(responses(&server));
        session
            .oneshot(message)
            .await
            .unwrap()
            .into_text()
            .await
            .unwrap();
        server.last().json()["prompt_cache_key"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let store = MemorySessions::default();
    let first = key(&store, message("hi")).await;
    assert_eq!(key(&store, message("again")).await, first);
    assert_ne!(
        key(
            &store,
            Inbound::new(Address::new("sms", "+15550101"), "ann", "hi")
        )
        .await,
        first
    );
    assert_ne!(key(&MemorySessions::default(), message("hi")).await, first);

    let state = store
        .load(&message("").address().clone().into())
        .await
        .unwrap()
        .unwrap();
    let stored = SessionState::from_bytes(&state.to_bytes())
        .unwrap()
        .to_bytes();
    assert!(String::from_utf8(stored).unwrap().contains(&first));
}

#[tokio::test(start_paused = true)]
async fn reads_and_writes_have_their_own_prices_and_show_in_the_status() {
    let details = json!({ "cached_tokens": 10_000, "cache_write_tokens": 2_000 });
    let usage =
        json!({ "input_tokens": 13_000, "output_tokens": 100, "input_tokens_details": details });
    let end = json!({ "type": "response.completed", "response": { "usage": usage } });
    let server = Server::always(Canned::stream([text_delta("ok"), end]));
    let settings = ModelSettings::new().with_prices(Prices::new(10.0, 50.0));
    let chat = Chat::new(responses(&server).with_settings(settings));
    chat.say("one").await;
    chat.say("two").await;
    // Twice: 1,000 at $10, 10,000 at $1, 2,000 at $12.50 and 100 at $50.
    let status = chat.say("/status").await.concat();
    assert!(
        status.contains("26K in / 200 out · $0.100\nCache: 20K read / 4K written"),
        "{status}"
    );
}
