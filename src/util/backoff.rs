use std::time::Duration;

/// An exponential delay: `min_delay × 2^(attempt−1)`, with jitter, never above `max_delay`.
///
/// ```
/// use std::time::Duration;
/// use tower_reply::retry::Backoff;
///
/// let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30)).with_jitter(0.5);
/// assert_eq!(backoff.delay(3, 0.5), Duration::from_secs(4));
/// assert_eq!(backoff.delay(3, 1.0), Duration::from_secs(6));
/// assert_eq!(backoff.delay(9, 1.0), Duration::from_secs(30));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    pub(crate) min_delay: Duration,
    pub(crate) max_delay: Duration,
    jitter: f64,
}

impl Backoff {
    /// Doubles from `min_delay` up to `max_delay`, without jitter.
    pub fn new(min_delay: Duration, max_delay: Duration) -> Self {
        Self {
            min_delay,
            max_delay,
            jitter: 0.0,
        }
    }

    /// Moves each delay up or down by as much as this fraction of it, from 0 to 1.
    #[must_use]
    pub fn with_jitter(mut self, jitter: f64) -> Self {
        self.jitter = within_unit(jitter);
        self
    }

    /// The delay after failed attempt number `attempt`, counted from 1. `random` is uniform from 0
    /// to 1, and 0.5 means no jitter.
    pub fn delay(&self, attempt: u32, random: f64) -> Duration {
        let doubled = 2_u32
            .checked_pow(attempt.saturating_sub(1))
            .unwrap_or(u32::MAX);
        let plain = self.min_delay.saturating_mul(doubled).min(self.max_delay);
        let factor = 1.0 + self.jitter * (2.0 * within_unit(random) - 1.0);
        Duration::try_from_secs_f64(plain.as_secs_f64() * factor)
            .map_or(self.max_delay, |delay| delay.min(self.max_delay))
    }
}

fn within_unit(value: f64) -> f64 {
    if value.is_nan() {
        0.0
    } else {
        value.clamp(0.0, 1.0)
    }
}
