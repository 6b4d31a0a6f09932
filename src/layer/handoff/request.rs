//! Begins a pause for the sender of a message.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::{
    LOG, lines,
    records::{Pause, counter_key},
    shared::Shared,
};
use crate::{
    message::{Address, Error, Inbound, Trust},
    turn::{Journal, Turn, while_leased},
    util::{debug_fields, prefix},
};

/// One guest can open many chats, where a platform has threads or topics.
const MAX_PER_SENDER: i64 = 5;
const MAX_REASON_BYTES: usize = 1_000;

/// What became of a request for a person.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Request {
    Paused,
    AlreadyPaused,
    NotHere,
    TooMany,
}

/// Lets a tool, or a layer below, hand over the chat of the turn that it runs in.
#[derive(Clone)]
pub struct TurnHandoff(Arc<Asker>);

struct Asker {
    shared: Arc<Shared>,
    chat: Address,
    sender: Arc<str>,
    trust: Trust,
    /// And not the turn, which holds this.
    journal: Option<Arc<dyn Journal>>,
    has_paused: AtomicBool,
}

debug_fields!(TurnHandoff);

impl TurnHandoff {
    /// `None` if there is no [`HandoffLayer`](super::HandoffLayer) above, or the sender may not pause
    /// this chat.
    pub fn of(turn: &Turn) -> Option<Self> {
        turn.get()
    }

    /// Pauses the bot from the end of this turn, when the staff get the last messages and `reason`.
    /// It gives `false` if that is refused, as when too many guests have asked this hour.
    pub async fn hand_off(&self, reason: &str) -> Result<bool, Error> {
        let request = self.request(reason).await?;
        let is_paused = matches!(request, Request::Paused | Request::AlreadyPaused);
        self.0.has_paused.fetch_or(is_paused, Ordering::AcqRel);
        Ok(is_paused)
    }

    pub(super) fn new(shared: &Arc<Shared>, message: &Inbound) -> Option<Self> {
        shared.may_pause(message).then(|| {
            Self(Arc::new(Asker {
                shared: shared.clone(),
                chat: message.address().clone(),
                sender: message.sender().shared_id(),
                trust: message.trust(),
                journal: message.turn().journal(),
                has_paused: AtomicBool::new(false),
            }))
        })
    }

    pub(super) fn has_paused(&self) -> bool {
        self.0.has_paused.load(Ordering::Acquire)
    }

    pub(super) async fn request(&self, reason: &str) -> Result<Request, Error> {
        let Asker { shared, chat, .. } = &*self.0;
        if shared.records.live_pause(chat).await?.is_some() {
            return Ok(Request::AlreadyPaused);
        } else if shared.is_staff_chat(chat).await? {
            return Ok(Request::NotHere);
        } else if self.0.trust == Trust::Guest && !self.take_share().await? {
            return Ok(Request::TooMany);
        }
        let mut pause = Pause::new(shared.channel_of(chat), chat);
        let reason = prefix(reason.trim(), MAX_REASON_BYTES);
        pause.reason = (!reason.is_empty()).then(|| reason.into());
        let begin = Box::pin(shared.records.begin(&pause, shared.limit()));
        match while_leased(self.0.journal.clone(), begin).await? {
            Some(_) => Ok(Request::AlreadyPaused),
            None => Ok(Request::Paused),
        }
    }

    /// The sender's share comes first, so that one flooder cannot use up that of all.
    async fn take_share(&self) -> Result<bool, Error> {
        let Asker { shared, chat, .. } = &*self.0;
        let sender = counter_key(&["handoffs", chat.channel(), &self.0.sender]);
        if shared.records.count(&sender, 1).await? > MAX_PER_SENDER {
            tracing::debug!(target: LOG, %chat, "a guest has asked for a person too often");
            return Ok(false);
        }
        let (all, most) = (
            shared.records.count("all", 1).await?,
            shared.config.max_per_hour,
        );
        if all == i64::from(most) + 1 {
            tracing::warn!(target: LOG, max_per_hour = most, "no more guests get a person this hour");
            let notice = shared.staff_lines.say(&lines::STAFF_TOO_MANY, &[]);
            shared.notify(notice).await;
        }
        Ok(all <= most.into())
    }
}
