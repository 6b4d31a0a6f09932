use std::time::{self, Duration, SystemTime};

use tokio::time::Instant;

/// A wall clock that runs with tokio's clock, so that a paused test drives it.
#[derive(Clone, Copy, Debug)]
pub struct WallClock {
    start: (SystemTime, Instant),
    /// The start on the clock that no test can pause, if this one follows the system's.
    real_start: Option<time::Instant>,
}

impl WallClock {
    /// Follows the system's clock, also when that is set.
    pub fn system() -> Self {
        Self {
            real_start: Some(time::Instant::now()),
            ..Self::starting_at(SystemTime::now())
        }
    }

    /// Runs on from `now`, whatever the system's clock says.
    pub fn starting_at(now: SystemTime) -> Self {
        Self {
            start: (now, Instant::now()),
            real_start: None,
        }
    }

    /// The time.
    pub fn now(&self) -> SystemTime {
        let now = self.start.0 + self.start.1.elapsed();
        let Some(real_start) = self.real_start else {
            return now;
        };
        // The system's clock jumps when it is set, or after a suspend. Only whole seconds of that
        // count, so that the time between two readings adds no noise to a paused test.
        let whole = |jump: Duration| Duration::from_secs(jump.as_secs());
        match SystemTime::now().duration_since(self.start.0 + real_start.elapsed()) {
            Ok(ahead) => now + whole(ahead),
            Err(behind) => now - whole(behind.duration()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_jump_of_the_system_clock() {
        let (hour, now) = (Duration::from_secs(3_600), SystemTime::now());
        for wrong_start in [now - hour, now + hour] {
            let mut clock = WallClock::system();
            clock.start.0 = wrong_start;
            let error = clock.now().duration_since(now);
            assert!(error.unwrap_or_else(|error| error.duration()) < hour / 60);
        }
    }
}
