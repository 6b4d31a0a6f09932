//! A Discord that keeps its sessions and replays their events, as strictly as the real one may.

use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use tokio_websockets::{Message, ServerBuilder};

use crate::support::{Answer, Server};

pub struct LiveDiscord {
    api: Server,
    sessions: Arc<watch::Sender<Vec<Session>>>,
    _gateway: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Session {
    events: Vec<Value>,
    /// The events up to a heartbeat's number cannot be replayed.
    forgotten: usize,
    connections: usize,
    has_ended: bool,
}

impl Session {
    fn push(&mut self, name: &str, data: Value) {
        let sequence = self.events.len() + 1;
        let event = json!({ "op": 0, "s": sequence, "t": name, "d": data });
        self.events.push(event);
    }
}

impl LiveDiscord {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}", listener.local_addr().unwrap());
        let answer = json!({ "url": url, "id": "99", "username": "testbot" });
        let api = Server::start(move |_| Answer::json(200, answer.clone())).await;
        let sessions = Arc::new(watch::Sender::new(Vec::new()));
        let shared = sessions.clone();
        let gateway = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, shared.clone()));
            }
        });
        Self {
            api,
            sessions,
            _gateway: AbortOnDropHandle::new(gateway),
        }
    }

    pub fn config(&self) -> String {
        format!(
            "inbound.debounce_ms = 0\nreply.streaming = 'off'\n[channels.discord]\n\
             bot_token = 'OTk.a.b'\nbase_url = '{}'\nallow_from = ['*']\nrate_limit = false\n",
            self.api.url
        )
    }

    /// Someone mentions the bot in a channel of this number. Only a session that exists hears it.
    pub fn write(&self, number: usize) {
        let message = json!({
            "id": number.to_string(), "channel_id": number.to_string(), "guild_id": "1",
            "author": { "id": number.to_string(), "username": "ann" },
            "content": "<@99> hi", "mentions": [{ "id": "99" }],
        });
        self.sessions.send_modify(|sessions| {
            for session in sessions.iter_mut().filter(|session| !session.has_ended) {
                session.push("MESSAGE_CREATE", message.clone());
            }
        });
    }

    /// How many replies the channel of this number shows. A repeated nonce posts nothing.
    pub fn replies(&self, number: usize) -> usize {
        let posts = self.api.requests(&format!("/channels/{number}/messages"));
        let mut nonces = Vec::from_iter(posts.iter().map(|post| post.json()["nonce"].take()));
        nonces.dedup();
        nonces.len()
    }

    /// For each session, how many connections it has had.
    pub fn connections(&self) -> Vec<usize> {
        self.sessions
            .borrow()
            .iter()
            .map(|it| it.connections)
            .collect()
    }
}

/// Serves one connection, until it ends or another resumes its session.
async fn serve(stream: TcpStream, sessions: Arc<watch::Sender<Vec<Session>>>) -> Option<()> {
    let mut socket = ServerBuilder::new().accept(stream).await.ok()?.1;
    let text = |frame: &Value| Message::text(frame.to_string());
    let read = |message: &Message| serde_json::from_str::<Value>(message.as_text()?).ok();
    let hello = json!({ "op": 10, "d": { "heartbeat_interval": 3_000 } });
    socket.send(text(&hello)).await.ok()?;
    let introduction = read(&socket.next().await?.ok()?)?;
    let mut joined = None;
    sessions.send_modify(|sessions| joined = join(sessions, &introduction));
    let Some((id, connection, mut sent)) = joined else {
        return socket
            .send(text(&json!({ "op": 9, "d": false })))
            .await
            .ok();
    };
    let mut changes = sessions.subscribe();
    loop {
        let unsent = {
            let session = &changes.borrow_and_update()[id];
            (session.connections == connection).then(|| session.events[sent..].to_vec())?
        };
        sent += unsent.len();
        for event in &unsent {
            socket.send(text(event)).await.ok()?;
        }
        let message = tokio::select! {
            _ = changes.changed() => continue,
            message = socket.next() => message?.ok()?,
        };
        if let Some((code, _)) = message.as_close() {
            sessions.send_modify(|all| all[id].has_ended = matches!(code.into(), 1000_u16 | 1001));
            return None;
        }
        let heard = read(&message)?["d"].as_u64().unwrap_or_default() as usize;
        sessions.send_modify(|all| all[id].forgotten = all[id].forgotten.max(heard));
        socket.send(text(&json!({ "op": 11 }))).await.ok()?;
    }
}

/// The session's id, the connection's number, and how many events it has had.
fn join(sessions: &mut Vec<Session>, introduction: &Value) -> Option<(usize, usize, usize)> {
    let (id, sent) = if introduction["op"] == 2 {
        let (id, mut session) = (sessions.len(), Session::default());
        let user = json!({ "id": "99", "username": "testbot" });
        session.push(
            "READY",
            json!({ "session_id": id.to_string(), "user": user }),
        );
        sessions.push(session);
        (id, 0)
    } else {
        let id: usize = introduction["d"]["session_id"].as_str()?.parse().ok()?;
        let sent = introduction["d"]["seq"].as_u64()? as usize;
        let is_kept = |it: &&mut Session| !it.has_ended && it.forgotten <= sent;
        sessions
            .get_mut(id)
            .filter(is_kept)?
            .push("RESUMED", json!({}));
        (id, sent)
    };
    sessions[id].connections += 1;
    Some((id, sessions[id].connections, sent))
}
