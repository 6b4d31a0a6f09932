//! Stored responses among processes that share a store.

use axum::{Router, body::Body};
use http::{Request, StatusCode};
use tower::ServiceExt;
use tower_reply::{
    DedupeLayer,
    dedupe::DedupeStore,
    store::{redis::RedisStore, sqlite::SqliteStore},
};

use crate::support::RedisServer;

#[tokio::test]
async fn a_response_outlives_its_process_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    replay_in_another_process(|| SqliteStore::new(folder.path().join("state.db"))).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_response_outlives_its_process_on_redis() {
    let server = RedisServer::start(&[]);
    replay_in_another_process(|| RedisStore::new(&server.url()).unwrap()).await;
}

async fn replay_in_another_process<S: DedupeStore>(open: impl Fn() -> S) {
    let cases = [
        ("ann", "5", 201, 0),
        ("ann", "5", 201, 0),
        ("ann", "6", 422, 0),
        ("bob", "5", 201, 3),
    ];
    for (process, (caller, body, status, answered_by)) in (0_u8..).zip(cases) {
        let charge = async move || {
            (
                StatusCode::CREATED,
                [("location", "/1")],
                vec![0xFF, process],
            )
        };
        let layer = DedupeLayer::default()
            .with_store(open())
            .for_idempotency_key();
        let request = Request::post("/charges")
            .header("idempotency-key", "k")
            .header("authorization", caller)
            .body(Body::from(body));
        let app = Router::new().fallback(charge).layer(layer);
        let (head, body) = app.oneshot(request.unwrap()).await.unwrap().into_parts();
        assert_eq!(head.status, status);
        if status == 201 {
            assert_eq!(head.headers["location"], "/1");
            let body = axum::body::to_bytes(body, 100).await.unwrap();
            assert_eq!(body[..], [0xFF, answered_by]);
        }
    }
}
