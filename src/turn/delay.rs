//! Tells a chat that its answer is late, while the turn goes on.

use std::{future::pending, pin::pin, time::Duration};

use futures::future::{Either, join, select};
use tokio::time::{Instant, sleep};

use super::{Record, Turn};

const CHECKPOINT: &str = "delay-notice";
/// How often a turn that is late looks for signs of trouble.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Signs that a turn's model is down, and not only slow. Providers, Retry and Failover report them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelTrouble {
    first_failure: Option<Instant>,
    is_unanswered: bool,
}

impl ModelTrouble {
    /// Reports that a call has failed, or that no target can be called yet.
    pub fn report_failure(turn: &Turn) {
        turn.update(|trouble: &mut Self| *trouble.first_failure.get_or_insert_with(Instant::now));
    }

    /// Reports whether a server that normally responds at once has yet to respond.
    pub fn report_unanswered(turn: &Turn, is_unanswered: bool) {
        turn.update(|trouble: &mut Self| trouble.is_unanswered = is_unanswered);
    }

    /// When the first failure of this run was reported.
    pub fn first_failure(turn: &Turn) -> Option<Instant> {
        turn.get::<Self>()?.first_failure
    }

    fn is_reported(self) -> bool {
        self.first_failure.is_some() || self.is_unanswered
    }
}

/// On a turn whose chat is to be [told](with_delay_notice) if its answer is late. An inbox inserts
/// it, since only then is the message sure to be answered.
#[derive(Clone, Copy, Debug)]
pub struct DelayNotice {
    after: Duration,
    needs_trouble: bool,
}

impl DelayNotice {
    /// It is due this long after the turn's start, if there is [`ModelTrouble`].
    pub fn on_trouble_after(after: Duration) -> Self {
        Self {
            after,
            needs_trouble: true,
        }
    }

    /// It is due this long after the turn's start. This is for a message that has failed before.
    pub fn after(after: Duration) -> Self {
        Self {
            after,
            needs_trouble: false,
        }
    }

    /// Whether a turn's record shows that a run has sent it.
    pub fn is_in(record: &Record) -> bool {
        record.checkpoints.contains_key(CHECKPOINT)
    }

    /// Takes that out of the record, for a turn that begins a new wait.
    pub fn forget(record: &mut Record) {
        record.checkpoints.remove(CHECKPOINT);
    }

    async fn due(self, turn: &Turn) {
        sleep(self.after).await;
        while self.needs_trouble && !turn.get().is_some_and(ModelTrouble::is_reported) {
            sleep(CHECK_INTERVAL).await;
        }
        if turn.checkpoint(CHECKPOINT).is_some() {
            pending().await
        }
    }
}

/// Waits for `answer`, and runs `send_notice` if the turn's [`DelayNotice`] falls due meanwhile, as
/// [`DeliverLayer`](crate::DeliverLayer) does.
///
/// A message gets one notice at most, also through crashes. The answer is held back until the
/// notice has gone, so that it cannot arrive first.
pub async fn with_delay_notice<T, N>(
    turn: &Turn,
    answer: impl Future<Output = T>,
    send_notice: impl FnOnce() -> N,
) -> T
where
    N: Future<Output = ()>,
{
    let answer = pin!(answer);
    let Some(notice) = turn.get::<DelayNotice>() else {
        return answer.await;
    };
    let answer = match select(answer, Box::pin(notice.due(turn))).await {
        Either::Left((answer, _)) => return answer,
        Either::Right(((), answer)) => answer,
    };
    // Boxed, so that every turn's future does not carry room for this rare work.
    let notice = Box::pin(async {
        if turn.save_checkpoint(CHECKPOINT, "").await.is_ok() {
            send_notice().await;
        }
    });
    join(answer, notice).await.0
}
