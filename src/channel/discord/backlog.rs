//! Offers messages to the bot apart from the connection, whose heartbeat must not wait for it.

use std::{sync::Mutex, time::Duration};

use tokio::{sync::mpsc, time::sleep};

use super::{Discord, event::Received};
use crate::{
    channel::{Health, Intake},
    retry::Backoff,
    util::lock,
};

/// While this many messages wait, the socket is not read.
pub(super) const CAPACITY: usize = 256;

/// Offers each message in turn until the bot takes it.
pub(super) async fn feed(
    mut backlog: mpsc::Receiver<Received>,
    discord: &Discord,
    intake: &Intake,
    problems: &Problems,
) {
    let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
    while let Some(message) = backlog.recv().await {
        let mut refusals = 0_u32;
        while let Err(error) = intake.accept(message.to_inbound(discord)).await {
            let problem = format!("the bot takes no messages: {error:#}");
            refusals = refusals.saturating_add(1);
            if refusals.is_power_of_two() {
                tracing::warn!(refusals, waiting = backlog.len() + 1, "{problem}");
            }
            problems.set_bot(Some(problem));
            sleep(backoff.delay(refusals, 0.5)).await;
        }
        if refusals > 0 {
            problems.set_bot(None);
        }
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
