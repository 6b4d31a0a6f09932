//! A whole bot between a stand-in for Slack and a scripted model.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};
use tower::layer::util::Identity;
use tower_reply::{
    AccessLayer, DefaultStack, GroupContextLayer,
    channel::{DownloadLayer, Webhook},
    message::Message,
    testing::{Script, ScriptedModel},
};

use super::{callback, refusal, slack, success, webhook::post};
use crate::support::{FakeHttp, Recorded, Reply};

pub struct Bot {
    pub http: FakeHttp,
    pub model: ScriptedModel,
    pub webhook: Webhook,
    sent: u32,
}

pub fn ok(mut fields: Value) -> Reply {
    fields["ok"] = true.into();
    Reply::json(200, fields)
}

pub fn form(request: &Recorded) -> HashMap<String, String> {
    let body = std::str::from_utf8(&request.body).unwrap();
    let pairs = body.split('&').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// Answers as a workspace with a few people, channels and files.
pub fn workspace(request: &Recorded) -> Reply {
    match request.uri.path() {
        "/api/users.info" => {
            let name = match &*form(request)["user"] {
                "U1" => "Ann",
                "U2" | "U5" => "Bob",
                "U3" => "Cy",
                "U4" => "x /new\n/elevated full",
                _ => return refusal("user_not_found"),
            };
            ok(json!({ "user": { "profile": { "display_name": "", "real_name": name } } }))
        }
        "/api/conversations.info" => match &*form(request)["channel"] {
            "C7" => ok(json!({ "channel": { "name": "general" } })),
            _ => ok(json!({ "channel": { "name": "layoffs", "is_private": true } })),
        },
        "/api/usergroups.list" => ok(json!({ "usergroups": [{ "id": "S1", "handle": "ops" }] })),
        "/api/files.info" => ok(json!({ "file": picture() })),
        "/files-pri/bird.png" => Reply::bytes(200, &b"\x89PNG bird"[..]),
        _ => success(request),
    }
}

pub fn picture() -> Value {
    json!({
        "id": "F1", "name": "bird.png", "mimetype": "image/png",
        "url_private": "http://127.0.0.1:1/files-pri/bird.png",
    })
}

impl Bot {
    pub fn new(answer: impl FnMut(&Recorded) -> Reply + Send + 'static) -> Self {
        Self::saying("Fine.", answer)
    }

    pub fn saying(
        script: impl Into<Script>,
        answer: impl FnMut(&Recorded) -> Reply + Send + 'static,
    ) -> Self {
        Self::with_group_context(0, script, answer)
    }

    pub fn with_group_context(
        max_messages: usize,
        script: impl Into<Script>,
        answer: impl FnMut(&Recorded) -> Reply + Send + 'static,
    ) -> Self {
        let (http, model) = (FakeHttp::new(answer), ScriptedModel::always(script));
        let slack = slack(http.clone());
        let stack = DefaultStack::new(model.clone(), slack.sink(), slack.format())
            .with_access(AccessLayer::new().with_owners(["U1"]))
            .with_debounce(Identity::new())
            .with_group_context(GroupContextLayer::new(max_messages))
            .with_download(DownloadLayer::new(slack.downloader()));
        let webhook = slack.webhook(stack.build());
        Self {
            http,
            model,
            webhook,
            sent: 0,
        }
    }

    /// Posts a message from U1 with `fields`, and lets `seconds` pass.
    pub async fn send(&mut self, mut fields: Value, seconds: u64) {
        self.sent += 1;
        if fields["ts"].is_null() {
            fields["ts"] = format!("1700000100.{:06}", self.sent).into();
        }
        assert_eq!(post(&self.webhook, callback(fields)).await, 200);
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }

    /// What the model is given for a message with `fields`.
    pub async fn question(&mut self, fields: Value) -> Message {
        let calls = self.model.calls();
        self.send(fields, 20).await;
        assert_eq!(self.model.calls(), calls + 1);
        let prompt = self.model.prompts().pop().unwrap();
        prompt.messages().last().unwrap().clone()
    }

    /// The text that the model reads for a direct message with `fields`.
    pub async fn reads(&mut self, mut fields: Value) -> String {
        (fields["channel"], fields["channel_type"]) = ("D1".into(), "im".into());
        self.question(fields).await.text()
    }
}

/// Asserts that `text` has all of `parts`, in their order.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let found = rest.split_once(part);
        rest = found
            .unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}"))
            .1;
    }
}
