//! Keeps one sender or one chat from filling the inbox.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use super::{
    Insertion, LOG, NewEntry, Share, format::Messages, policy::Policy, stored::notice_for,
};
use crate::{
    message::{Inbound, Intent, Notice},
    state::chat_key,
    util::{DedupeKey, lock},
};

/// The room past a share for what is no message, such as the news that a chat has moved. A `/stop`
/// gets as much again, so that it still fits when that is used up.
const SPARE: usize = 16;
/// A small capacity cuts no share below this, since a person may send so many.
const LEAST_CUT_SHARE: usize = 100;
/// A flood that lasts longer than this gets another notice.
const TOLD_FOR: Duration = Duration::from_secs(3_600);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// The share that `message` has to fit in, and the inbox's capacity for it.
pub(super) fn limits_for(message: &Inbound, policy: &Policy) -> (Share, usize) {
    let within = |share: usize, quarters: usize| match share {
        usize::MAX => share,
        _ => share.min((policy.capacity / 4 * quarters).max(LEAST_CUT_SHARE)),
    };
    // Otherwise a small inbox would be full before a share is.
    let (per_sender, per_chat) = (
        within(policy.max_per_sender, 2),
        within(policy.max_per_chat, 3),
    );
    let (spare, per_chat) = match message.intent() {
        // Other people's messages must not keep a sender from stopping their own.
        Intent::Stop => (2 * SPARE, usize::MAX),
        _ if message.is_send() => (0, per_chat.saturating_add(SPARE)),
        _ if !message.expects_reply() => (SPARE, per_chat.saturating_add(SPARE)),
        _ => (0, per_chat),
    };
    let per_sender = per_sender.saturating_add(spare);
    let share = Share::new(sender_of(message), per_sender, per_chat);
    let capacity = match message.intent() {
        Intent::Stop => policy.capacity.saturating_add(spare),
        _ => policy.capacity,
    };
    (share, capacity)
}

/// Senders without an id have one share in each chat. The program has one, so that a mailing leaves
/// room for people's messages. Staff may have the id of someone on this platform.
fn sender_of(message: &Inbound) -> String {
    let address = message.address();
    match message.sender().id() {
        id if message.is_send() => serde_json::json!(["send", id]).to_string(),
        "" => chat_key(address, None),
        id => serde_json::json!([address.channel(), address.account(), id]).to_string(),
    }
}

/// The entry that tells of the drop of `message`. Its key makes the store take it only once for a
/// sender, or for a chat if that is what is full. Talk that was not for the bot gets none.
pub(super) fn notice_entry(message: &Inbound, refusal: Insertion) -> Option<NewEntry> {
    let is_for_bot = match message.command() {
        Some(command) if command.is_for_another_bot() => false,
        _ => !message.is_group() || message.mentions_bot() || message.intent() != Intent::Chat,
    };
    if !is_for_bot || !message.expects_reply() || message.sender().is_bot() {
        return None;
    }
    let chat = chat_key(message.address(), None);
    let told = match refusal {
        Insertion::ChatFull => chat.clone(),
        _ => sender_of(message),
    };
    let key = DedupeKey::from_fields([Some("flooded"), Some(&*told)]);
    let notice = Messages::of(&notice_for(message, Notice::Flooded)).encode();
    Some(NewEntry::new(chat, notice).with_key(key, TOLD_FOR))
}

/// Logs dropped messages, without a line for each.
#[derive(Default)]
pub(super) struct DropLog(Mutex<Drops>);

#[derive(Default)]
struct Drops {
    logged_at: Option<Instant>,
    since_then: u64,
}

impl DropLog {
    pub(super) fn count(&self, message: &Inbound, refusal: Insertion) {
        let mut drops = lock(&self.0);
        drops.since_then += 1;
        if drops
            .logged_at
            .is_some_and(|at| at.elapsed() < LOG_INTERVAL)
        {
            return;
        }
        drops.logged_at = Some(Instant::now());
        let dropped = std::mem::take(&mut drops.since_then);
        drop(drops);
        let limit = match refusal {
            Insertion::ChatFull => "max_per_chat",
            _ => "max_per_sender",
        };
        let (chat, sender) = (message.address(), message.sender().id());
        tracing::warn!(target: LOG, %chat, sender, limit, dropped, "dropping messages past a share of the inbox");
    }
}
