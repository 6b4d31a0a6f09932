//! Tells a refused sender, once in each chat, when to come back.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Account, LOG, Ledger, Limit, Limits, OverBudget,
    ledger::{CLOCK_SKEW, NAMESPACE},
    lines,
};
use crate::{
    message::{Address, Error, Event, Inbound, Sender},
    state::RecordStore,
    turn::{Ending, Turn},
    util::unique,
};

/// What it takes to answer one message with a refusal.
#[derive(Clone)]
pub(super) struct Notice {
    store: Arc<dyn RecordStore>,
    chat: Address,
    sender: Sender,
    turn: Turn,
    /// The id of a message that an inbox may run again.
    stored_id: Option<Arc<str>>,
    is_always_said: bool,
}

impl Notice {
    pub(super) fn new(ledger: &Ledger, message: &Inbound) -> Self {
        Self {
            store: ledger.store.clone(),
            chat: message.address().clone(),
            sender: message.sender().clone(),
            turn: message.turn().clone(),
            stored_id: message.turn().journal().and(message.delivery_id()),
            is_always_said: false,
        }
    }

    /// For a command, or work that has begun: silence would leave it without an end.
    pub(super) fn always(mut self) -> Self {
        self.is_always_said = true;
        self
    }

    /// The line for a message that gets no answer. It is empty if the sender has been told.
    pub(super) async fn refuse(self, refusal: OverBudget) -> Result<String, Error> {
        let line = self.line(&refusal).await?;
        self.turn.insert(refusal);
        Ok(line)
    }

    /// The last event of a reply that has ended in `error`, if that is a refusal.
    pub(super) async fn end_reply(self, error: Error) -> Result<Event, Error> {
        let refusal = error.find::<OverBudget>().copied().ok_or(error)?;
        // Boxed, so that every reply does not carry room for this rare work.
        Ok(match Box::pin(self.always().line(&refusal)).await? {
            line if line.is_empty() => Event::Text(line),
            line => Event::Note(line),
        })
    }

    async fn line(&self, refusal: &OverBudget) -> Result<String, Error> {
        let is_first = self.claim(refusal).await;
        let chat = &self.chat;
        if !self.is_always_said && !is_first? {
            tracing::debug!(target: LOG, %chat, "refused again: {refusal}");
            return Ok(String::new());
        }
        tracing::info!(target: LOG, %chat, "refused: {refusal}");
        let minutes = refusal.retry_after.as_millis().div_ceil(60_000);
        let (line, count) = match (refusal.limit, minutes) {
            (Limit::Turns, _) => (lines::TOO_FAST, minutes),
            (_, ..=90) => (lines::SPENT_FOR_MINUTES, minutes),
            _ => (lines::SPENT_FOR_HOURS, minutes.div_ceil(60)),
        };
        Ok(self.turn.say(&line, &[("count", &count)]))
    }

    /// Whether this message is the one that tells its sender of this window in this chat.
    async fn claim(&self, refusal: &OverBudget) -> Result<bool, Error> {
        let sender = Account::of_sender(&self.chat, &self.sender, Limits::new());
        let chat = Account::of_chat(&self.chat, Limits::new());
        // A day ends with its last minute.
        let window = match refusal.limit {
            Limit::Turns => "minute",
            _ => "day",
        };
        let (sender, chat, end) = (sender.id, chat.id, refusal.window_end.as_secs());
        let key = format!("{sender:032x}/told/{chat:032x}/{window}/{end}");
        // A stored message knows its own mark again, so a crash before the send does not lose the line.
        let mark = match &self.stored_id {
            Some(id) => Account::new(&format!("{} {id}", self.chat), Limits::new()).id,
            None => unique().into(),
        };
        let mark = Bytes::from(format!("{mark:x}"));
        let (store, ttl) = (self.store.clone(), refusal.retry_after + CLOCK_SKEW);
        // A flood then costs the store only reads.
        let is_own = match store.get(NAMESPACE, &key).await? {
            Some(stored) => stored == mark,
            None => {
                let mark = Some(mark.clone());
                (store.compare_and_swap(NAMESPACE, &key, None, mark, Some(ttl))).await?
            }
        };
        if is_own {
            self.turn.on_end(async move |ended| {
                // The line may not have arrived, so the next refusal says it.
                let is_cut_off = ended.how() == Ending::Stopped && !ended.is_visible();
                if is_cut_off || ended.how() == Ending::Failed {
                    _ = (store.compare_and_swap(NAMESPACE, &key, Some(mark), None, None)).await;
                }
            });
        }
        Ok(is_own)
    }
}
