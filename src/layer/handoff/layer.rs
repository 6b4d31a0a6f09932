use std::sync::Arc;

use futures::future::BoxFuture;
use tower::Layer;

use super::{
    Channels, Handoff, HandoffConfig, HandoffRecords, IntentLayer, RefusalLayer, StaffLayer,
    running::RunningTurns, shared::Shared,
};
use crate::{
    message::{Address, Error, Lines, Trust},
    state::{Erase, MemoryRecords, RecordStore},
    turn::SessionControl,
    util::{Tickets, config::InvalidValue},
};

/// Pauses the bot in a chat that asks for a person, and relays its messages to the staff chat. The
/// [module](super) says where it goes.
///
/// It lets one turn of a chat through at a time. A chat that is not paused costs one read of the
/// store for each.
#[derive(Clone, Debug)]
#[must_use]
pub struct HandoffLayer(Arc<Shared>);

impl HandoffLayer {
    /// Relays to the chat `staff`, and keeps its state in memory.
    pub fn new(staff: Address, channels: impl Channels) -> Self {
        Self(Arc::new(Shared {
            config: HandoffConfig::default(),
            staff,
            staff_lines: Lines::new(),
            has_thread_replies: false,
            channel: None,
            command: Some(Trust::Guest),
            channels: Arc::new(channels),
            records: HandoffRecords::new(MemoryRecords::default()),
            session: None,
            order: Tickets::default(),
            openings: Tickets::default(),
            running: RunningTurns::default(),
        }))
    }

    /// Replaces the time limit and the other settings.
    pub fn with_config(self, config: HandoffConfig) -> Result<Self, InvalidValue> {
        config.check()?;
        Ok(self.with(|shared| shared.config = config))
    }

    /// Keeps the state in `store`, so that it survives a restart and reaches every replica.
    pub fn with_store(self, store: impl RecordStore) -> Self {
        self.with(|shared| shared.records = HandoffRecords::new(store))
    }

    /// Names the channel of this stack for [`Channels`], where a platform has several bots. By
    /// default it is the channel of a message's address.
    pub fn with_channel(self, name: impl Into<Arc<str>>) -> Self {
        self.with(|shared| shared.channel = Some(name.into()))
    }

    /// Takes a chat's last messages from `session`. Without one the staff get none.
    pub fn with_session(self, session: Arc<dyn SessionControl>) -> Self {
        self.with(|shared| shared.session = Some(session))
    }

    /// Whether it has been [given a session](Self::with_session).
    pub fn has_session(&self) -> bool {
        self.0.session.is_some()
    }

    /// Rewords what the staff chat is told. A guest's lines are those of their turn.
    pub fn with_staff_lines(self, lines: Lines) -> Self {
        self.with(|shared| shared.staff_lines = lines)
    }

    /// With `true`, staff reply in the thread of a relayed message, as on Slack, and not by quoting it.
    pub fn with_thread_replies(self, in_threads: bool) -> Self {
        self.with(|shared| shared.has_thread_replies = in_threads)
    }

    /// Keeps `/human` for senders with at least this trust, or with `None` turns it off. By default
    /// it is open to guests.
    pub fn with_command_for(self, least: Option<Trust>) -> Self {
        self.with(|shared| shared.command = least)
    }

    fn with(mut self, change: impl FnOnce(&mut Shared)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// The layer that takes the staff's answers.
    pub fn staff(&self) -> StaffLayer {
        StaffLayer {
            shared: self.0.clone(),
            order: Tickets::default(),
        }
    }

    /// The layer that tells those above this one how to treat `/human`, `/stop` and `/new`.
    pub fn intents(&self) -> IntentLayer {
        IntentLayer {
            shared: self.0.clone(),
            order: Tickets::default(),
        }
    }

    /// The layer that answers a reply which Access refuses.
    pub fn refusals(&self) -> RefusalLayer {
        RefusalLayer(self.0.clone())
    }

    /// Pauses the bot in `chat`, and says whether it was not paused before. Both sides are told
    /// afterwards. For the staff chat it fails with a [`StaffChatError`](super::StaffChatError).
    pub async fn pause(&self, chat: &Address) -> Result<bool, Error> {
        self.0.pause(chat).await
    }

    /// Hands `chat` back to the bot, and says whether it was paused. Both sides are told afterwards.
    pub async fn resume(&self, chat: &Address) -> Result<bool, Error> {
        match self.0.records.live_pause(chat).await? {
            Some(pause) => self.0.resume(&pause).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Whether `chat` is with the staff.
    pub async fn is_paused(&self, chat: &Address) -> Result<bool, Error> {
        Ok(self.0.records.live_pause(chat).await?.is_some())
    }
}

impl<S> Layer<S> for HandoffLayer {
    type Service = Handoff<S>;

    fn layer(&self, inner: S) -> Handoff<S> {
        let shared = self.0.clone();
        Handoff { inner, shared }
    }
}

impl Erase for HandoffLayer {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        self.0.records.erase(chat)
    }
}
