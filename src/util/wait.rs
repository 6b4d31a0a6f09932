use std::{future::poll_fn, pin::pin};

use crate::{
    message::{Cancelled, Error},
    turn::Turn,
};

/// Runs `work`, and calls `release` if it has to wait.
///
/// A service that was polled ready may hold a permit that other requests need. This keeps the
/// permit through work that ends at once, and gives it back before any wait.
pub async fn release_if_waiting<F: Future>(work: F, release: impl FnOnce()) -> F::Output {
    let (mut work, mut release) = (pin!(work), Some(release));
    poll_fn(|cx| {
        let poll = work.as_mut().poll(cx);
        if poll.is_pending()
            && let Some(release) = release.take()
        {
            release();
        }
        poll
    })
    .await
}

/// Runs `wait`, or gives [`Cancelled`] as soon as `turn` is stopped.
pub async fn unless_stopped(
    turn: Option<&Turn>,
    wait: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    match turn {
        Some(turn) => turn
            .unless_stopped(wait)
            .await
            .unwrap_or_else(|| Err(Error::new(Cancelled))),
        None => wait.await,
    }
}
