//! The HTTP layers around an axum app, with their keys in a store.

mod claims;
mod idempotency;
mod simulation;

use axum::{Router, body::Body};
use http::{Request, Response};
use tower::ServiceExt;

/// Runs each check on SQLite and on Redis.
macro_rules! on_each_store {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            use tower_reply::store::{redis::RedisStore, sqlite::SqliteStore};

            use crate::support::{RedisServer, paused_with};

            #[test]
            fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                paused_with(SqliteStore::new(folder.path().join("state.db")), super::$check);
            }

            #[test]
            #[ignore = "needs a Redis or Valkey server"]
            fn redis() {
                let server = RedisServer::start(&[]);
                paused_with(RedisStore::new(&server.url()).unwrap(), super::$check);
            }
        }
    )*};
}
use on_each_store;

async fn post(app: &Router, body: &str) -> Response<Body> {
    let request = Request::post("/hook").body(Body::from(body.to_owned()));
    app.clone().oneshot(request.unwrap()).await.unwrap()
}
