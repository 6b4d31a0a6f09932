use std::{pin::pin, time::Duration};

use bytes::{Buf, BufMut, Bytes};
use http::StatusCode;
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use super::{BodyBudget, CountedBody, NoRoom, Reservation};
use crate::message::{BoxError, Error};

/// A body grows in blocks of at most this size, so that it holds little more than was counted.
const LARGEST_BLOCK: usize = 64 << 10;

/// The limits within which a request's body is read.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// use tower_reply::util::body::BodyLimits;
///
/// let mut limits = BodyLimits::default();
/// limits.bytes = 8 << 20;
/// let (body, _reservation) = limits.read(String::from("hello")).await?;
/// assert_eq!((body.len(), limits.budget.held()), (5, 5));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BodyLimits {
    /// The size of the largest body: 2 MiB by default.
    pub bytes: usize,
    /// How long a body may take to arrive: 30 seconds by default.
    pub time: Duration,
    /// The memory for all bodies.
    pub budget: BodyBudget,
}

/// Why a body was not read.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// It is past the limit, which may be that of a layer above.
    #[error("the request body is too large")]
    TooLarge,
    /// It did not end within this time.
    #[error("the request body did not arrive within {0:?}")]
    TooSlow(Duration),
    /// Other bodies hold the memory.
    #[error("{NoRoom}")]
    NoRoom,
    /// It gave an error.
    #[error("the request body could not be read: {0}")]
    Broken(Error),
}

impl ReadError {
    /// The status to answer with: 413, 408, 503 or 400.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::NoRoom => StatusCode::SERVICE_UNAVAILABLE,
            Self::Broken(_) => StatusCode::BAD_REQUEST,
        }
    }
}

impl Default for BodyLimits {
    fn default() -> Self {
        Self {
            bytes: 2 << 20,
            time: Duration::from_secs(30),
            budget: BodyBudget::default(),
        }
    }
}

impl BodyLimits {
    /// Reads a body to its end. It counts against the budget until the reservation is dropped.
    pub async fn read<B>(&self, body: B) -> Result<(Bytes, Reservation), ReadError>
    where
        B: Body<Error: Into<BoxError>>,
    {
        if body.size_hint().lower() > self.bytes as u64 {
            return Err(ReadError::TooLarge);
        }
        let (body, reservation) = CountedBody::new(Limited::new(body, self.bytes), &self.budget);
        match tokio::time::timeout(self.time, collect(body.map_err(Error::new))).await {
            Ok(Ok(whole)) => Ok((whole, reservation)),
            Ok(Err(error)) if error.find::<LengthLimitError>().is_some() => {
                Err(ReadError::TooLarge)
            }
            Ok(Err(error)) if error.find::<NoRoom>().is_some() => Err(ReadError::NoRoom),
            Ok(Err(error)) => Err(ReadError::Broken(error)),
            Err(_) => Err(ReadError::TooSlow(self.time)),
        }
    }
}

/// Copies each frame, since a tiny one may keep a large read buffer alive.
async fn collect(body: impl Body<Error = Error>) -> Result<Bytes, Error> {
    let mut body = pin!(body);
    let (mut full, mut block, mut length) = (Vec::new(), Vec::new(), 0);
    while let Some(frame) = body.frame().await {
        let Ok(mut data) = frame?.into_data() else {
            continue;
        };
        length += data.remaining();
        while data.has_remaining() {
            if block.len() == block.capacity() {
                let next = Vec::with_capacity(length.min(LARGEST_BLOCK));
                full.extend(Some(std::mem::replace(&mut block, next)).filter(|it| !it.is_empty()));
            }
            let room = block.capacity() - block.len();
            block.put((&mut data).take(room));
        }
    }
    if full.is_empty() {
        return Ok(block.into());
    }
    // Each block is freed once it is copied, so that the body is never in memory twice.
    let mut whole = Vec::with_capacity(length);
    for block in full.into_iter().chain([block]) {
        whole.extend_from_slice(&block);
    }
    Ok(whole.into())
}
