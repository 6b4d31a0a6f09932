use std::{
    future::{pending, poll_fn},
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    task::Poll,
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tower::Service;

use super::LOG;
use crate::{
    message::{Action, Address, BoxError, Delivery, SendError, SendErrorKind},
    turn::{Turn, while_leased},
    util::call_ready,
};

/// How long a reply waits for a typing request that is still on its way.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Keeps a chat's typing sign on.
pub(super) struct Typing<'a> {
    address: &'a Address,
    turn: &'a Turn,
    in_flight: AtomicBool,
}

impl<'a> Typing<'a> {
    pub(super) fn new(address: &'a Address, turn: &'a Turn) -> Self {
        Self {
            address,
            turn,
            in_flight: AtomicBool::new(false),
        }
    }

    /// Sends the sign after `delay` and then every `interval`. It never resolves; drop it.
    pub(super) async fn keep_on<K>(
        &self,
        mut sink: K,
        delay: Duration,
        interval: Duration,
    ) -> std::convert::Infallible
    where
        K: Service<Delivery, Error: Into<BoxError>> + Clone,
    {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        while !self.turn.is_stopped() {
            self.in_flight.store(true, Ordering::Relaxed);
            let sign =
                Delivery::action(self.address.clone(), Action::Typing).with_turn(self.turn.clone());
            let failure = {
                let call = pin!(async { call_ready(&mut sink, sign).await.map(drop) });
                while_leased(self.turn.journal(), call).await.err()
            };
            self.in_flight.store(false, Ordering::Relaxed);

            let mut wait = interval;
            if let Some(error) = failure {
                tracing::debug!(target: LOG, error = format_args!("{error:#}"), "could not show typing");
                // An instance whose readiness failed may still hold capacity that the reply needs.
                sink = sink.clone();
                match error.find::<SendError>() {
                    Some(error) if error.kind() == SendErrorKind::Unsupported => break,
                    Some(error) => wait = wait.max(error.retry_after().unwrap_or_default()),
                    None => {}
                }
            }
            sleep(wait).await;
        }
        pending().await
    }

    /// Waits for a typing request in flight. If it arrived after the reply, the sign would stay on.
    ///
    /// This needs no waker of its own: [`keep_on`](Self::keep_on) is polled just before it, by the
    /// same task.
    pub(super) async fn wait_for_request(&self) {
        if self.in_flight.load(Ordering::Relaxed) {
            let finished = poll_fn(|_| {
                if self.in_flight.load(Ordering::Relaxed) {
                    Poll::Pending
                } else {
                    Poll::Ready(())
                }
            });
            let _ = timeout(LONGEST_WAIT, pin!(finished)).await;
        }
    }
}
