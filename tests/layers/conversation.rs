//! A whole bot to talk to.

use std::time::SystemTime;

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    AccessLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer, DirectiveLayer, Inbound,
    MentionLayer, Prompt, QueueLayer,
    command::Commands,
    directive::Models,
    markup::Format,
    message::{BoxBot, ModelRef},
    queue::QueueMode,
    testing::{RecordingSink, ScriptedModel},
};

use crate::support::*;

/// Every layer above the model, with `ann` as the owner and `meg` as a member.
pub struct Conversation {
    pub bot: BoxBot,
    pub model: ScriptedModel,
    pub sink: RecordingSink,
}

impl Conversation {
    pub fn new(model: ScriptedModel) -> Self {
        Self::with(model, Commands::default(), QueueMode::Collect)
    }

    pub fn with(model: ScriptedModel, commands: Commands, mode: QueueMode) -> Self {
        let (sink, queue) = (RecordingSink::new(), QueueLayer::new(mode));
        let (lines, registry) = (queue.handle(), commands.clone());
        let models = Models::new().with_model(ModelRef::new("main", "small"));
        let models = models.with_alias("smart", ModelRef::new("main", "large"));
        let chunk = by_paragraph(Format::plain());
        let bot = ServiceBuilder::new()
            .layer(
                AccessLayer::new()
                    .with_owners(["ann"])
                    .with_allowed(["*", "meg"]),
            )
            .map_request(move |message| registry.classify(message))
            .layer(DedupeLayer::default())
            .layer(DebounceLayer::default())
            .layer(DirectiveLayer::default().with_models(models))
            .layer(MentionLayer::default())
            .layer(queue)
            .layer(DeliverLayer::new(chunk.layer(sink.clone())))
            .layer(
                CommandLayer::new(commands).with_status(move |status, chat, _| {
                    let line = lines.chat(chat);
                    status.with_queue(line.mode, line.waiting)
                }),
            )
            .layer(bare_sessions().with_wall_clock(SystemTime::UNIX_EPOCH))
            .service(model.clone());
        let bot = BoxBot::new(bot);
        Self { bot, model, sink }
    }

    /// What the chat is shown in answer to `message`.
    pub async fn send(&self, message: Inbound) -> String {
        let before = self.sink.texts().len();
        self.bot.clone().oneshot(message).await.unwrap();
        self.sink.texts()[before..].join("|")
    }

    pub async fn owner_says(&self, text: &str) -> String {
        self.send(direct(text)).await
    }

    pub async fn member_says(&self, text: &str) -> String {
        self.send(Inbound::new(chat(), "meg", text)).await
    }

    pub async fn guest_says(&self, text: &str) -> String {
        self.send(Inbound::new(chat(), "bob", text)).await
    }

    pub fn prompt(&self) -> Prompt {
        self.model.prompts().pop().unwrap()
    }
}
