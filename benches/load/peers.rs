//! Instant stand-ins for the model and for Telegram, on one loopback port.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, body::Bytes, routing::post, serve::ListenerExt};
use serde::Deserialize;
use tokio::{net::TcpListener, sync::oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::answer::event_stream;

pub const BOT_TOKEN: &str = "4242:token";
pub const WEBHOOK_SECRET: &str = "secret";

const LAST_WORDS: &str = "Shall I hold the room for you?";

pub struct Peers {
    pub url: String,
    pub replies: Replies,
    _server: AbortOnDropHandle<()>,
}

/// Who waits for an answer, by chat.
#[derive(Clone, Default)]
pub struct Replies(Arc<Mutex<HashMap<u64, oneshot::Sender<String>>>>);

impl Replies {
    /// Resolves once the model's answer has been sent to `chat`.
    pub fn expect(&self, chat: u64) -> impl Future<Output = ()> + use<> {
        let (sender, text) = oneshot::channel();
        self.0.lock().unwrap().insert(chat, sender);
        async {
            let text = text.await.unwrap();
            assert!(text.ends_with(LAST_WORDS), "not the answer: {text}");
        }
    }
}

#[derive(Deserialize)]
struct SendMessage {
    chat_id: serde_json::Value,
    text: String,
}

impl Peers {
    pub async fn start() -> Self {
        let replies = Replies::default();
        let (events, waiting) = (event_stream(), replies.clone());
        let complete = async move |_: Bytes| ([("content-type", "text/event-stream")], events);
        let send_message = async move |Json(send): Json<SendMessage>| {
            let chat = send.chat_id.to_string().trim_matches('"').parse().unwrap();
            let waiter = waiting.0.lock().unwrap().remove(&chat);
            waiter.expect("a second answer").send(send.text).unwrap();
            r#"{"ok":true,"result":{"message_id":1}}"#
        };
        let get_me = async || r#"{"ok":true,"result":{"id":4242,"is_bot":true,"username":"bot"}}"#;
        let app = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route(&format!("/bot{BOT_TOKEN}/sendMessage"), post(send_message))
            .route(&format!("/bot{BOT_TOKEN}/getMe"), post(get_me))
            .fallback(async || r#"{"ok":true,"result":true}"#);

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self {
            url,
            replies,
            _server: AbortOnDropHandle::new(server),
        }
    }
}
