//! A whole stack behind a channel's webhook, to see what the model reads.

use std::time::Duration;

use http::request::Builder;
use tower_reply::{
    AccessLayer, DefaultStack, Prompt,
    channel::{Channel, DownloadLayer, Webhook},
    store::{MemoryRecords, RecordStore},
    testing::ScriptedModel,
};

use super::deliver;

pub const ANSWER: &str = "The room is 900 baht.";

pub struct Chat {
    webhook: Webhook,
    model: ScriptedModel,
}

impl Chat {
    pub fn new(channel: &impl Channel) -> Self {
        Self::with_access(channel, AccessLayer::new().with_allowed(["*"]))
    }

    pub fn with_access(channel: &impl Channel, access: AccessLayer) -> Self {
        let model = ScriptedModel::always(ANSWER);
        let bot = DefaultStack::new(model.clone(), channel.sink(), channel.format())
            .with_access(access)
            .with_download(DownloadLayer::new(channel.downloader().unwrap()))
            .build();
        let webhook = channel.webhook(bot.into()).unwrap();
        Self { webhook, model }
    }

    /// Posts a request, and gives the prompt that it leads to, if any.
    pub async fn post(&self, head: Builder, body: String) -> Option<Prompt> {
        let calls = self.model.calls();
        assert_eq!(deliver(&self.webhook, head, body).await.0, 200);
        tokio::time::sleep(Duration::from_secs(45)).await;
        self.model.prompts().into_iter().nth(calls)
    }
}

/// The keys and values of a namespace, as text.
pub async fn stored(store: &MemoryRecords, namespace: &str) -> String {
    let records = store.list(namespace, "", None, 1_000).await.unwrap();
    let lines = records
        .iter()
        .map(|(key, value)| format!("{key} {}", String::from_utf8_lossy(value)));
    Vec::from_iter(lines).join("\n")
}

#[track_caller]
pub fn assert_reads(prompt: &Prompt, words: &[&str]) {
    let text = prompt.last_user_text();
    for word in words {
        assert!(text.contains(word), "no {word:?} in {text:?}");
    }
}

#[track_caller]
pub fn assert_lacks(prompt: &Prompt, words: &str) {
    let text = prompt.last_user_text();
    assert!(!text.contains(words), "{words:?} is in {text:?}");
}

/// How many images the last message shows.
pub fn images(prompt: &Prompt) -> usize {
    let parts = prompt.messages().last().unwrap().parts().iter();
    parts
        .filter(|part| matches!(part, tower_reply::message::Part::Image(_)))
        .count()
}
