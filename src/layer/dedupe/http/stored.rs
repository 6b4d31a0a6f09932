//! A response as it is kept for the repeats of its request.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, stream};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody, combinators::UnsyncBoxBody};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::{
    message::BoxError,
    state::Base64,
    util::{after, body::is_event_stream},
    web::{ResponseBody, server::refusal},
};

/// Headers of the connection, which a repeat does not share.
const HOP_BY_HOP: [&str; 3] = ["connection", "keep-alive", "transfer-encoding"];

/// A handler's body, of which the start has been read and put back.
pub(super) type Resumed = UnsyncBoxBody<Bytes, BoxError>;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredResponse {
    /// The digest of the request's body.
    pub(super) fingerprint: String,
    status: u16,
    headers: Vec<(String, Base64)>,
    /// `None` if it could not be kept.
    body: Option<Base64>,
}

impl StoredResponse {
    /// Reads a response of up to `max_bytes` within `time`, and gives it back unchanged.
    pub(super) async fn capture<B>(
        fingerprint: String,
        response: Response<B>,
        max_bytes: usize,
        time: Duration,
    ) -> (Self, Response<ResponseBody<Resumed>>)
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let (head, body) = response.into_parts();
        let mut stored = Self {
            fingerprint,
            status: head.status.as_u16(),
            headers: Vec::new(),
            body: None,
        };
        let body = body.map_err(Into::into).boxed_unsync();
        let headers = head.headers.iter();
        let headers = headers.filter(|(name, _)| !HOP_BY_HOP.contains(&name.as_str()));
        let headers: Vec<_> = headers.collect();
        let size = headers
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len());
        let read = match max_bytes.checked_sub(size.sum()) {
            // Events are meant to arrive as they happen, so they are not held back.
            Some(room) if !is_event_stream(&head.headers) => read(body, room, time).await,
            _ => Err(body),
        };
        let body = match read {
            Ok(whole) => {
                let copy = |value: &HeaderValue| Base64(Bytes::copy_from_slice(value.as_bytes()));
                let headers = headers
                    .iter()
                    .map(|(name, value)| (name.to_string(), copy(value)));
                stored.headers = headers.collect();
                stored.body = Some(Base64(whole.clone()));
                ResponseBody::own(whole)
            }
            Err(resumed) => ResponseBody::inner(resumed),
        };
        (stored, Response::from_parts(head, body))
    }

    /// The response again, or a 410 if its body was not kept.
    pub(super) fn replay<B>(self) -> Response<ResponseBody<B>> {
        let (Some(Base64(body)), Ok(status)) = (self.body, StatusCode::from_u16(self.status))
        else {
            return not_kept(&format!(
                "its response, a {}, could not be kept",
                self.status
            ));
        };
        let mut response = Response::new(ResponseBody::own(body));
        *response.status_mut() = status;
        let replayed = ("idempotent-replayed".to_owned(), Base64("true".into()));
        for (name, Base64(value)) in self.headers.into_iter().chain([replayed]) {
            // They were valid and few enough when they were stored.
            if let (Ok(name), Ok(value)) = (
                HeaderName::try_from(name),
                HeaderValue::from_maybe_shared(value),
            ) {
                let _full = response.headers_mut().try_append(name, value);
            }
        }
        response
    }
}

/// The answer to a repeat that must not run again, and cannot be given the first response.
pub(super) fn not_kept<B>(why: &str) -> Response<ResponseBody<B>> {
    let reason = format!("the request with this Idempotency-Key has been handled, but {why}");
    refusal(StatusCode::GONE, reason)
}

/// The whole body, or one that gives the same frames if it is too large or too slow, breaks off or
/// has trailers.
async fn read(mut body: Resumed, max_bytes: usize, time: Duration) -> Result<Bytes, Resumed> {
    let (mut start, deadline) = (BytesMut::new(), after(Instant::now(), time));
    let next = loop {
        match timeout_at(deadline, body.frame()).await {
            Ok(None) => return Ok(start.freeze()),
            Ok(Some(Ok(frame))) => match frame.data_ref() {
                Some(data) if data.len() <= max_bytes - start.len() => {
                    start.extend_from_slice(data)
                }
                _ => break Some(Ok(frame)),
            },
            Ok(broken) => break broken,
            Err(_) => break None,
        }
    };
    let start = (!start.is_empty()).then(|| Ok(Frame::data(start.freeze())));
    let frames = stream::iter(start.into_iter().chain(next)).chain(BodyStream::new(body));
    Err(StreamBody::new(frames).boxed_unsync())
}
