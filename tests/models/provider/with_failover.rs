//! Failover over retry over the real providers.

use serde_json::json;
use tower::ServiceBuilder;
use tower_reply::{
    failover::{FailoverLayer, Profile, ProfileState},
    llm::{Anthropic, ModelSettings, Providers},
    message::{CredentialKind, ErrorClass, Event, ModelRef},
    retry::PerRequestRetryLayer,
};

use super::{anthropic, anthropic_says, content, openai};
use crate::support::{
    ask, class, events, hi,
    http::{BASE_URL, Canned, Server},
    refusal,
};

#[tokio::test]
async fn keys_alone_are_enough() {
    let server = Server::new(|request| match request.headers["x-api-key"].as_bytes() {
        b"right" => anthropic_says("Hello"),
        _ => Canned::new(401, ""),
    });
    let profiles = [
        Profile::api_key("a", "wrong"),
        Profile::api_key("b", "right"),
    ];
    let llm = ServiceBuilder::new()
        .layer(FailoverLayer::new(profiles))
        .layer(PerRequestRetryLayer::llm())
        .service(
            Anthropic::new(server.router.clone())
                .with_base_url(BASE_URL)
                .unwrap(),
        );

    let (events, _) = tokio::spawn(async move { events(&llm, hi()).await })
        .await
        .unwrap();
    let [Event::Model(answerer), text, ..] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(
        answerer.model,
        ModelRef::new("anthropic", Anthropic::DEFAULT_MODEL)
    );
    assert_eq!((text, server.received().len()), (&Event::text("Hello"), 2));
}

#[tokio::test]
async fn a_cut_stream_starts_over_in_the_other_dialect_with_its_own_key() {
    let main = Server::always(Canned::stream([content("par")]));
    let backup = Server::always(anthropic_says("whole"));
    let providers = Providers::new()
        .with_provider("main", openai(&main))
        .with_provider(
            "backup",
            anthropic(&backup).with_settings(ModelSettings::new().with_context_size(4096)),
        );
    let profiles = [
        Profile::api_key("a", "key-a"),
        Profile::token("b", "token-b").with_provider("backup"),
    ];
    let failover = FailoverLayer::new(profiles)
        .with_model(ModelRef::new("main", "large"))
        .with_fallbacks([ModelRef::new("backup", "small")]);
    let llm = ServiceBuilder::new().layer(failover).service(providers);

    let (events, _) = events(&llm, hi()).await;
    let [
        Event::Model(_),
        _,
        Event::Restart,
        Event::Model(answerer),
        text,
        Event::Finish(_),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(text, &Event::text("whole"));
    assert_eq!(answerer.profile, Some(("b".into(), CredentialKind::Token)));
    assert_eq!(
        (answerer.context_size, &answerer.fallback_from),
        (Some(4096), &Some(ModelRef::new("main", "large")))
    );
    assert_eq!(main.last().headers["authorization"], "Bearer key-a");
    assert_eq!(backup.last().headers["authorization"], "Bearer token-b");
}

#[tokio::test]
async fn a_403_for_moderated_content_cools_nothing() {
    let flagged =
        json!({ "error": { "code": 403, "message": "flagged", "metadata": { "reasons": ["x"] } } });
    let server = Server::always(Canned::new(403, flagged));
    let failover = FailoverLayer::new(["a", "b"].map(|id| Profile::api_key(id, id)));
    let llm = ServiceBuilder::new()
        .layer(failover.clone())
        .service(openai(&server));

    assert_eq!(class(&refusal(&llm, hi()).await), ErrorClass::Format);
    assert_eq!(server.received().len(), 1);
    assert!(
        failover
            .handle()
            .snapshot()
            .iter()
            .all(|status| status.state == ProfileState::Ready)
    );
}

#[tokio::test(start_paused = true)]
async fn a_billing_429_is_not_retried_and_a_busy_server_is() {
    let unpaid = json!({ "error": { "type": "insufficient_quota" } });
    let busy = json!({ "type": "error", "error": { "type": "overloaded_error" } });
    for (response, requests) in [(Canned::new(429, unpaid), 1), (Canned::stream([busy]), 3)] {
        let server = Server::always(response);
        let llm = ServiceBuilder::new()
            .layer(FailoverLayer::new([Profile::api_key("a", "k")]))
            .layer(PerRequestRetryLayer::llm())
            .service(anthropic(&server));
        ask(&llm, hi()).await.unwrap_err();
        assert_eq!(server.received().len(), requests);
    }
}
