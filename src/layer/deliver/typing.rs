use std::{future::pending, pin::pin, time::Duration};

use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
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
    /// Held while a request is on its way.
    in_flight: Mutex<()>,
}

impl<'a> Typing<'a> {
    pub(super) fn new(address: &'a Address, turn: &'a Turn) -> Self {
        Self {
            address,
            turn,
            in_flight: Mutex::new(()),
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
            let sign =
                Delivery::action(self.address.clone(), Action::Typing).with_turn(self.turn.clone());
            let failure = {
                let _in_flight = self.in_flight.lock().await;
                let call = pin!(async { call_ready(&mut sink, sign).await.map(drop) });
                while_leased(self.turn.journal(), call).await.err()
            };

            let mut wait = interval;
            if let Some(error) = failure {
                tracing::debug!(target: LOG, error = format_args!("{error:#}"), "could not show typing");
                // An instance whose readiness failed may still hold capacity that the reply needs.
                sink = sink.clone();
                match error.find::<SendError>() {
                    // Discord counts refused requests towards a ban.
                    Some(error) if error.is_permanent() => break,
                    Some(error) if error.kind() == SendErrorKind::BadCredentials => break,
                    Some(error) => wait = wait.max(error.retry_after().unwrap_or_default()),
                    None => {}
                }
            }
            sleep(wait).await;
        }
        pending().await
    }

    /// Waits for a typing request in flight. If it arrived after the reply, the sign would stay on.
    pub(super) async fn wait_for_request(&self) {
        if self.in_flight.try_lock().is_err() {
            let _ = timeout(LONGEST_WAIT, self.in_flight.lock()).await;
        }
    }
}
