//! What a handoff keeps in the store.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::LOG;
use crate::{
    message::{Address, Error},
    state::{Erase, RecordStore, chat_key, chat_prefix, format},
    util::{debug_fields, unique},
};

/// A [`Pause`], by its chat.
const PAUSES: &str = "handoff";
/// An empty record by a pause's id. Its expiry is the time limit, so replicas compare no clocks.
const TIMERS: &str = "handoff-timers";
/// The id of a pause and the key of its chat, by a message in the staff chat.
const RELAYS: &str = "handoff-relays";
/// The key of each relay, under the key of its guest's chat.
const RELAY_INDEX: &str = "handoff-relay-index";
const COUNTERS: &str = "handoff-counters";
/// The id that a staff chat has now, by the one that it had.
const MOVES: &str = "handoff-moves";

/// How long records outlast the time limit, so that a guest who returns is told of its end.
const KEEP: Duration = Duration::from_secs(30 * 86_400);
const HOUR: Duration = Duration::from_secs(3_600);
const PAGE: usize = 256;
/// A pause has two writers: its chat and the staff.
const MAX_CONFLICTS: usize = 16;

/// A chat that is with the staff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pause {
    /// Tells it from the chat's earlier and later pauses.
    pub(super) id: String,
    /// The name of the chat's channel.
    pub(super) channel: String,
    platform: String,
    account: Option<String>,
    pub(super) chat: String,
    thread: Option<String>,
    /// Whether the staff have been told.
    pub(super) is_open: bool,
    /// The model's, until the staff have it.
    pub(super) reason: Option<String>,
    /// The messages and files that were relayed since the staff last answered.
    pub(super) unanswered: u32,
    /// The messages that were over that limit, and that the staff have not seen.
    pub(super) missed: u32,
    /// The key under which its latest sender's unanswered messages are counted.
    pub(super) counter: Option<String>,
    /// The guest cannot end such a pause.
    pub(super) is_by_program: bool,
}

impl Pause {
    pub(super) fn new(channel: &str, address: &Address) -> Self {
        Self {
            id: format!("{:016x}", unique()),
            channel: channel.into(),
            platform: address.channel().into(),
            account: address.account().map(Into::into),
            chat: address.chat().into(),
            thread: address.thread().map(Into::into),
            is_open: false,
            reason: None,
            unanswered: 0,
            missed: 0,
            counter: None,
            is_by_program: false,
        }
    }

    pub(super) fn address(&self) -> Address {
        let mut address = Address::new(&self.platform, &self.chat);
        if let Some(account) = &self.account {
            address = address.with_account(account);
        }
        match &self.thread {
            Some(thread) => address.with_thread(thread),
            None => address,
        }
    }

    /// The chat, as staff read it.
    pub(super) fn name(&self) -> String {
        match &self.thread {
            Some(thread) => format!("{} {} #{thread}", self.channel, self.chat),
            None => format!("{} {}", self.channel, self.chat),
        }
    }

    fn key(&self) -> String {
        chat_key(&self.address(), None)
    }
}

/// The pauses and relays in a store. It [erases](Erase) a chat's without a layer, as is needed
/// after handoffs have been turned off.
#[derive(Clone)]
pub struct HandoffRecords(Arc<dyn RecordStore>);

debug_fields!(HandoffRecords);

impl HandoffRecords {
    /// Those in `store`.
    pub fn new(store: impl RecordStore) -> Self {
        Self(Arc::new(store))
    }

    /// The chat's pause, also if its time is over.
    pub(super) async fn pause(&self, chat: &Address) -> Result<Option<Pause>, Error> {
        let stored = self.0.get(PAUSES, &chat_key(chat, None)).await?;
        Ok(stored.as_ref().and_then(decode))
    }

    pub(super) async fn live_pause(&self, chat: &Address) -> Result<Option<Pause>, Error> {
        self.if_live(self.pause(chat).await?).await
    }

    pub(super) async fn has_time_left(&self, pause: &Pause) -> Result<bool, Error> {
        Ok(self.0.get(TIMERS, &pause.id).await?.is_some())
    }

    async fn if_live(&self, pause: Option<Pause>) -> Result<Option<Pause>, Error> {
        match pause {
            Some(pause) if self.has_time_left(&pause).await? => Ok(Some(pause)),
            _ => Ok(None),
        }
    }

    pub(super) async fn restart_timer(&self, pause: &Pause, limit: Duration) -> Result<(), Error> {
        let running = Some(Bytes::from_static(b"1"));
        self.0.set(TIMERS, &pause.id, running, Some(limit)).await
    }

    /// Stores `pause`, unless its chat has a live one, which it then gives.
    pub(super) async fn begin(
        &self,
        pause: &Pause,
        limit: Duration,
    ) -> Result<Option<Pause>, Error> {
        let key = pause.key();
        for _ in 0..MAX_CONFLICTS {
            let stored = self.0.get(PAUSES, &key).await?;
            if let Some(earlier) = self.if_live(stored.as_ref().and_then(decode)).await? {
                return Ok(Some(earlier));
            }
            self.restart_timer(pause, limit).await?;
            if self.swap(&key, stored, Some(pause), limit).await? {
                return Ok(None);
            }
        }
        Err(kept_changing())
    }

    /// Changes `pause` as it is stored now, and gives the result.
    pub(super) async fn update(
        &self,
        pause: &Pause,
        limit: Duration,
        change: impl Fn(&mut Pause),
    ) -> Result<Option<Pause>, Error> {
        let changed = |mut pause| {
            change(&mut pause);
            Some(pause)
        };
        self.replace(pause, limit, changed).await
    }

    pub(super) async fn end(&self, pause: &Pause) -> Result<(), Error> {
        self.replace(pause, KEEP, |_| None).await?;
        self.0.set(TIMERS, &pause.id, None, None).await
    }

    /// It never brings back a pause that has ended or was erased, nor touches a later one.
    async fn replace(
        &self,
        pause: &Pause,
        limit: Duration,
        by: impl Fn(Pause) -> Option<Pause>,
    ) -> Result<Option<Pause>, Error> {
        for _ in 0..MAX_CONFLICTS {
            let Some((stored, now)) = self.reload(pause).await? else {
                return Ok(None);
            };
            let new = by(now);
            if self
                .swap(&pause.key(), Some(stored), new.as_ref(), limit)
                .await?
            {
                return Ok(new);
            }
        }
        Err(kept_changing())
    }

    pub(super) async fn reload(&self, pause: &Pause) -> Result<Option<(Bytes, Pause)>, Error> {
        let stored = self.0.get(PAUSES, &pause.key()).await?;
        let now = stored.as_ref().and_then(decode);
        Ok(stored.zip(now.filter(|now| now.id == pause.id)))
    }

    async fn swap(
        &self,
        key: &str,
        stored: Option<Bytes>,
        pause: Option<&Pause>,
        limit: Duration,
    ) -> Result<bool, Error> {
        let value = pause.map(|pause| format::encode(pause).into());
        let ttl = Some(limit.saturating_add(KEEP));
        (self.0.compare_and_swap(PAUSES, key, stored, value, ttl)).await
    }

    /// Makes a reply to the message `id` of `staff` an answer to the chat of `pause`.
    pub(super) async fn add_relay(
        &self,
        (staff, id): (&Address, &str),
        pause: &Pause,
        limit: Duration,
    ) -> Result<(), Error> {
        self.put_relay(relay_key(staff, id), pause, limit).await
    }

    async fn put_relay(&self, relay: String, pause: &Pause, limit: Duration) -> Result<(), Error> {
        let (chat, ttl) = (pause.key(), Some(limit.saturating_add(KEEP)));
        // The index first, so that an erase finds all that a crash leaves.
        let (index, value) = (format!("{chat}{relay}"), Some(relay.clone().into()));
        self.0.set(RELAY_INDEX, &index, value, ttl).await?;
        let value = format!("{} {chat}", pause.id);
        self.0.set(RELAYS, &relay, Some(value.into()), ttl).await
    }

    /// What is stored of the message `id` of `staff`, if it is a relay.
    pub(super) async fn relay(&self, staff: &Address, id: &str) -> Result<Option<String>, Error> {
        let chat = self.0.get(RELAYS, &relay_key(staff, id)).await?;
        Ok(chat.as_ref().map(text))
    }

    /// The pause that a relay is from, if it lasts. A closed case stays closed in a later pause.
    pub(super) async fn pause_of(&self, relay: &str) -> Result<Option<Pause>, Error> {
        let (id, chat) = relay.split_once(' ').unwrap_or_default();
        let pause = self.0.get(PAUSES, chat).await?.as_ref().and_then(decode);
        self.if_live(pause.filter(|pause| pause.id == id)).await
    }

    /// Carries the pause and the relays of the chat `from` over to its new address.
    pub(super) async fn move_chat(
        &self,
        from: &str,
        to: &Address,
        limit: Duration,
    ) -> Result<(), Error> {
        let mut old = Pause::new("", to);
        old.chat = from.into();
        let Some(mut pause) = self.pause(&old.address()).await? else {
            return Ok(());
        };
        pause.chat = to.chat().into();
        self.swap(&pause.key(), None, Some(&pause), limit).await?;
        self.drain_index(&old.key(), Some((&pause, limit))).await?;
        self.0.set(PAUSES, &old.key(), None, None).await
    }

    /// Gives the relays under `prefix` to `heir`, or else removes them.
    async fn drain_index(
        &self,
        prefix: &str,
        heir: Option<(&Pause, Duration)>,
    ) -> Result<(), Error> {
        let mut after = None;
        loop {
            let page = self.0.list(RELAY_INDEX, prefix, after.as_deref(), PAGE);
            let page = page.await?;
            for (index, relay) in &page {
                let relay = text(relay);
                match heir {
                    Some((pause, limit)) if self.is_from(&relay, pause).await? => {
                        self.put_relay(relay, pause, limit).await?;
                    }
                    _ => self.0.set(RELAYS, &relay, None, None).await?,
                }
                self.0.set(RELAY_INDEX, index, None, None).await?;
            }
            if page.len() < PAGE {
                return Ok(());
            }
            after = page.last().map(|(index, _)| index.clone());
        }
    }

    async fn is_from(&self, relay: &str, pause: &Pause) -> Result<bool, Error> {
        let stored = self.0.get(RELAYS, relay).await?;
        Ok(stored.is_some_and(|it| it.starts_with(pause.id.as_bytes())))
    }

    /// Adds to a counter, and gives this hour's sum.
    pub(super) async fn count(&self, key: &str, amount: u32) -> Result<i64, Error> {
        self.0.add(COUNTERS, key, amount.into(), Some(HOUR)).await
    }

    pub(super) async fn clear_count(&self, key: &str) -> Result<(), Error> {
        self.0.set(COUNTERS, key, None, None).await
    }

    /// The id that `staff` has now, if it has changed.
    pub(super) async fn staff_move(&self, staff: &Address) -> Result<Option<String>, Error> {
        let moved = self.0.get(MOVES, &relay_key(staff, "")).await?;
        Ok(moved.as_ref().map(text))
    }

    pub(super) async fn move_staff(&self, staff: &Address, to: &str) -> Result<(), Error> {
        let to = Some(to.to_owned().into());
        self.0.set(MOVES, &relay_key(staff, ""), to, None).await
    }
}

impl Erase for HandoffRecords {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let prefix = chat_prefix(chat);
            self.0.remove_all(PAUSES, &prefix).await?;
            self.drain_index(&prefix, None).await
        })
    }
}

/// A digest, since an erase must leave no id and yet not refill a flooder's share.
pub(super) fn counter_key(parts: &[&str]) -> String {
    let digest = Sha256::digest(parts.join(":"));
    String::from_iter(digest[..16].iter().map(|byte| format!("{byte:02x}")))
}

/// A message's id is unique in its chat, whatever its thread.
fn relay_key(staff: &Address, id: &str) -> String {
    serde_json::Value::from([staff.channel(), staff.chat(), id].as_slice()).to_string()
}

fn text(stored: &Bytes) -> String {
    String::from_utf8_lossy(stored).into_owned()
}

/// A record that cannot be read must not leave its chat with nobody to answer.
fn decode(stored: &Bytes) -> Option<Pause> {
    let lost = |error: &_| tracing::error!(target: LOG, %error, "the bot takes a chat back");
    format::decode("handoff", stored).inspect_err(lost).ok()
}

fn kept_changing() -> Error {
    Error::new("a chat's handoff kept changing")
}
