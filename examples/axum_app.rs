//! Dedupe, Debounce and Directive around an axum handler.

use axum::{Extension, Json, Router, body::Body, http::Request, routing::post};
use serde_json::{Value, json};
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{BoxError, DebounceLayer, DedupeLayer, DirectiveLayer, web::FoundDirectives};

async fn handle(
    Extension(found): Extension<FoundDirectives>,
    Json(message): Json<Value>,
) -> String {
    format!("{} with {} directive", message["text"], found.len())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let app = Router::new().route("/hook", post(handle)).layer(
        ServiceBuilder::new()
            .layer(DedupeLayer::default().for_json("/id"))
            .layer(DebounceLayer::default().for_json("/text", ["/chat", "/from"]))
            .layer(DirectiveLayer::default().for_json("/text")),
    );

    // In your program: `axum::serve(listener, app).await`.
    let send = async |id: u32, text: &str| {
        let body = json!({ "id": id, "chat": 7, "from": "ann", "text": text }).to_string();
        let request = Request::post("/hook").header("content-type", "application/json");
        let response = app.clone().oneshot(request.body(Body::from(body))?).await?;
        let body = axum::body::to_bytes(response.into_body(), 1024).await?;
        Ok::<_, BoxError>(String::from_utf8(body.into())?)
    };
    let (first, repeat, last) = tokio::try_join!(
        send(1, "hello"),
        send(1, "hello"),
        send(2, "why? /think high")
    )?;

    assert_eq!((&*first, &*repeat), ("", ""));
    assert_eq!(last, r#""hello\nwhy?" with 1 directive"#);
    println!("three requests, one call: {last}");
    Ok(())
}
