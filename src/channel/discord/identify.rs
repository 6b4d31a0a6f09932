//! Starting a session. Discord resets the token of a bot that starts 1,000 in a day.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

const GUILDS: u32 = 1;
const GUILD_MESSAGES: u32 = 1 << 9;
const DIRECT_MESSAGES: u32 = 1 << 12;
const MESSAGE_CONTENT: u32 = 1 << 15;

/// Discord takes one identify in five seconds.
const SHORTEST_GAP: Duration = Duration::from_secs(5);
/// After a burst of ten, one in two minutes makes 730 in a day.
const SUSTAINED_GAP: Duration = Duration::from_secs(120);
const BURST: u32 = 10;
/// Left unused of the daily allowance, for other processes with the same token.
const RESERVE: u64 = 10;

pub(super) fn intents(message_content: bool) -> u32 {
    GUILDS | GUILD_MESSAGES | DIRECT_MESSAGES | (u32::from(message_content) * MESSAGE_CONTENT)
}

pub(super) fn frame(token: &str, intents: u32) -> Value {
    let library = env!("CARGO_PKG_NAME");
    json!({ "op": 2, "d": {
        "token": token,
        "intents": intents,
        "properties": { "os": std::env::consts::OS, "browser": library, "device": library },
    } })
}

/// The wait that the `session_start_limit` of `GET /gateway/bot` calls for. Unlike [`Pace`] it
/// also counts the sessions of other processes.
pub(super) fn wait_for_allowance(limit: &Value) -> Option<Duration> {
    let is_spent = limit["remaining"].as_u64()? <= RESERVE;
    let reset_after = Duration::from_millis(limit["reset_after"].as_u64().unwrap_or_default());
    is_spent.then_some(reset_after.max(SHORTEST_GAP))
}

/// Spaces out this process's identifies.
pub(super) struct Pace {
    /// When the next one may be sent.
    pub(super) earliest: Instant,
    /// When the identifies so far would have ended, had they been spaced at the sustained rate.
    paid_off: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            earliest: now,
            paid_off: now,
        }
    }

    pub(super) fn record(&mut self, now: Instant) {
        self.paid_off = self.paid_off.max(now) + SUSTAINED_GAP;
        let overdrawn = (self.paid_off - now).saturating_sub(SUSTAINED_GAP * (BURST - 1));
        self.earliest = now + overdrawn.max(SHORTEST_GAP);
    }
}
