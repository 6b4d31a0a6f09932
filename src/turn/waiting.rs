use std::time::Duration;

use tokio::time::Instant;

use super::Turn;

/// The time that a turn has spent in a queue, as for a model. It is not the model's time, so Failover
/// blames no key for it, and it does not count towards the [time limit](super::with_time_limit).
///
/// The turn waits for as long as one of these lives.
#[derive(Debug)]
#[must_use = "dropping it ends the wait"]
pub struct WaitingTime(Turn);

#[derive(Clone, Copy, Default)]
struct Waits {
    past: Duration,
    open: usize,
    /// When the first of the open waits began.
    since: Option<Instant>,
}

impl WaitingTime {
    /// Starts a wait.
    pub fn start(turn: &Turn) -> Self {
        turn.update(|waits: &mut Waits| {
            waits.open += 1;
            waits.since.get_or_insert_with(Instant::now);
        });
        Self(turn.clone())
    }

    /// Whether `turn` is waiting now.
    pub fn is_running(turn: &Turn) -> bool {
        turn.get().is_some_and(|waits: Waits| waits.open > 0)
    }

    /// How long `turn` has waited so far. Waits that overlap count once.
    pub fn of(turn: &Turn) -> Duration {
        let waits: Waits = turn.get().unwrap_or_default();
        waits.past + waits.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for WaitingTime {
    fn drop(&mut self) {
        self.0.update(|waits: &mut Waits| {
            waits.open = waits.open.saturating_sub(1);
            if let Some(since) = waits.since.take_if(|_| waits.open == 0) {
                waits.past += since.elapsed();
            }
        });
    }
}
