//! A WebSocket of JSON frames, for the platforms that deliver over one.
//!
//! It is opened as an upgrade of an ordinary request, so it has the TLS settings and the proxy of
//! the channel's HTTP client.

mod handshake;

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::time::timeout;
use tokio_websockets::{ClientBuilder, CloseCode, Limits, Message, WebSocketStream};

use super::rest::Rest;
use crate::{
    message::{SendError, SendErrorKind},
    util::debug_fields,
};

/// Discord describes a whole server in one frame.
const LARGEST_FRAME: usize = 16 << 20;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// An open connection.
pub struct Socket(WebSocketStream<TokioIo<Upgraded>>);

/// What a [`Socket`] received.
#[derive(Debug)]
pub enum Frame {
    /// A text frame.
    Json(Value),
    /// A ping, a pong or something unreadable, which shows only that the peer is there.
    Other,
    /// The peer's last frame, with its close code.
    Close(u16),
}

debug_fields!(Socket);

impl Socket {
    /// Connects to the `url` that `api` named.
    pub async fn open(api: &Rest, url: &str) -> Result<Self, SendError> {
        let upgraded = handshake::upgrade(&api.transport, &api.base_url, url).await?;
        let limits = Limits::default().max_payload_len(Some(LARGEST_FRAME));
        let builder = ClientBuilder::new().limits(limits);
        Ok(Self(builder.take_over(TokioIo::new(upgraded))))
    }

    /// The next frame. The caller bounds the wait, and loses nothing by giving it up.
    pub async fn next(&mut self) -> Result<Frame, SendError> {
        let message = self.0.next().await;
        let message = message.ok_or_else(|| lost("the connection was closed"))?;
        let message = message.map_err(broken)?;
        if let Some((code, _)) = message.as_close() {
            return Ok(Frame::Close(code.into()));
        }
        Ok(match message.as_text().map(serde_json::from_str) {
            Some(Ok(json)) => Frame::Json(json),
            Some(Err(_)) => {
                tracing::warn!("ignoring a frame that is not JSON");
                Frame::Other
            }
            None => Frame::Other,
        })
    }

    /// Sends a text frame, within 10 s.
    pub async fn send(&mut self, frame: &Value) -> Result<(), SendError> {
        self.write(Message::text(frame.to_string())).await
    }

    /// Sends a ping, within 10 s.
    pub async fn ping(&mut self) -> Result<(), SendError> {
        self.write(Message::ping("")).await
    }

    /// Sends a close frame, if the connection still allows it.
    pub async fn close(mut self, code: u16) {
        let goodbye = Message::close(CloseCode::try_from(code).ok(), "");
        let _ = timeout(CLOSE_TIMEOUT, async {
            let _ = self.0.send(goodbye).await;
            // If the peer closed first, the send was refused and an echo of its code is queued.
            self.0.flush().await
        })
        .await;
    }

    async fn write(&mut self, message: Message) -> Result<(), SendError> {
        timeout(WRITE_TIMEOUT, self.0.send(message))
            .await
            .map_err(|_| lost(format!("a frame was not taken within {WRITE_TIMEOUT:?}")))?
            .map_err(broken)
    }
}

/// The error for a connection that is of no more use.
pub fn lost(reason: impl Into<String>) -> SendError {
    SendError::new(SendErrorKind::Closed, reason).with_outcome_unknown(false)
}

fn broken(error: tokio_websockets::Error) -> SendError {
    lost(format!("the connection broke: {error}"))
}
