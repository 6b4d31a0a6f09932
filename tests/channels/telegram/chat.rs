//! A bot with the default stack behind the webhook, which shows what the model reads.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_reply::{
    AccessLayer, DefaultStack, Inbound, Prompt,
    channel::{DownloadLayer, Webhook},
    testing::{Script, ScriptedModel},
};

use super::{SECRET, ok, refusal, success, telegram, update};
use crate::support::{FakeHttp, Recorded, Recorder, Reply, deliver};

pub struct Chat {
    pub http: FakeHttp,
    pub model: ScriptedModel,
    webhook: Webhook,
    sent: i64,
}

fn platform(request: &Recorded) -> Reply {
    match request.json()["file_id"].as_str() {
        Some("huge") => refusal(400, "Bad Request: file is too big", json!({})),
        Some(id) => ok(json!({ "file_path": id })),
        None if request.uri.path().starts_with("/file/") => Reply::bytes(200, &b"\x89PNG"[..]),
        None => success(request),
    }
}

async fn post(webhook: &Webhook, update: Value) {
    let head = http::Request::post("/").header("x-telegram-bot-api-secret-token", SECRET);
    assert_eq!(deliver(webhook, head, update.to_string()).await.0, 200);
}

/// The message that the receiver makes of one with `fields`.
pub async fn received(fields: Value) -> Option<Inbound> {
    let bot = Recorder::default();
    let webhook = telegram(&FakeHttp::new(success)).webhook(bot.intake());
    post(&webhook, update(1, fields)).await;
    bot.take().pop()
}

/// `fields`, in Ann's direct chat.
pub fn direct(mut fields: Value) -> Value {
    fields["chat"] = json!({ "id": 11, "type": "private" });
    fields
}

/// What the model reads of one direct message.
pub async fn model_reads(fields: Value) -> String {
    let prompt = Chat::new().say([direct(fields)]).await;
    prompt.expect("no turn").last_user_text()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text:?}");
    }
}

impl Chat {
    /// Ann is its owner.
    pub fn new() -> Self {
        let http = FakeHttp::new(platform);
        let (telegram, model) = (
            telegram(&http),
            ScriptedModel::always(Script::new().text("ok")),
        );
        let bot = DefaultStack::new(model.clone(), telegram.sink(), telegram.format())
            .with_access(AccessLayer::new().with_allowed(["*"]).with_owners(["11"]))
            .with_download(DownloadLayer::new(telegram.downloader()));
        Self {
            webhook: telegram.webhook(bot.build()),
            http,
            model,
            sent: 0,
        }
    }

    /// Sends messages in one burst, and gives the prompt of the one turn that they may start.
    pub async fn say(&mut self, messages: impl IntoIterator<Item = Value>) -> Option<Prompt> {
        self.say_as("message", messages).await
    }

    pub async fn say_as(
        &mut self,
        kind: &str,
        messages: impl IntoIterator<Item = Value>,
    ) -> Option<Prompt> {
        let calls = self.model.calls();
        for mut fields in messages {
            self.sent += 1;
            fields["message_id"] = self.sent.into();
            let message = update(self.sent, fields)["message"].take();
            let update = json!({ "update_id": self.sent, kind: message });
            post(&self.webhook, update).await;
        }
        sleep(Duration::from_secs(60)).await;
        let mut prompts = self.model.prompts().split_off(calls);
        assert!(prompts.len() <= 1, "{} turns", prompts.len());
        prompts.pop()
    }

    /// The body of each `sendMessage` so far.
    pub fn replies(&self) -> Vec<Value> {
        let requests = self.http.requests_to("/sendMessage");
        requests.iter().map(Recorded::json).collect()
    }
}
