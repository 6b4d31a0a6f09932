mod flaky;
mod fuse;
mod own_layers;
mod paused;
mod redis_server;

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    Address, ChannelSink, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer,
    DirectiveLayer, Error, Inbound, InboxLayer, LlmService, Outcome, QueueLayer, SessionLayer,
    chunker::{ChunkMode, ChunkOptions},
    inbox::{DeadLetter, InboxHandle, InboxStore, MemoryInbox},
    markup::Format,
    message::{BoxAnswer, BoxBot, BoxLlm, BoxSink, Lines, Message, SendError, SendErrorKind},
    session::{Envelope, MemorySessions, SessionStore},
    testing::{RecordingSink, Script, ScriptedModel},
};

pub use self::{
    flaky::Flaky,
    fuse::Fuse,
    paused::{Link, Loss, PausedStore, paused, paused_with},
    redis_server::RedisServer,
};

pub const FAILED: &str = "FAILED";
pub const DELAYED: &str = "DELAYED";
pub const CUT_SHORT: &str = "CUT SHORT";

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn chat() -> Address {
    Address::new("test", "1")
}

/// A message whose text is its id too.
pub fn message(text: &str) -> Inbound {
    Inbound::new(chat(), "ann", text).with_id(text)
}

pub fn unreachable() -> SendError {
    SendError::new(SendErrorKind::Connect, "no route")
}

/// A sink at which the requests with these numbers fail.
pub fn down_for(requests: std::ops::RangeInclusive<usize>) -> RecordingSink {
    requests.fold(RecordingSink::new(), |sink, request| {
        sink.with_failure(request, unreachable())
    })
}

/// Answers `x` with the pieces `x 1`, `x 2` and `x 3`.
pub fn three_pieces() -> ScriptedModel {
    ScriptedModel::from_fn(|prompt| {
        let text = prompt.last_user_text().replace('\n', "+");
        Script::new().text(format!("{text} 1\n\n{text} 2\n\n{text} 3"))
    })
}

/// A piece for each paragraph.
pub fn by_paragraph(format: Format) -> ChunkLayer {
    let options = ChunkOptions::default()
        .with_mode(ChunkMode::Newline)
        .with_min_chars(1);
    ChunkLayer::new(format).with_options(options)
}

/// All that outlives a process.
#[derive(Clone)]
pub struct World {
    pub store: MemoryInbox,
    pub sessions: MemorySessions,
    pub model: BoxLlm,
    pub sink: BoxSink,
    pub chunk: ChunkLayer,
    /// Whether [`own_layers`] stand in for Chunk and Deliver.
    pub has_own_layers: bool,
    /// Wraps the layers below Deliver.
    pub below_deliver: Arc<dyn Fn(BoxAnswer) -> BoxAnswer + Send + Sync>,
    pub queue: fn() -> QueueLayer,
    pub tune: fn(InboxLayer) -> InboxLayer,
}

pub struct Process {
    pub bot: BoxBot,
    pub inbox: InboxHandle,
    pub link: Flaky,
}

impl World {
    pub fn new(model: &impl LlmService, sink: &impl ChannelSink) -> Self {
        Self {
            store: MemoryInbox::default(),
            sessions: MemorySessions::default(),
            model: BoxLlm::new(model.clone()),
            sink: BoxSink::new(sink.clone()),
            chunk: by_paragraph(Format::markdown()),
            has_own_layers: false,
            below_deliver: Arc::new(|answer| answer),
            queue: QueueLayer::default,
            tune: |inbox| inbox,
        }
    }

    pub fn start(&self) -> Process {
        self.start_with(Flaky::new(&self.store, 0), self.sessions.clone())
    }

    pub fn start_with(&self, link: Flaky, sessions: impl SessionStore) -> Process {
        let inbox = (self.tune)(InboxLayer::new(link.clone(), "bot"));
        Process {
            inbox: inbox.handle(),
            bot: self.stack(inbox, sessions),
            link,
        }
    }

    pub fn stack(&self, inbox: InboxLayer, sessions: impl SessionStore) -> BoxBot {
        let sink = ServiceBuilder::new().layer(self.chunk.clone());
        let lines = Lines::from_iter([
            ("failed", FAILED),
            ("cut_short", CUT_SHORT),
            ("delayed", DELAYED),
        ]);
        let deliver = DeliverLayer::new(sink.service(self.sink.clone()));
        let session = SessionLayer::default().with_envelope(Envelope::off());
        let answer = ServiceBuilder::new()
            .layer(CommandLayer::default())
            .layer(session.with_store(sessions))
            .service(self.model.clone());
        let answer = (self.below_deliver)(BoxAnswer::new(answer));
        let turns = match self.has_own_layers {
            true => own_layers::own_layers(answer, self.sink.clone()),
            false => BoxBot::new(deliver.with_typing(None).with_lines(lines).layer(answer)),
        };
        let bot = ServiceBuilder::new()
            .layer(inbox)
            .layer(DedupeLayer::default())
            .layer(DebounceLayer::default())
            .layer(DirectiveLayer::default())
            .layer((self.queue)())
            .service(turns);
        BoxBot::new(bot)
    }

    /// Waits until no message is stored.
    pub async fn settle(&self) {
        for _ in 0..20_000 {
            if self.store.backlog().await.unwrap().entries.is_empty() {
                return;
            }
            sleep(secs(1)).await;
        }
        panic!("left over: {:?}", self.store.backlog().await);
    }

    pub async fn dead_letters(&self) -> Vec<DeadLetter> {
        self.store.dead_letters(0, 1_000).await.unwrap()
    }

    pub async fn history(&self) -> Vec<String> {
        let state = self.sessions.load(&chat().into()).await.unwrap();
        let text = |message: Message| message.text();
        state.unwrap_or_default().messages().map(text).collect()
    }
}

impl Process {
    pub async fn send(&self, message: Inbound) -> Result<Outcome, Error> {
        self.bot.clone().oneshot(message).await
    }

    pub async fn say(&self, text: &str) {
        assert_eq!(self.send(message(text)).await.unwrap(), Outcome::Stored);
    }

    /// Lets this much time pass, and then dies.
    pub async fn crash_after(self, millis: u64) {
        sleep(Duration::from_millis(millis)).await;
        self.inbox.abort();
        self.inbox.drain().await;
    }
}

/// The seconds at which the sink was called.
pub fn times(sink: &RecordingSink) -> Vec<f64> {
    let attempts = sink.attempts().into_iter();
    attempts.map(|record| record.at.as_secs_f64()).collect()
}
