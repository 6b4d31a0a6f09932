use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::FutureExt;
use http::{Request, Response, StatusCode};
use http_body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::{Layer, Service, ServiceExt};
use tracing::Instrument;

use super::{
    Extract, Handler, JsonPointer, ResponseBody, Served,
    body::refusal,
    burst::{self, BurstHandler},
    key_within_url, pass,
    read::{BodyLimits, body_limit_builders},
};
use crate::{
    debounce::DebounceLayer,
    message::{BoxError, Error, Overloaded},
    util::inner_accessors,
    web::{OrLiteral, ResponseFuture},
};

impl DebounceLayer {
    /// Wraps an HTTP handler, and joins the strings at the JSON pointer `text`.
    ///
    /// Requests make one burst if they agree in method, URL and the strings or numbers at all the
    /// `keys`, which should name the chat and the sender. One that lacks any of these passes at once,
    /// untouched.
    ///
    /// # Panics
    ///
    /// If an argument is a [literal](OrLiteral) that is not a JSON pointer, such as `/message/text`.
    #[track_caller]
    pub fn for_json(
        self,
        text: impl OrLiteral<JsonPointer>,
        keys: impl IntoIterator<Item = impl OrLiteral<JsonPointer>>,
    ) -> HttpDebounceLayer {
        // A closure would take the blame for a panic away from the caller.
        let mut pointers = Vec::new();
        for key in keys {
            pointers.push(key.into_value());
        }
        self.for_request(text, move |request| {
            let ids = pointers.iter().map(|key| key.id(request.body()));
            Some(key_within_url(request, &ids.collect::<Option<Vec<_>>>()?))
        })
    }

    /// Like [`for_json`](Self::for_json), but takes the whole key of a burst from a closure.
    ///
    /// # Panics
    ///
    /// If `text` is a [literal](OrLiteral) that is not a JSON pointer.
    #[track_caller]
    pub fn for_request<K: Into<String>>(
        self,
        text: impl OrLiteral<JsonPointer>,
        key: impl Fn(&Request<Bytes>) -> Option<K> + Send + Sync + 'static,
    ) -> HttpDebounceLayer {
        HttpDebounceLayer {
            debounce: self,
            text: text.into_value(),
            key: Arc::new(move |request| key(request).map(Into::into)),
            merged: Arc::default(),
            acknowledged: None,
            limits: BodyLimits::default(),
        }
    }
}

/// [`DebounceLayer`] for an HTTP handler, which gets the last request of a burst with all of its
/// text.
///
/// The last caller gets the handler's answer. The others get a 200 if that is a 2xx, and else a 500,
/// so that they send again. Verify signatures outside this layer: it rewrites the body, and the
/// handler sees only the last request's headers.
#[derive(Clone)]
#[must_use]
pub struct HttpDebounceLayer {
    debounce: DebounceLayer,
    text: JsonPointer,
    key: Extract<Option<String>>,
    merged: Arc<Response<Bytes>>,
    /// The room for requests that are acknowledged but not handled, and its size.
    acknowledged: Option<(Arc<Semaphore>, u32)>,
    limits: BodyLimits,
}

impl HttpDebounceLayer {
    /// Sets the answer to callers that do not get the handler's: an empty 200 by default.
    pub fn with_merged_response(mut self, response: Response<impl Into<Bytes>>) -> Self {
        self.merged = Arc::new(response.map(Into::into));
        self
    }

    /// Answers every caller of a burst at once, for a sender that waits for each answer before it
    /// sends more. The handler runs in a task; its response is dropped, and a failure is only logged.
    ///
    /// While `max_pending` acknowledged requests are unfinished, the next gets a 503. There is room
    /// for at least one.
    pub fn with_ack_early(mut self, max_pending: usize) -> Self {
        let size = max_pending.clamp(1, Semaphore::MAX_PERMITS.min(u32::MAX as usize));
        self.acknowledged = Some((Arc::new(Semaphore::new(size)), size as u32));
        self
    }

    body_limit_builders!();

    /// Waits until every request that was [acknowledged early](Self::with_ack_early) is handled, and
    /// admits no more meanwhile. Await it on a clone, under a timeout, once the server has stopped.
    pub async fn drain(&self) {
        if let Some((room, size)) = &self.acknowledged {
            drop(room.acquire_many(*size).await);
        }
    }

    async fn serve<S: Handler>(self, mut handler: S, request: Request<Bytes>) -> Served<S> {
        let Some((field, key)) = self.text.text(request.body()).zip((self.key)(&request)) else {
            handler.ready().await?;
            return pass(handler, request).await;
        };
        let admitted = self.acknowledged.as_ref().map(|(room, size)| {
            let full = |_| Overloaded::new("the backlog of acknowledged requests", *size as usize);
            room.clone().try_acquire_owned().map_err(full)
        });
        let permit = match admitted.transpose() {
            Ok(permit) => permit,
            Err(full) => return Ok(failure(&Error::new(full))),
        };

        let (message, answer) = burst::message::<S>(request, field, key);
        let mut call = self
            .debounce
            .layer(BurstHandler::new(handler))
            .call(message);
        let verdict = match permit {
            None => {
                let verdict = call.await;
                if let Some(answer) = answer.take() {
                    return answer;
                }
                verdict
            }
            // One poll, so that a full backlog is refused and not acknowledged.
            Some(permit) => match std::future::poll_fn(|cx| Poll::Ready(call.poll_unpin(cx))).await
            {
                Poll::Ready(verdict) => verdict,
                Poll::Pending => {
                    tokio::spawn(finish(call, permit).in_current_span());
                    Ok(())
                }
            },
        };
        Ok(match verdict {
            Ok(()) => Response::clone(&self.merged).map(ResponseBody::own),
            Err(error) => failure(&error),
        })
    }
}

async fn finish(call: impl Future<Output = Result<(), Error>>, _permit: OwnedSemaphorePermit) {
    if let Err(error) = call.await {
        tracing::error!(%error, "a request that was acknowledged early has failed");
    }
}

fn failure<B>(error: &Error) -> Response<ResponseBody<B>> {
    if let Some(full) = error.find::<Overloaded>() {
        return refusal(StatusCode::SERVICE_UNAVAILABLE, full.to_string());
    }
    tracing::warn!(%error, "a burst has failed");
    let reason = "the burst that this request was part of has failed";
    refusal(StatusCode::INTERNAL_SERVER_ERROR, reason.to_owned())
}

impl<S: Handler> Layer<S> for HttpDebounceLayer {
    type Service = HttpDebounce<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpDebounce {
            inner,
            layer: self.clone(),
        }
    }
}

impl fmt::Debug for HttpDebounceLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpDebounceLayer")
            .field("debounce", &self.debounce)
            .field("text", &self.text)
            .field("ack_early", &self.acknowledged.is_some())
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

/// The service of [`HttpDebounceLayer`]. It is always ready, and readies a clone of the handler when
/// a burst is over.
#[derive(Clone, Debug)]
pub struct HttpDebounce<S> {
    inner: S,
    layer: HttpDebounceLayer,
}

impl<S> HttpDebounce<S> {
    inner_accessors!();
}

impl<S, B> Service<Request<B>> for HttpDebounce<S>
where
    S: Handler,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody<S::Body>>;
    type Error = S::Error;
    type Future = ResponseFuture<Served<S>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (handler, layer) = (self.inner.clone(), self.layer.clone());
        ResponseFuture::new(async move {
            match layer.limits.read(request).await {
                Ok(request) => layer.serve(handler, request).await,
                Err(unread) => Ok(unread.into_response()),
            }
        })
    }
}
