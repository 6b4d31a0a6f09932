use axum::{Extension, Router};
use tower_reply::{DirectiveLayer, web::FoundDirectives};

use crate::support::*;

fn app() -> Router {
    let layer = DirectiveLayer::default()
        .for_json("/a~1b/0")
        .with_bot_name("mybot")
        .with_owner(|request| request.uri().path() == "/owner");
    let show = async |Extension(found): Extension<FoundDirectives>, body: String| {
        format!("{body} {:?}", &*found)
    };
    Router::new().fallback(show).layer(layer)
}

#[tokio::test]
async fn directives_move_from_the_text_to_the_extensions() {
    let (_, seen) = send(&app(), r#" {"a/b": ["@mybot /think high why?", "/v on"]}"#).await;
    assert_eq!(seen, r#" {"a/b": ["why?", "/v on"]} [Think(Value(High))]"#);
}

#[tokio::test]
async fn only_owners_may_elevate() {
    for (path, expected) in [
        ("/", "[Elevated(Refused)]"),
        ("/owner", "[Elevated(Value(On))]"),
    ] {
        let (_, seen) = call(&app(), post(path, r#"{"a/b":["/elevated on"]}"#)).await;
        assert!(seen.ends_with(expected), "{seen}");
    }
}

#[tokio::test]
async fn other_bodies_keep_every_byte() {
    for body in [
        "/think high",
        r#"{"a/b":["caf\u00e9 \/tmp"]}"#,
        r#"{"a/b":["/t low"]} x"#,
    ] {
        assert_eq!(send(&app(), body).await, (200, format!("{body} []")));
    }
}
