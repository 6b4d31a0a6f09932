//! The baseline: one handler that asks the model and sends the answer, with no layer and no check.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    routing::{get, post},
    serve::ListenerExt,
};
use http::Request;
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{
    peers::BOT_TOKEN,
    users::{Http, http},
};

/// Makes the benchmark's own program run as this server.
pub const FLAG: &str = "--serve-bare";

struct Bot {
    http: Http,
    peers_url: String,
    /// Kept so that the model call is the same size as the gateway's.
    histories: Mutex<HashMap<u64, Vec<Message>>>,
}

#[derive(Serialize)]
struct Message {
    role: &'static str,
    content: String,
}

#[derive(Serialize)]
struct Completion<'a> {
    model: &'a str,
    stream: bool,
    messages: &'a [Message],
}

#[derive(Deserialize)]
struct Event {
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Delta,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
}

#[tokio::main]
pub async fn serve(peers_url: &str) {
    let bot = Bot {
        http: http(),
        peers_url: peers_url.into(),
        histories: Mutex::default(),
    };
    let app = Router::new()
        .route("/readyz", get(async || "ready"))
        .route("/webhooks/telegram", post(answer))
        .with_state(Arc::new(bot));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    eprintln!("listening address={}", listener.local_addr().unwrap());
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
    axum::serve(listener, app).await.unwrap();
}

async fn answer(State(bot): State<Arc<Bot>>, Json(update): Json<Value>) {
    let chat = update["message"]["chat"]["id"].as_u64().unwrap();
    let history = bot.histories.lock().unwrap().remove(&chat);
    let mut history = history.unwrap_or_default();
    history.push(Message {
        role: "user",
        content: update["message"]["text"].as_str().unwrap().into(),
    });
    let completion = Completion {
        model: "m",
        stream: true,
        messages: &history,
    };
    let events = bot.post("/v1/chat/completions", &completion).await;
    let text: String = (str::from_utf8(&events).unwrap().lines())
        .filter_map(|line| serde_json::from_str::<Event>(line.strip_prefix("data: ")?).ok())
        .filter_map(|event| event.choices.into_iter().next()?.delta.content)
        .collect();

    let send = json!({ "chat_id": chat, "text": text });
    history.push(Message {
        role: "assistant",
        content: text,
    });
    bot.histories.lock().unwrap().insert(chat, history);
    let path = format!("/bot{BOT_TOKEN}/sendMessage");
    bot.post(&path, &send).await;
}

impl Bot {
    async fn post(&self, path: &str, body: &impl Serialize) -> Bytes {
        let request = Request::post(format!("{}{path}", self.peers_url))
            .header("content-type", "application/json")
            .body(serde_json::to_vec(body).unwrap().into());
        let response = self.http.request(request.unwrap()).await.unwrap();
        response.into_body().collect().await.unwrap().to_bytes()
    }
}
