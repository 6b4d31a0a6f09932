//! Reads a request's body, within limits.

use std::{pin::pin, time::Duration};

use bytes::{BufMut, Bytes, BytesMut};
use http::{Request, Response, StatusCode, header};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use super::{ResponseBody, body::refusal};
use crate::message::{BoxError, Error};

#[derive(Clone, Copy, Debug)]
pub(crate) struct BodyLimits {
    pub(crate) bytes: usize,
    pub(crate) time: Duration,
}

impl Default for BodyLimits {
    fn default() -> Self {
        Self {
            bytes: 2 << 20,
            time: Duration::from_secs(30),
        }
    }
}

/// Why a body was not read.
pub(crate) struct Unread(StatusCode, String);

impl Unread {
    pub(crate) fn into_response<B>(self) -> Response<ResponseBody<B>> {
        refusal(self.0, self.1)
    }
}

impl BodyLimits {
    pub(crate) async fn read<B>(self, request: Request<B>) -> Result<Request<Bytes>, Unread>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let (head, body) = request.into_parts();
        let (status, reason) = match tokio::time::timeout(self.time, self.collect(body)).await {
            Ok(Ok(body)) => return Ok(Request::from_parts(head, body)),
            // The limit may be that of a layer above, so its figure is unknown.
            Ok(Err(error)) if error.find::<LengthLimitError>().is_some() => (
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request body is too large".to_owned(),
            ),
            Ok(Err(error)) => (
                StatusCode::BAD_REQUEST,
                format!("the request body could not be read: {error}"),
            ),
            Err(_) => (
                StatusCode::REQUEST_TIMEOUT,
                format!("the request body did not arrive within {:?}", self.time),
            ),
        };
        Err(Unread(status, reason))
    }

    /// Copies each frame, since a tiny one may keep a large read buffer alive.
    async fn collect<B: Body<Error: Into<BoxError>>>(self, body: B) -> Result<Bytes, Error> {
        let mut body = pin!(Limited::new(body, self.bytes).map_err(Error::new));
        let mut whole = BytesMut::new();
        while let Some(frame) = body.frame().await {
            if let Ok(data) = frame?.into_data() {
                whole.put(data);
            }
        }
        Ok(whole.freeze())
    }
}

/// Gives a request another body, and the length that goes with it.
pub(crate) fn replace_body(request: &mut Request<Bytes>, body: impl Into<Bytes>) {
    let (body, headers) = (body.into(), request.headers_mut());
    headers.remove(header::TRANSFER_ENCODING);
    // Only a map that is full refuses, and then it holds no length to be wrong.
    let _full = headers.try_insert(header::CONTENT_LENGTH, body.len().into());
    *request.body_mut() = body;
}

/// Gives a layer the builders for its field `limits`.
macro_rules! body_limit_builders {
    () => {
        /// Answers 413 to a body of more than this many bytes: 2 MiB by default.
        pub fn with_max_body(mut self, bytes: usize) -> Self {
            self.limits.bytes = bytes;
            self
        }

        /// Answers 408 if the body takes longer than this to arrive: 30 seconds by default.
        pub fn with_body_timeout(mut self, limit: std::time::Duration) -> Self {
            self.limits.time = limit;
            self
        }
    };
}
pub(crate) use body_limit_builders;
