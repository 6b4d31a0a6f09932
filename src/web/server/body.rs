use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body::{Body, Frame, SizeHint};
use http_body_util::Full;
use pin_project::pin_project;

use crate::util::body::ReadError;

/// The body of a server layer's response: the handler's, still streaming, or the layer's own.
#[pin_project]
#[derive(Debug)]
pub struct ResponseBody<B> {
    #[pin]
    inner: Option<B>,
    /// The layer's own body, if there is no inner one.
    own: Full<Bytes>,
}

impl<B> ResponseBody<B> {
    pub(crate) fn inner(body: B) -> Self {
        let (inner, own) = (Some(body), Full::default());
        Self { inner, own }
    }

    pub(crate) fn own(body: Bytes) -> Self {
        let (inner, own) = (None, Full::new(body));
        Self { inner, own }
    }
}

/// A response that says why the layer could not serve a request.
pub(crate) fn refusal<B>(status: StatusCode, reason: String) -> Response<ResponseBody<B>> {
    tracing::debug!(%status, reason, "refused a request");
    let mut response = Response::new(ResponseBody::own(reason.into()));
    *response.status_mut() = status;
    let text = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, text);
    response
}

/// A 503 that asks the sender to try again soon.
pub(crate) fn unavailable<B>(reason: String) -> Response<ResponseBody<B>> {
    let mut response = refusal(StatusCode::SERVICE_UNAVAILABLE, reason);
    let seconds = HeaderValue::from_static("5");
    response.headers_mut().insert(header::RETRY_AFTER, seconds);
    response
}

/// The response to a request whose body was not read.
pub(crate) fn unread<B>(error: &ReadError) -> Response<ResponseBody<B>> {
    match error {
        ReadError::NoRoom => unavailable(error.to_string()),
        _ => refusal(error.status(), error.to_string()),
    }
}

/// An empty body. tower-http's layers ask for one to answer by themselves.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::own(Bytes::new())
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        match this.inner.as_pin_mut() {
            Some(body) => body.poll_frame(cx),
            None => Pin::new(this.own).poll_frame(cx).map_err(|it| match it {}),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.own.is_end_stream() && self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let inner = self.inner.as_ref().map(B::size_hint);
        inner.unwrap_or_else(|| self.own.size_hint())
    }
}
