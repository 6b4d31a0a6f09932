use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Buf;
use http_body::{Body, Frame, SizeHint};
use pin_project::{pin_project, pinned_drop};

use super::{BodyBudget, Reservation};
use crate::message::BoxError;

/// A body whose bytes count against a [`BodyBudget`] as they are read. If it is refused, it fails
/// with [`NoRoom`](super::NoRoom).
#[pin_project(PinnedDrop)]
#[derive(Debug)]
pub struct CountedBody<B> {
    #[pin]
    inner: B,
    reservation: Reservation,
}

impl<B: Body> CountedBody<B> {
    /// For a body that other code reads. To read one whole, use [`BodyLimits`](super::BodyLimits).
    pub fn new(inner: B, budget: &BodyBudget) -> (Self, Reservation) {
        let reservation = budget.register(inner.size_hint().lower());
        let held = reservation.clone();
        (Self { inner, reservation }, held)
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for CountedBody<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let this = self.project();
        let poll = this.inner.poll_frame(cx).map_err(Into::into);
        match &poll {
            Poll::Pending => this.reservation.wait(cx.waker()),
            Poll::Ready(Some(Ok(frame))) => {
                let bytes = frame.data_ref().map_or(0, Buf::remaining);
                this.reservation.grow(bytes)
            }
            Poll::Ready(_) => this.reservation.finish(),
        }?;
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

#[pinned_drop]
impl<B> PinnedDrop for CountedBody<B> {
    fn drop(self: Pin<&mut Self>) {
        // No reader is left to tell of a refusal.
        let _ = self.reservation.finish();
    }
}
