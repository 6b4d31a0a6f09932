use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tower::Layer;

use super::{HumanDelay, service::Pacing};
use crate::util::Tickets;

const NATURAL_MIN: Duration = Duration::from_millis(800);
const NATURAL_MAX: Duration = Duration::from_millis(2_500);

/// Pauses between blocks. The [module](super) says when to use it, with an example.
#[derive(Clone, Debug)]
pub struct HumanDelayLayer(Arc<Pacing>);

impl HumanDelayLayer {
    /// Never waits.
    pub fn off() -> Self {
        Self::custom(Duration::ZERO, Duration::ZERO)
    }

    /// Waits from 800 to 2,500 ms, uniformly.
    pub fn natural() -> Self {
        Self::custom(None, None)
    }

    /// Waits from `min` to `max`, uniformly. A bound of `None` is the natural one, and if `max` is
    /// not above `min` the wait is `min`.
    pub fn custom(min: impl Into<Option<Duration>>, max: impl Into<Option<Duration>>) -> Self {
        let min = min.into().unwrap_or(NATURAL_MIN);
        let max = max.into().unwrap_or(NATURAL_MAX).max(min);
        Self(Arc::new(Pacing {
            min,
            max,
            random: Mutex::default(),
            order: Tickets::default(),
        }))
    }

    /// Makes the waits repeatable.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self(Arc::new(Pacing {
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            order: self.0.order.clone(),
            ..*self.0
        }))
    }
}

impl<S> Layer<S> for HumanDelayLayer {
    type Service = HumanDelay<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HumanDelay {
            inner,
            pacing: self.0.clone(),
        }
    }
}
