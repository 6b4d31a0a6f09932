//! Reads a request's body, within limits.

use std::{pin::pin, time::Duration};

use bytes::{BufMut, Bytes, BytesMut};
use http::{Request, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};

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

/// Why a body was not read, and the status to answer with.
pub(crate) struct Rejection {
    pub(crate) status: StatusCode,
    pub(crate) reason: String,
}

impl BodyLimits {
    pub(crate) async fn read<B>(self, request: Request<B>) -> Result<Request<Bytes>, Rejection>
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
        Err(Rejection { status, reason })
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
