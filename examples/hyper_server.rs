//! Dedupe and Debounce around a plain hyper server.

use std::convert::Infallible;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower_reply::{BoxError, DebounceLayer, DedupeLayer};

/// The layers have read the body, so it is `Full` and not `Incoming`.
async fn echo(request: Request<Full<Bytes>>) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new(request.into_body()))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let service = ServiceBuilder::new()
        .layer(DedupeLayer::default().for_header("x-delivery"))
        .layer(DebounceLayer::default().for_json("/text", ["/chat"]))
        .service_fn(echo);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(service.clone());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });

    let client = Client::builder(TokioExecutor::new()).build_http();
    let message = r#"{"chat":7,"text":"hello"}"#;
    for expected in [message, ""] {
        let request = Request::post(&url).header("x-delivery", "1");
        let response = client.request(request.body(message.to_owned())?).await?;
        let status = response.status();
        let body = response.into_body().collect().await?.to_bytes();
        assert_eq!((status.as_u16(), &*body), (200, expected.as_bytes()));
        println!("{status} {body:?}");
    }
    Ok(())
}
