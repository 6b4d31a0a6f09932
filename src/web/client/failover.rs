use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::{HeaderName, HeaderValue, Request, Response, header, request::Parts};
use tower::{Layer, Service};

use super::{HasAlternative, HttpClient, Repeatable, as_error, blames_credential};
use crate::{
    failover::FailoverLayer,
    message::{Error, ErrorClass, LlmError, Prompt, Reply, Target},
    util::{inner_accessors, take_ready},
    web::{OrLiteral, ResponseFuture, slot::Slot},
};

impl FailoverLayer {
    /// Wraps an HTTP client, and sends each credential as `Authorization: Bearer`.
    pub fn for_bearer(self) -> HttpFailoverLayer {
        HttpFailoverLayer::new(self, header::AUTHORIZATION, "Bearer ")
    }

    /// Wraps an HTTP client, and sends each credential as the whole value of a header.
    ///
    /// # Panics
    ///
    /// If `name` is a [literal](OrLiteral) that is not a header name.
    #[track_caller]
    pub fn for_header(self, name: impl OrLiteral<HeaderName>) -> HttpFailoverLayer {
        HttpFailoverLayer::new(self, name.into_value(), "")
    }
}

/// [`FailoverLayer`] for an HTTP client. Every request gets a credential, whatever its host, so use
/// the client for one API only.
///
/// A 401, 402, 403 or 429 cools the profile, and the request is made again with the next one. When
/// none is left, the caller gets the last response as it came. If none could be tried, the error is
/// [`Exhausted`](crate::failover::Exhausted). Other responses, and the client's errors, are returned
/// at once and cool nothing.
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpFailoverLayer {
    failover: FailoverLayer,
    header: HeaderName,
    scheme: &'static str,
    repeatable: Repeatable,
}

impl HttpFailoverLayer {
    fn new(failover: FailoverLayer, header: HeaderName, scheme: &'static str) -> Self {
        Self {
            failover,
            header,
            scheme,
            repeatable: Repeatable::default(),
        }
    }

    /// Says which requests may be repeated, with the same default as
    /// [retry](super::HttpRetryLayer::with_repeatable). Any other is made once, and its failure
    /// still moves later requests to the next profile.
    pub fn with_repeatable(mut self, may: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.repeatable = Repeatable(Arc::new(may));
        self
    }

    fn sign(&self, mut head: Parts, target: Option<&Target>) -> Result<Parts, LlmError> {
        let Some(target) = target else {
            return Ok(head);
        };
        let unusable =
            || LlmError::new(ErrorClass::Auth, "the credential does not fit in a header");
        let secret = target.credential().expose().trim();
        if secret.is_empty() {
            head.headers.remove(&self.header);
        } else {
            let mut value =
                HeaderValue::try_from([self.scheme, secret].concat()).map_err(|_| unusable())?;
            value.set_sensitive(true);
            head.headers
                .try_insert(&self.header, value)
                .map_err(|_| unusable())?;
        }
        if target.has_alternative() && (self.repeatable.0)(&head) {
            head.extensions.insert(HasAlternative);
        }
        Ok(head)
    }
}

impl<S> Layer<S> for HttpFailoverLayer {
    type Service = HttpFailover<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpFailover {
            inner,
            layer: self.clone(),
        }
    }
}

/// The service of [`HttpFailoverLayer`].
#[derive(Clone, Debug)]
pub struct HttpFailover<S> {
    inner: S,
    layer: HttpFailoverLayer,
}

impl<S> HttpFailover<S> {
    inner_accessors!();
}

impl<S, B> Service<Request<B>> for HttpFailover<S>
where
    S: HttpClient<B>,
    B: Clone + Send + Sync + 'static,
{
    type Response = Response<S::Body>;
    type Error = Error;
    type Future = ResponseFuture<Result<Self::Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let mut failover = self.layer.failover.clone();
        if !(self.layer.repeatable.0)(&head) {
            failover = failover.with_max_attempts(1);
        }
        let exchange = Arc::new(Exchange {
            layer: self.layer.clone(),
            head,
            body,
            latest: Slot::empty(),
        });
        let sender = Sender {
            client: take_ready(&mut self.inner),
            exchange: exchange.clone(),
        };
        let call = failover.layer(sender).call(Prompt::new([]));
        ResponseFuture::new(async move {
            let failure = call.await.err();
            exchange
                .latest
                .take()
                .unwrap_or_else(|| Err(failure.unwrap_or_else(|| Error::new("no response came"))))
        })
    }
}

/// One request, and what came of its latest attempt.
struct Exchange<B, T> {
    layer: HttpFailoverLayer,
    head: Parts,
    body: B,
    latest: Slot<Result<Response<T>, Error>>,
}

/// Stands in for a model: it makes the request with whichever target a prompt names.
struct Sender<S, B, T> {
    client: S,
    exchange: Arc<Exchange<B, T>>,
}

impl<S: Clone, B, T> Clone for Sender<S, B, T> {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            exchange: self.exchange.clone(),
        }
    }
}

impl<S, B, T> Service<Prompt> for Sender<S, B, T>
where
    S: HttpClient<B, Body = T>,
    B: Clone,
    T: Send + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture<Result<Reply, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.client.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, prompt: Prompt) -> Self::Future {
        let Exchange {
            layer,
            head,
            body,
            latest,
        } = &*self.exchange;
        let head = match layer.sign(head.clone(), prompt.target()) {
            Ok(head) => head,
            Err(error) => return ResponseFuture::new(async { Err(Error::new(error)) }),
        };
        let latest = latest.clone();
        drop(latest.take());
        let call = self.client.call(Request::from_parts(head, body.clone()));
        ResponseFuture::new(async move {
            let result = call.await.map_err(Error::new);
            let verdict = match &result {
                Ok(response) if blames_credential(response.status()) => Err(as_error(response)),
                Ok(response) if !response.status().is_server_error() => Ok(Reply::empty()),
                // This class ends the search, and counts neither for the profile nor against it.
                _ => Err(LlmError::new(
                    ErrorClass::Cancelled,
                    "no fault of the profile",
                )),
            };
            latest.put(result);
            verdict.map_err(Error::new)
        })
    }
}
