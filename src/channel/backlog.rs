//! Offers a socket's messages to the bot apart from the connection, which must not wait for it.

use std::{sync::Mutex, time::Duration};

use tokio::time::sleep;

use super::Health;
use crate::{message::Error, retry::Backoff, util::lock};

/// How many messages may wait.
pub(super) const CAPACITY: usize = 256;

/// Offers a message until the bot takes it.
pub(super) async fn offer<F>(problems: &Problems, accept: impl Fn() -> F)
where
    F: Future<Output = Result<(), Error>>,
{
    let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
    let mut refusals = 0_u32;
    while let Err(error) = accept().await {
        let problem = format!("the bot takes no messages: {error:#}");
        refusals = refusals.saturating_add(1);
        if refusals.is_power_of_two() {
            tracing::warn!(refusals, "{problem}");
        }
        problems.set_bot(Some(problem));
        sleep(backoff.delay(refusals, 0.5)).await;
    }
    if refusals > 0 {
        problems.set_bot(None);
    }
}

/// Shows the problems of the connection and of the bot on one gauge, so that the recovery of one
/// does not hide the other.
pub(super) struct Problems {
    health: Health,
    current: Mutex<[Option<String>; 2]>,
}

impl Problems {
    pub(super) fn new(health: Health) -> Self {
        Self {
            health,
            current: Mutex::default(),
        }
    }

    pub(super) fn set_connection(&self, problem: Option<String>) {
        self.set(0, problem);
    }

    fn set_bot(&self, problem: Option<String>) {
        self.set(1, problem);
    }

    fn set(&self, side: usize, problem: Option<String>) {
        let mut current = lock(&self.current);
        current[side] = problem;
        match current.iter().flatten().next() {
            Some(problem) => self.health.set_down(problem),
            None => self.health.set_up(),
        }
    }
}
