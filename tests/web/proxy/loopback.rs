//! The proxy in a real server, with a real client on each side.

use axum::Router;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::net::TcpListener;

use super::support::*;

async fn serve(app: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

async fn through_proxy(provider: Router, body: &'static str) -> reqwest::Response {
    let api = LlmApi::openai(&format!("{}/v1", serve(provider).await)).unwrap();
    let proxy = Proxy::builder(one_key(KEY_A))
        .with_provider("main", Provider::new(api))
        .with_key(Key::new("app", KEY).unwrap())
        .build(Client::builder(TokioExecutor::new()).build_http())
        .unwrap();
    let url = serve(Router::new().nest_service("/llm", proxy)).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client.post(format!("{url}/llm{CHAT}")).bearer_auth(KEY);
    request.body(body).send().await.unwrap()
}

fn playing(upstream: &Upstream) -> Router {
    let upstream = upstream.clone();
    Router::new().fallback(move |request: Request<Body>| upstream.clone().answer(request))
}

#[tokio::test]
async fn lengths_are_right_after_a_change_in_each_direction() {
    let echo = async |headers: http::HeaderMap, body: String| {
        assert_eq!(headers["content-length"], body.len().to_string());
        format!("{body} {}", headers["authorization"].to_str().unwrap())
    };
    let response = through_proxy(Router::new().fallback(echo), r#"{"model":"main/large"}"#).await;
    let expected = format!(r#"{{"model":"large"}} Bearer {}"#, "*".repeat(KEY_A.len()));
    assert_eq!(response.content_length(), Some(expected.len() as u64));
    assert_eq!(response.text().await.unwrap(), expected);
}

#[tokio::test]
async fn a_hang_up_closes_the_providers_connection() {
    let upstream = Upstream::new([ok(DELTA).wait(3600)]);
    let mut response = through_proxy(playing(&upstream), STREAMED).await;
    assert_eq!(response.chunk().await.unwrap().unwrap(), DELTA);
    assert_eq!(upstream.open(), 1);
    drop(response);
    let closed = async {
        while upstream.open() > 0 {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(secs(60), closed).await.unwrap();
}

#[tokio::test]
async fn a_stream_that_breaks_is_not_taken_for_whole() {
    let upstream = Upstream::new([ok(DELTA).wait(1).break_off()]);
    let mut response = through_proxy(playing(&upstream), STREAMED).await;
    assert_eq!(response.chunk().await.unwrap().unwrap(), DELTA);
    assert!(response.chunk().await.is_err());
}
