use serde_json::json;
use tokio::time::advance;
use tower::ServiceExt;
use tower_reply::{
    Error,
    failover::{FailoverLayer, Grant, InvalidGrant, OAuth, Profile, RefreshToken, TokenEndpoint},
    message::ErrorClass,
};

use super::{Upstream, model};
use crate::support::{
    ask, class, hi, hours,
    http::{Canned, Server},
    secs, shown,
};

const URL: &str = "http://issuer.test/token";
const TOKEN: &str = "refresh+token/1";

fn endpoint(server: &Server) -> TokenEndpoint {
    TokenEndpoint::new(server.router.clone(), URL, "my app").unwrap()
}

async fn refresh(endpoint: TokenEndpoint) -> Result<Grant, Error> {
    endpoint.oneshot(RefreshToken::new(TOKEN)).await
}

#[tokio::test]
async fn each_kind_of_client_sends_what_its_server_expects() {
    let server = Server::always(Canned::new(200, json!({ "access_token": "hunter2" })));
    let form = "grant_type=refresh_token&refresh_token=refresh%2Btoken%2F1";

    let grant = refresh(endpoint(&server).with_scope("a b")).await.unwrap();
    assert_eq!(
        server.last().body,
        format!("{form}&scope=a+b&client_id=my+app")
    );
    assert_eq!(
        server.last().headers["content-type"],
        "application/x-www-form-urlencoded"
    );

    let confidential = endpoint(&server).with_client_secret("hunter2:");
    assert!(!format!("{confidential:?} {grant:?}").contains("hunter2"));
    let _grant = refresh(confidential).await.unwrap();
    assert_eq!(server.last().body, form);
    assert_eq!(
        server.last().headers["authorization"],
        "Basic bXkrYXBwOmh1bnRlcjIlM0E="
    );

    let _grant = refresh(TokenEndpoint::anthropic(server.router.clone(), URL, "id").unwrap())
        .await
        .unwrap();
    let expected =
        json!({ "grant_type": "refresh_token", "refresh_token": TOKEN, "client_id": "id" });
    assert_eq!(server.last().json(), expected);
    assert_eq!(server.last().headers["anthropic-beta"], "oauth-2025-04-20");
}

#[tokio::test(start_paused = true)]
async fn the_lifetime_and_the_new_refresh_token_are_taken_up() {
    for (expires_in, due) in [(json!(600), 480), (json!("600"), 480), (json!(null), 3480)] {
        let answer =
            json!({ "access_token": "a", "expires_in": expires_in, "refresh_token": "rotated" });
        let server = Server::always(Canned::new(200, answer));
        let layer =
            FailoverLayer::new([Profile::oauth("me", OAuth::new(TOKEN, endpoint(&server)))]);
        let llm = Upstream::new().under(&layer.with_model(model("m")));
        for (wait, requests) in [(0, 1), (due - 1, 1), (1, 2)] {
            advance(secs(wait)).await;
            ask(&llm, hi()).await.unwrap();
            assert_eq!(server.received().len(), requests);
        }
        assert!(server.last().body.contains("refresh_token=rotated"));
    }
}

#[tokio::test]
async fn only_invalid_grant_is_final() {
    for (status, code, expected) in [
        (400, "invalid_grant", None),
        (401, "invalid_client", Some(ErrorClass::Auth)),
        (400, "invalid_scope", Some(ErrorClass::Auth)),
        (503, "invalid_grant", Some(ErrorClass::Overloaded)),
        (429, "slow_down", Some(ErrorClass::RateLimit)),
        (200, "", Some(ErrorClass::Unknown)),
    ] {
        let body = json!({ "error": code, "error_description": format!("about {TOKEN}") });
        let error = refresh(endpoint(&Server::always(Canned::new(status, body))))
            .await
            .unwrap_err();
        assert_eq!(
            error
                .find::<InvalidGrant>()
                .is_none()
                .then(|| class(&error)),
            expected
        );
        assert!(
            shown(&error).contains(code) && !shown(&error).contains(TOKEN),
            "{error:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn its_answer_is_bounded_in_time_and_size() {
    for (response, fault) in [
        (Canned::new(200, "{").pause(hours(1)), "no answer within"),
        (Canned::new(200, " ".repeat(1 << 20)), "larger than"),
    ] {
        let error = refresh(endpoint(&Server::always(response)))
            .await
            .unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
    assert!(TokenEndpoint::new(axum::Router::new(), "issuer.test/token", "id").is_err());
}
