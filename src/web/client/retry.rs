use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response, StatusCode, request::Parts};
use tower::{Layer, Service};

use super::{HasAlternative, HttpClient, Repeatable, as_error, blames_credential, is_idempotent};
use crate::{
    message::{Error, SendError, SendErrorKind},
    retry::{PerRequestRetryLayer, Retryable},
    util::{inner_accessors, take_ready},
    web::{ResponseFuture, slot::Slot},
};

impl PerRequestRetryLayer {
    /// Wraps an HTTP client.
    pub fn for_http(self) -> HttpRetryLayer {
        HttpRetryLayer {
            retry: self,
            repeatable: Repeatable::default(),
        }
    }
}

/// [`PerRequestRetryLayer`] for an HTTP client.
///
/// It repeats a request after an error of the client, a 408, a 429 or a 5xx other than 501 and 505,
/// as far as the preset agrees, and never sooner than `Retry-After` says. When it gives up, the
/// caller gets the last response as it came, or the client's error inside an [`Error`].
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpRetryLayer {
    retry: PerRequestRetryLayer,
    repeatable: Repeatable,
}

impl HttpRetryLayer {
    /// Says which requests may be repeated. By default those may that have an idempotent method or
    /// an `Idempotency-Key` header, so a plain `POST` is made once.
    pub fn with_repeatable(mut self, may: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.repeatable = Repeatable(Arc::new(may));
        self
    }
}

impl<S> Layer<S> for HttpRetryLayer {
    type Service = HttpRetry<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpRetry {
            inner,
            layer: self.clone(),
        }
    }
}

/// The service of [`HttpRetryLayer`].
#[derive(Clone, Debug)]
pub struct HttpRetry<S> {
    inner: S,
    layer: HttpRetryLayer,
}

impl<S> HttpRetry<S> {
    inner_accessors!();
}

impl<S, B> Service<Request<B>> for HttpRetry<S>
where
    S: HttpClient<B>,
    B: Clone + Send + 'static,
{
    type Response = Response<S::Body>;
    type Error = Error;
    type Future = ResponseFuture<Result<Self::Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let failed = Slot::empty();
        let attempt = Attempt {
            is_repeatable: (self.layer.repeatable.0)(&head),
            has_effect: !is_idempotent(&head),
            request: Request::from_parts(head, body),
        };
        let judge = Judge {
            client: take_ready(&mut self.inner),
            failed: failed.clone(),
        };
        let call = self.layer.retry.layer(judge).call(attempt);
        ResponseFuture::new(async move { call.await.or_else(|error| failed.take().ok_or(error)) })
    }
}

#[derive(Clone)]
struct Attempt<B> {
    request: Request<B>,
    is_repeatable: bool,
    has_effect: bool,
}

impl<B: Clone + Send + 'static> Retryable for Attempt<B> {
    fn wants_retry(&self) -> bool {
        self.is_repeatable
    }

    fn has_effect(&self) -> bool {
        self.has_effect
    }
}

/// Turns a response that is worth another attempt into an error, and keeps it in case there is none.
struct Judge<S, T> {
    client: S,
    failed: Slot<Response<T>>,
}

impl<S: Clone, T> Clone for Judge<S, T> {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            failed: self.failed.clone(),
        }
    }
}

impl<S, B, T> Service<Attempt<B>> for Judge<S, T>
where
    S: HttpClient<B, Body = T>,
    T: Send + 'static,
{
    type Response = Response<T>;
    type Error = Error;
    type Future = ResponseFuture<Result<Response<T>, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.client.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, Attempt { request, .. }: Attempt<B>) -> Self::Future {
        let failed = self.failed.clone();
        drop(failed.take());
        let has_alternative = request.extensions().get::<HasAlternative>().is_some();
        let call = self.client.call(request);
        ResponseFuture::new(async move {
            let response = call.await.map_err(Error::new)?;
            let is_for_failover = has_alternative && blames_credential(response.status());
            let Some(kind) = passing_fault(response.status()).filter(|_| !is_for_failover) else {
                return Ok(response);
            };
            // Some presets judge a model's errors and some a platform's, so this is both.
            let error = SendError::new(kind, "HTTP").with_source(as_error(&response));
            failed.put(response);
            Err(Error::new(error))
        })
    }
}

fn passing_fault(status: StatusCode) -> Option<SendErrorKind> {
    match status.as_u16() {
        408 => Some(SendErrorKind::Timeout),
        429 => Some(SendErrorKind::RateLimited),
        501 | 505 => None,
        500..600 => Some(SendErrorKind::Server),
        _ => None,
    }
}
