//! The hotel's gateway, and the stand-ins around it.

use std::cell::Cell;

use serde_json::json;

use super::line::Line;
use crate::{
    admin,
    durability_load::wait_for_empty_backlog,
    support::{Answer, FakeTelegram, Model, Program, Serving, eventually, update},
    tools_support::{self, Hotel},
};

const STAFF_CHAT: i64 = -100;
const OWNER: u64 = 1;
const FIRST_MESSAGE_ID: usize = 5_000;

pub struct Scene {
    pub line: Line,
    pub staff: Staff,
    pub model: Model,
    pub rooms: Hotel,
    pub program: Program,
    /// All but LINE's part.
    config: String,
}

impl Scene {
    pub async fn new(store: &str, budget: &str) -> Self {
        let (line, staff) = (Line::start().await, Staff::start().await);
        let (model, rooms) = (tools_support::model().await, Hotel::start().await);
        // With a lease shorter than the default, a stall could move a chat and double a message.
        let config = format!(
            "store.url = '{store}'\n\
             inbound.debounce_ms = 0\nqueue.mode = 'followup'\n\
             handoff.staff = {{ channel = 'telegram', chat = {STAFF_CHAT} }}\n{budget}{}{}{}{}",
            admin::config(),
            model.config(),
            rooms.config(),
            staff.telegram.config(),
        );
        Self {
            program: Program::with_config(&config),
            line,
            staff,
            model,
            rooms,
            config,
        }
    }

    pub async fn serve(&self, replica: usize) -> Serving {
        let config = format!("{}{}", self.config, self.line.config(replica));
        let gateway = self.program.serve(&config).await;
        let has_tools = async || {
            let (_, metrics) = gateway.get("/metrics").await;
            (metrics.contains("mcp_server_up{server=\"hotel\"} 1")).then_some(())
        };
        eventually("the hotel's tools", has_tools).await;
        gateway
    }

    /// Waits until every message has been dealt with.
    pub async fn settle(&self) {
        // The inboxes are not counted at one instant, and a staff message puts one in the guest's.
        for _ in 0..2 {
            let status = wait_for_empty_backlog(&self.program).await;
            assert_eq!(status["dead_letters"], 0, "{status}");
        }
    }
}

/// The front desk's group on Telegram.
pub struct Staff {
    telegram: FakeTelegram,
    updates: Cell<u64>,
}

impl Staff {
    async fn start() -> Self {
        let mut ids = FIRST_MESSAGE_ID..;
        let telegram = FakeTelegram::scripted(move |request| {
            request.path.ends_with("/sendMessage").then(|| {
                let result = json!({ "message_id": ids.next() });
                Answer::json(200, json!({ "ok": true, "result": result }))
            })
        });
        Self {
            telegram: telegram.await,
            updates: Cell::new(0),
        }
    }

    pub fn texts(&self) -> Vec<String> {
        for message in self.telegram.0.requests("/sendMessage") {
            assert_eq!(message.json()["chat_id"], STAFF_CHAT);
        }
        self.telegram.texts()
    }

    /// The owner replies to the bot's message that has `words`. Each replica is told.
    pub async fn replies(&self, words: &str, text: &str, replicas: &[Serving]) {
        let texts = self.texts();
        let index = texts.iter().position(|it| it.contains(words));
        let index = index.unwrap_or_else(|| panic!("no `{words}` in {texts:#?}"));
        let id = (FIRST_MESSAGE_ID + index) as u64;
        let mut quoted = update(id, STAFF_CHAT, 0, &texts[index])["message"].take();
        quoted["from"] =
            json!({ "id": 4242, "is_bot": true, "first_name": "Test", "username": "testbot" });
        self.updates.update(|count| count + 1);
        let mut reply = update(self.updates.get(), STAFF_CHAT, OWNER, text);
        reply["message"]["reply_to_message"] = quoted;
        for replica in replicas {
            assert_eq!(replica.telegram(&reply).await, 200);
        }
    }
}
