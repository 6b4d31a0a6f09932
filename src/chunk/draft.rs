use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, Sleep, sleep};

use crate::{message::Text, util::after};

/// The message that is being grown by edits, and the pace of those edits.
pub(super) struct Drafting {
    interval: Duration,
    next_request: Option<Pin<Box<Sleep>>>,
    pub(super) open: Option<Draft>,
    /// The platform gave no id to edit by, so the rest goes out in whole messages.
    pub(super) abandoned: bool,
}

pub(super) struct Draft {
    pub(super) message_id: Arc<str>,
    pub(super) index: usize,
    pub(super) shown: Text,
    pub(super) source: String,
}

impl Drafting {
    pub(super) fn new(interval: Duration) -> Self {
        // A floor, since an unchanged preview is looked at again after each interval.
        Self {
            interval: interval.max(Duration::from_millis(50)),
            next_request: None,
            open: None,
            abandoned: false,
        }
    }

    /// Ready once the platform's rate allows another request.
    pub(super) fn poll_pace(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(timer) = &mut self.next_request {
            ready!(timer.poll_unpin(cx));
        }
        Poll::Ready(())
    }

    /// Starts the wait for the next request, which lasts at least `floor`.
    pub(super) fn rest(&mut self, floor: Duration) {
        let wait = self.interval.max(floor);
        let timer = self
            .next_request
            .get_or_insert_with(|| Box::pin(sleep(wait)));
        timer.as_mut().reset(after(Instant::now(), wait));
    }
}
