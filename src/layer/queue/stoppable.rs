use std::{future::poll_fn, pin::pin, task::Poll};

use futures::FutureExt;
use tower::ServiceExt;

use crate::{
    message::{FromOutcome, Inbound, Outcome},
    turn::Turn,
    util::BatchService,
};

/// Drops the call once `turn` is stopped, unless a layer below has promised to wind it down itself.
pub(super) fn stoppable<S: BatchService<Inbound>>(
    service: S,
    turn: Turn,
) -> impl BatchService<Inbound, Response = S::Response> {
    service.map_future(move |call| unless_stopped(call, turn.clone()))
}

async fn unless_stopped<T: FromOutcome, E>(
    call: impl Future<Output = Result<T, E>>,
    turn: Turn,
) -> Result<T, E> {
    let (mut call, mut stopped) = (pin!(call), turn.stopped());
    poll_fn(|cx| {
        let result = call.as_mut().poll(cx);
        if result.is_pending() && stopped.poll_unpin(cx).is_ready() && !turn.is_managed() {
            return Poll::Ready(Ok(T::from_outcome(Outcome::Cancelled)));
        }
        result
    })
    .await
}
