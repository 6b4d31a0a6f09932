//! Failover and Retry around an HTTP client.

mod api;
mod bodies;
mod cases;
mod llm;
mod loopback;
mod providers;
mod settings;
mod statuses;
mod streams;

use std::{fmt::Debug, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;
use tower_reply::{
    FailoverLayer,
    failover::{Profile, ProfileState},
    message::ModelRef,
};

const QUOTA: &str =
    r#"{"error":{"message":"You exceeded your quota.","type":"insufficient_quota"}}"#;
const CHAT: &str = "http://api.test/v1/chat/completions";

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn keys(ids: &[&str]) -> FailoverLayer {
    FailoverLayer::new(
        ids.iter()
            .map(|&id| Profile::api_key(id, format!("key-{id}"))),
    )
}

fn two_keys() -> FailoverLayer {
    keys(&["a", "b"])
}

fn model(name: &str) -> ModelRef {
    ModelRef::new("main", name)
}

fn all_ready(layer: &FailoverLayer) -> bool {
    let profiles = layer.handle().snapshot();
    profiles
        .iter()
        .all(|profile| profile.state == ProfileState::Ready)
}

fn post(url: &str, body: &str) -> Request<String> {
    let request = Request::post(url).header("content-length", body.len());
    request.body(body.into()).unwrap()
}

/// A request for a whole answer from the model `large`.
fn chat() -> Request<String> {
    post(CHAT, r#"{"model":"large","messages":[]}"#)
}

fn streamed_chat() -> Request<String> {
    post(CHAT, r#"{"model":"large","stream":true,"messages":[]}"#)
}

async fn read(response: Response<impl Body<Data = Bytes, Error: Debug>>) -> (u16, String) {
    let status = response.status().as_u16();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    (status, String::from_utf8_lossy(&body).into())
}
