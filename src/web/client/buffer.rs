use std::{
    pin::pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::{Buf, Bytes, BytesMut};
use http::{Request, header};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tokio::{task::coop, time::timeout};
use tower::{Layer, Service};

use crate::{
    message::{BoxError, Error},
    util::{call_ready, inner_accessors, release_if_waiting, take_ready},
    web::ResponseFuture,
};

/// Reads a request's body into memory, so that the client layers below can send it more than once.
///
/// It takes any body, such as axum's, reqwest's or hyper's `Incoming`, and passes on a
/// `Request<Full<Bytes>>`. The `for_llm` layers have it built in.
///
/// ```
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use tower_reply::{PerRequestRetryLayer, web::BufferBodyLayer};
///
/// let client = tower::ServiceBuilder::new()
///     .layer(BufferBodyLayer::default().with_max_size(1 << 20))
///     .layer(PerRequestRetryLayer::default().for_http())
///     .service(Client::builder(TokioExecutor::new()).build_http());
/// # fn takes_axum(_: impl tower::Service<axum::extract::Request>) {}
/// # takes_axum(client);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BufferBodyLayer {
    max_size: usize,
    time_limit: Duration,
}

/// Why a request's body was not read. Nothing was sent.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BufferError {
    /// It is larger than this many bytes.
    #[error("the request's body is larger than {0} bytes")]
    TooLarge(usize),
    /// It did not end within this time.
    #[error("the request's body did not end within {0:?}")]
    TooSlow(Duration),
    /// It has trailers, which a buffered body would lose.
    #[error("the request's body has trailers, which cannot be sent again")]
    HasTrailers,
    /// It gave an error.
    #[error("the request's body broke off")]
    Broken(#[source] Error),
}

/// Reads up to 64 MiB within 60 seconds.
impl Default for BufferBodyLayer {
    fn default() -> Self {
        Self {
            max_size: 64 << 20,
            time_limit: Duration::from_secs(60),
        }
    }
}

impl BufferBodyLayer {
    /// Sets the most bytes of one body.
    pub fn with_max_size(mut self, bytes: usize) -> Self {
        self.max_size = bytes;
        self
    }

    /// Sets the time in which a body must end.
    pub fn with_time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    async fn read(self, body: impl Body<Error: Into<BoxError>>) -> Result<Bytes, BufferError> {
        if body.size_hint().lower() > self.max_size as u64 {
            return Err(BufferError::TooLarge(self.max_size));
        }
        let (mut body, mut whole) = (pin!(body), BytesMut::new());
        loop {
            // Lets the time limit end a body that is always ready with nothing.
            coop::consume_budget().await;
            let Some(frame) = body.frame().await else {
                return Ok(whole.freeze());
            };
            let frame = frame.map_err(|error| BufferError::Broken(Error::new(error)))?;
            let mut data = frame.into_data().map_err(|_| BufferError::HasTrailers)?;
            if data.remaining() > self.max_size - whole.len() {
                return Err(BufferError::TooLarge(self.max_size));
            }
            let data = data.copy_to_bytes(data.remaining());
            if whole.is_empty() && body.is_end_stream() {
                // A body of one frame needs no copy.
                return Ok(data);
            }
            whole.extend_from_slice(&data);
        }
    }
}

impl<S> Layer<S> for BufferBodyLayer {
    type Service = BufferBody<S>;

    fn layer(&self, inner: S) -> Self::Service {
        BufferBody {
            inner,
            limits: *self,
        }
    }
}

/// The service of [`BufferBodyLayer`]. A body that cannot be read gives a [`BufferError`].
#[derive(Clone, Debug)]
pub struct BufferBody<S> {
    inner: S,
    limits: BufferBodyLayer,
}

impl<S> BufferBody<S> {
    inner_accessors!();
}

impl<S, B> Service<Request<B>> for BufferBody<S>
where
    S: Service<Request<Full<Bytes>>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Error: Into<BoxError>> + Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<Result<S::Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut inner, limits) = (take_ready(&mut self.inner), self.limits);
        let (mut head, body) = request.into_parts();
        ResponseFuture::new(async move {
            let reading = timeout(limits.time_limit, limits.read(body));
            let body = release_if_waiting(reading, || inner = inner.clone())
                .await
                .unwrap_or(Err(BufferError::TooSlow(limits.time_limit)))
                .map_err(Error::new)?;
            head.headers.remove(header::TRANSFER_ENCODING);
            call_ready(&mut inner, Request::from_parts(head, Full::new(body))).await
        })
    }
}
