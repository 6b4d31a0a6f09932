use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::{LOG, mask::Masker, upstream::UpstreamBody};
use crate::{
    message::{Error, ErrorClass, LlmError},
    util::debug_fields,
    web::ReplayBody,
};

/// The body of a [`Proxy`](super::Proxy)'s response. Dropping it cancels the call to the provider.
///
/// It fails if the provider's breaks off or falls silent, so that the caller does not take a part of an
/// answer for the whole.
pub struct ProxyBody {
    ready: Bytes,
    rest: Rest,
    masker: Masker,
}

enum Rest {
    Upstream(ReplayBody<UpstreamBody>),
    Broken { class: ErrorClass, has_paused: bool },
    Nothing,
}

impl ProxyBody {
    pub(super) fn whole(body: Bytes) -> Self {
        Self {
            ready: body,
            rest: Rest::Nothing,
            masker: Masker::default(),
        }
    }

    pub(super) fn passing(body: ReplayBody<UpstreamBody>, masker: Masker) -> Self {
        Self {
            ready: Bytes::new(),
            rest: Rest::Upstream(body),
            masker,
        }
    }
}

impl Body for ProxyBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = self.get_mut();
        while this.ready.is_empty() {
            let body = match &mut this.rest {
                Rest::Upstream(body) => body,
                // hyper drops what it has not yet written when a body fails.
                Rest::Broken { has_paused, .. } if !*has_paused => {
                    *has_paused = true;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Rest::Broken { class, .. } => {
                    // The client's own words may hold a key.
                    let error = LlmError::new(*class, "the provider's answer broke off");
                    this.rest = Rest::Nothing;
                    return Poll::Ready(Some(Err(Error::new(error))));
                }
                Rest::Nothing => return Poll::Ready(None),
            };
            let mut data = Bytes::new();
            match ready!(Pin::new(&mut *body).poll_frame(cx)) {
                Some(Ok(frame)) => {
                    // Trailers stay behind, as most headers do.
                    data = frame.into_data().unwrap_or_default();
                    if body.is_end_stream() {
                        this.rest = Rest::Nothing;
                    }
                }
                Some(Err(error)) => {
                    let class = ErrorClass::of(&error);
                    tracing::warn!(target: LOG, %class, "an answer broke off after it had begun");
                    this.rest = Rest::Broken {
                        class,
                        has_paused: false,
                    };
                }
                None => this.rest = Rest::Nothing,
            }
            let is_last = !matches!(this.rest, Rest::Upstream(_));
            this.ready = this.masker.push(data, is_last);
        }
        Poll::Ready(Some(Ok(Frame::data(mem::take(&mut this.ready)))))
    }

    fn is_end_stream(&self) -> bool {
        self.ready.is_empty() && matches!(self.rest, Rest::Nothing)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::Upstream(body) => body.size_hint().exact(),
            Rest::Broken { .. } => None,
            Rest::Nothing => Some(0),
        };
        let held = (self.ready.len() + self.masker.held()) as u64;
        rest.map_or_else(SizeHint::new, |rest| {
            SizeHint::with_exact(rest.saturating_add(held))
        })
    }
}

debug_fields!(ProxyBody);
