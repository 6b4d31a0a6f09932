use futures::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_websockets::{Message, ServerBuilder, WebSocketStream};

use super::PATIENCE;

/// A loopback WebSocket server that a test drives frame by frame.
pub struct SocketServer {
    pub url: String,
    listener: TcpListener,
}

pub struct Socket(WebSocketStream<TcpStream>);

impl SocketServer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}", listener.local_addr().unwrap());
        Self { url, listener }
    }

    pub async fn accept(&self) -> Socket {
        let connection = timeout(PATIENCE, self.listener.accept()).await;
        let (stream, _) = connection.expect("no socket was opened").unwrap();
        Socket(ServerBuilder::new().accept(stream).await.unwrap().1)
    }
}

impl Socket {
    pub async fn send(&mut self, frame: Value) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    pub async fn close(mut self, code: u16) {
        let goodbye = Message::close(Some(code.try_into().unwrap()), "");
        self.0.send(goodbye).await.unwrap();
        // Hanging up with frames unread would reset the connection, and lose the code.
        let drain = async { while let Some(Ok(_)) = self.0.next().await {} };
        timeout(PATIENCE, drain).await.unwrap();
    }

    /// The client's next frame of JSON.
    pub async fn next(&mut self) -> Value {
        loop {
            let message = timeout(PATIENCE, self.0.next()).await;
            if let Some(text) = message.expect("no frame came").unwrap().unwrap().as_text() {
                return serde_json::from_str(text).unwrap();
            }
        }
    }
}
