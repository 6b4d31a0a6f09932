//! The admin API of the built program.

mod chats;
mod client;
mod contract;
mod description;
mod listener;

pub use self::client::{Api, config};
use crate::{
    durability_load::wait_for_empty_backlog,
    support::{FakeTelegram, Model, Program, Serving, update},
};

const HANDOFF: &str = "handoff.staff = { channel = 'telegram', chat = -100 }\n";

/// A gateway on Telegram whose model says "Hi.".
struct Bot {
    model: Model,
    telegram: FakeTelegram,
    /// It is dropped before its folder, so that a failing test can show its log.
    gateway: Serving,
    program: Program,
    api: Api,
}

impl Bot {
    async fn start(settings: &str) -> Self {
        Self::start_with(settings, FakeTelegram::config).await
    }

    async fn start_with(settings: &str, channels: impl FnOnce(&FakeTelegram) -> String) -> Self {
        let (model, telegram) = (Model::saying("Hi.").await, FakeTelegram::start().await);
        let (admin, llm, channels) = (config(), model.config(), channels(&telegram));
        let config = format!("inbound.debounce_ms = 0\n{admin}{settings}{llm}{channels}");
        let program = Program::with_config(&config);
        let gateway = program.serve(&config).await;
        Self {
            api: Api::of(&gateway),
            model,
            telegram,
            program,
            gateway,
        }
    }

    /// Returns when the message has been dealt with.
    async fn hears(&self, id: u64, user: u64, text: &str) {
        let update = update(id, user as i64, user, text);
        assert_eq!(self.gateway.telegram(&update).await, 200);
        self.settle().await;
    }

    async fn settle(&self) {
        wait_for_empty_backlog(&self.program).await;
    }
}
