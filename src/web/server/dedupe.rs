use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::TryFutureExt;
use http::{HeaderName, Request, Response};
use http_body::Body;
use http_body_util::Full;
use tower::{Layer, Service, ServiceExt};

use super::{
    Extract, Handler, JsonPointer, ResponseBody, Served, key_within_url,
    read::{BodyLimits, body_limit_builders},
};
use crate::{
    dedupe::{DedupeKey, DedupeLayer},
    message::BoxError,
    util::{inner_accessors, take_ready},
    web::{OrLiteral, ResponseFuture},
};

impl DedupeLayer {
    /// Wraps an HTTP handler, and keys on a header, the method and the URL. A request without the
    /// header always passes.
    ///
    /// # Panics
    ///
    /// If `name` is a [literal](OrLiteral) that is not a header name.
    #[track_caller]
    pub fn for_header(self, name: impl OrLiteral<HeaderName>) -> HttpDedupeLayer {
        let name = name.into_value();
        self.for_request(move |request| {
            let id = request.headers().get(&name).filter(|id| !id.is_empty())?;
            Some(key_within_url(request, &[id]))
        })
    }

    /// Wraps an HTTP handler, and keys on the string or number at a JSON pointer, the method and
    /// the URL. A request without one always passes.
    ///
    /// # Panics
    ///
    /// If `id` is a [literal](OrLiteral) that is not a JSON pointer, such as `/message/id`.
    #[track_caller]
    pub fn for_json(self, id: impl OrLiteral<JsonPointer>) -> HttpDedupeLayer {
        let id = id.into_value();
        self.for_request(move |request| Some(key_within_url(request, &[id.id(request.body())?])))
    }

    /// Wraps an HTTP handler, and takes the whole key from a closure. A request without one always
    /// passes.
    pub fn for_request<K: Into<DedupeKey>>(
        self,
        key: impl Fn(&Request<Bytes>) -> Option<K> + Send + Sync + 'static,
    ) -> HttpDedupeLayer {
        HttpDedupeLayer {
            dedupe: self,
            key: Arc::new(move |request| key(request).map(Into::into)),
            duplicate: Arc::default(),
            limits: BodyLimits::default(),
        }
    }
}

/// [`DedupeLayer`] for an HTTP handler. Any answer but a 2xx releases the key.
#[derive(Clone)]
#[must_use]
pub struct HttpDedupeLayer {
    dedupe: DedupeLayer,
    key: Extract<Option<DedupeKey>>,
    duplicate: Arc<Response<Bytes>>,
    limits: BodyLimits,
}

impl HttpDedupeLayer {
    /// Sets the answer to a repeat: an empty 200 by default.
    pub fn with_duplicate_response(mut self, response: Response<impl Into<Bytes>>) -> Self {
        self.duplicate = Arc::new(response.map(Into::into));
        self
    }

    body_limit_builders!();

    async fn serve<S: Handler>(self, handler: S, request: Request<Bytes>) -> Served<S> {
        // The inner layer releases a key on an error, so a failed response travels as one.
        let judged = handler
            .map_request(|request: Request<Bytes>| request.map(Full::new))
            .map_err(Err)
            .map_future(|call| {
                TryFutureExt::and_then(call, |response: Response<S::Body>| {
                    std::future::ready(if response.status().is_success() {
                        Ok(Some(response))
                    } else {
                        Err(Ok(response))
                    })
                })
            });
        let key = self.key;
        let dedupe = self
            .dedupe
            .with_key(move |request: &Request<Bytes>| key(request));
        let call = dedupe.layer(judged).call(request);
        match call.await {
            Ok(None) => Ok(Response::clone(&self.duplicate).map(ResponseBody::own)),
            Ok(Some(response)) | Err(Ok(response)) => Ok(response.map(ResponseBody::inner)),
            Err(Err(error)) => Err(error),
        }
    }
}

impl<S: Handler> Layer<S> for HttpDedupeLayer {
    type Service = HttpDedupe<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpDedupe {
            inner,
            layer: self.clone(),
        }
    }
}

impl fmt::Debug for HttpDedupeLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpDedupeLayer")
            .field("dedupe", &self.dedupe)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

/// The service of [`HttpDedupeLayer`].
#[derive(Clone, Debug)]
pub struct HttpDedupe<S> {
    inner: S,
    layer: HttpDedupeLayer,
}

impl<S> HttpDedupe<S> {
    inner_accessors!();
}

impl<S, B> Service<Request<B>> for HttpDedupe<S>
where
    S: Handler,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody<S::Body>>;
    type Error = S::Error;
    type Future = ResponseFuture<Served<S>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (handler, layer) = (take_ready(&mut self.inner), self.layer.clone());
        ResponseFuture::new(async move {
            match layer.limits.read(request).await {
                Ok(request) => layer.serve(handler, request).await,
                Err(unread) => Ok(unread.into_response()),
            }
        })
    }
}
