//! WebSockets over in-memory pipes, so that they run under the paused clock.

use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use http::{Request, Response, header};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{io::DuplexStream, sync::mpsc, time::timeout};
use tokio_websockets::{Message, ServerBuilder, WebSocketStream};
use tower::ServiceExt;
use tower_reply::{BoxError, transport::HttpService};

use super::{FakeHttp, Reply};

/// Longer than any wait under test. It costs nothing under the paused clock.
const PATIENCE: Duration = Duration::from_secs(7 * 86_400);

/// The server's ends of the sockets that a client opens.
pub struct Sockets(mpsc::UnboundedReceiver<Peer>);

pub struct Peer {
    pub url: String,
    stream: WebSocketStream<DuplexStream>,
}

impl Sockets {
    /// The answer with which `http` lets a request be upgraded.
    pub fn upgrade() -> Reply {
        Reply::bytes(101, "")
    }

    /// A client that asks `http`, and opens a socket where that answers [`Self::upgrade`].
    pub fn over(http: &FakeHttp) -> (impl HttpService + use<>, Self) {
        let (http, (peers, accepted)) = (http.clone(), mpsc::unbounded_channel());
        let client = tower::service_fn(move |request: Request<Full<Bytes>>| {
            let (http, peers) = (http.clone(), peers.clone());
            async move {
                let response = http.oneshot(request.clone()).await?;
                if response.status() != 101 {
                    return Ok::<_, BoxError>(response);
                }
                let (response, peer) = handshake(request).await;
                peers.send(peer).ok();
                Ok(response)
            }
        });
        (client, Self(accepted))
    }

    pub async fn accept(&mut self) -> Peer {
        let peer = timeout(PATIENCE, self.0.recv()).await;
        peer.expect("no socket was opened").unwrap()
    }
}

async fn handshake(mut request: Request<Full<Bytes>>) -> (Response<Full<Bytes>>, Peer) {
    let (near, far) = tokio::io::duplex(1 << 20);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near))
        .await
        .unwrap();
    tokio::spawn(connection.with_upgrades());
    let url = request.uri().to_string();
    let host = request.uri().host().unwrap().parse().unwrap();
    request.headers_mut().insert(header::HOST, host);
    let server = ServerBuilder::new();
    let (response, accepted) = tokio::join!(sender.send_request(request), server.accept(far));
    let stream = accepted.unwrap().1;
    let response = response.unwrap().map(|_| Full::default());
    (response, Peer { url, stream })
}

impl Peer {
    pub async fn send(&mut self, frame: Value) {
        self.send_text(frame.to_string()).await;
    }

    pub async fn send_text(&mut self, text: String) {
        self.stream.send(Message::text(text)).await.unwrap();
    }

    pub async fn close(mut self, code: u16) {
        let goodbye = Message::close(Some(code.try_into().unwrap()), "");
        self.stream.send(goodbye).await.unwrap();
        while let Some(Ok(_)) = self.stream.next().await {}
    }

    /// The client's next frame, or its close code. Pings are answered on the way.
    pub async fn next(&mut self) -> Result<Value, u16> {
        let frame = async {
            loop {
                let message = self.stream.next().await.unwrap().unwrap();
                if let Some((code, _)) = message.as_close() {
                    return Err(code.into());
                }
                if let Some(text) = message.as_text() {
                    return Ok(serde_json::from_str(text).unwrap());
                }
            }
        };
        timeout(PATIENCE, frame).await.expect("no frame came")
    }
}
