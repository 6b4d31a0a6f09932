use std::time::Duration;

use tokio::time::Instant;

/// Keeps the bot well under 120 frames a minute, whatever the server asks for.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);

/// Decides when to send a heartbeat, and when an unanswered one means a dead connection.
pub(super) struct Heartbeat {
    interval: Duration,
    next: Instant,
    requested: Option<Instant>,
    last_sent: Option<Instant>,
    is_answer_owed: bool,
}

impl Heartbeat {
    /// The first beat comes after the fraction `random` of the interval, so that the bots of a
    /// restarted gateway do not all beat together.
    pub(super) fn new(now: Instant, interval: Duration, random: f64) -> Self {
        let interval = interval.clamp(SHORTEST_GAP, LONGEST_INTERVAL);
        Self {
            interval,
            next: now + interval.mul_f64(random),
            requested: None,
            last_sent: None,
            is_answer_owed: false,
        }
    }

    pub(super) fn due(&self) -> Instant {
        self.requested.map_or(self.next, |at| at.min(self.next))
    }

    /// Records that the server asked for a heartbeat now.
    pub(super) fn request(&mut self, now: Instant) {
        self.requested = Some(self.last_sent.map_or(now, |last| last + SHORTEST_GAP));
    }

    /// Clears the pending heartbeat: the server acknowledged it, or the socket is not being read.
    pub(super) fn settle(&mut self) {
        self.is_answer_owed = false;
    }

    /// Records the beat that is due. `false` if the one before it was never answered.
    pub(super) fn beat(&mut self, now: Instant) -> bool {
        if now >= self.next {
            if self.is_answer_owed {
                return false;
            }
            self.is_answer_owed = true;
            self.next = now + self.interval;
        }
        self.requested = None;
        self.last_sent = Some(now);
        true
    }
}
