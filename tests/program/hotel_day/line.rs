//! LINE, as its users see it.

use std::{
    cell::Cell,
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    line::{TOKEN, config, post_events},
    support::{Answer, Seen, Server, Serving, eventually},
};

pub struct Line {
    /// One for each replica, which tells them apart.
    servers: [Server; 2],
    state: Arc<Mutex<State>>,
    events: Cell<u64>,
}

#[derive(Default)]
struct State {
    /// Those that still work.
    reply_tokens: HashSet<String>,
    /// Those that have been used.
    retry_keys: HashSet<String>,
    /// Each message, with its user.
    shown: Vec<(String, Value)>,
    repeats: Vec<String>,
    withheld: Option<&'static str>,
    waiting_replica: Option<usize>,
}

impl State {
    fn answer(&mut self, replica: usize, request: &Seen) -> Answer {
        let body = request.json();
        let messages = body["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let text = body["messages"][0]["text"].as_str().unwrap_or_default();
        let refusal = |status, message| Answer::json(status, json!({ "message": message }));
        let user = match request.path.trim_start_matches("/v2/bot/") {
            "info" => return Answer::json(200, json!({ "userId": "Ubot", "basicId": "@hotel" })),
            "message/reply" => {
                let token = body["replyToken"].as_str().unwrap();
                if !self.reply_tokens.remove(token) {
                    return refusal(400, "Invalid reply token");
                }
                token.split('/').next().unwrap()
            }
            "message/push" => {
                let key = request.headers["x-line-retry-key"].to_str().unwrap();
                if !self.retry_keys.insert(key.into()) {
                    self.repeats.push(text.into());
                    return refusal(409, "The retry key is already accepted");
                }
                body["to"].as_str().unwrap()
            }
            _ => return Answer::json(200, json!({})),
        };
        (self.shown).extend(messages.iter().map(|it| (user.into(), it.clone())));
        let receipt = json!({ "sentMessages": [{ "id": self.shown.len().to_string() }] });
        if self.withheld.take_if(|it| text.contains(*it)).is_some() {
            self.waiting_replica = Some(replica);
            return Answer::json(200, receipt).after(Duration::from_secs(3_600));
        }
        Answer::json(200, receipt)
    }
}

impl Line {
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let server = |replica| {
            let state = state.clone();
            Server::start(move |request| state.lock().unwrap().answer(replica, request))
        };
        Self {
            servers: [server(0).await, server(1).await],
            state,
            events: Cell::new(0),
        }
    }

    pub fn config(&self, replica: usize) -> String {
        config(&self.servers[replica], TOKEN)
    }

    pub async fn writes(&self, user: &str, text: &str, replicas: &[Serving]) {
        let message =
            |id: u64| json!({ "type": "text", "id": (9_000 + id).to_string(), "text": text });
        self.post(user, "message", message, replicas).await;
    }

    pub async fn taps(&self, user: &str, button: &Value, replicas: &[Serving]) {
        let postback = |_| json!({ "data": button["data"] });
        self.post(user, "postback", postback, replicas).await;
    }

    /// Posts an event to each replica. They take turns at being first.
    async fn post(
        &self,
        user: &str,
        kind: &str,
        content: impl Fn(u64) -> Value,
        replicas: &[Serving],
    ) {
        self.events.update(|count| count + 1);
        let id = self.events.get();
        let token = format!("{user}/{id}");
        (self.state.lock().unwrap().reply_tokens).insert(token.clone());
        let events = json!([{
            "type": kind, kind: content(id), "mode": "active", "webhookEventId": format!("e{id}"),
            "replyToken": token, "source": { "type": "user", "userId": user },
        }]);
        for replica in replicas
            .iter()
            .cycle()
            .skip(id as usize)
            .take(replicas.len())
        {
            post_events(replica, events.clone()).await;
        }
    }

    fn parts_shown(&self, user: &str, pointer: &str) -> Vec<Value> {
        let state = self.state.lock().unwrap();
        let own = state.shown.iter().filter(|(to, _)| to == user);
        own.filter_map(|(_, it)| it.pointer(pointer).cloned())
            .collect()
    }

    /// The texts in the user's chat.
    pub fn shown_to(&self, user: &str) -> Vec<String> {
        let texts = self.parts_shown(user, "/text").into_iter();
        texts.map(|it| it.as_str().unwrap().into()).collect()
    }

    pub async fn first_button(&self, user: &str) -> Value {
        let button = async || self.parts_shown(user, "/template/actions/0").pop();
        eventually("a button", button).await
    }

    /// As a few minutes do. The next message has to be a push.
    pub fn expire_reply_tokens(&self) {
        self.state.lock().unwrap().reply_tokens.clear();
    }

    /// The message with this text will be shown, and its sender left waiting.
    pub fn withhold_receipt_of(&self, text: &'static str) {
        self.state.lock().unwrap().withheld = Some(text);
    }

    pub async fn replica_that_waits(&self) -> usize {
        let replica = async || self.state.lock().unwrap().waiting_replica;
        eventually("the message whose receipt is withheld", replica).await
    }

    /// The pushes that were refused for having been sent before.
    pub fn repeats(&self) -> Vec<String> {
        self.state.lock().unwrap().repeats.clone()
    }
}
