use std::{sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};

use super::{
    BoxHttp, HttpService, TransportError,
    TransportErrorKind::{Closed, Other, Timeout},
};
use crate::{
    message::Error,
    util::{Quotable, Secrets, call_ready, debug_fields},
};

/// Any [`HttpService`], so that what holds one need not be generic.
///
/// Its errors never hold the request's path, query, sensitive headers or words, nor a secret given
/// to [`Transport::with_secret`].
#[derive(Clone)]
pub struct Transport {
    // Shared, because a sink is cloned several times for each request that it makes.
    service: Arc<BoxHttp>,
    secrets: Arc<Secrets>,
}

impl Transport {
    /// Wraps `service`.
    pub fn new(service: impl HttpService) -> Self {
        Self {
            service: Arc::new(BoxHttp::new(service)),
            secrets: Arc::default(),
        }
    }

    /// Names one more string to keep out of errors.
    #[must_use]
    pub fn with_secret(mut self, secret: &str) -> Self {
        self.secrets = Arc::new(Arc::unwrap_or_clone(self.secrets).with(secret));
        self
    }

    /// Removes the named secrets from a text, such as one that the server sent.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets.scrub(text)
    }

    /// Sends a request and waits for the head of its response. The caller bounds the wait.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, TransportError> {
        let secrets = Secrets::clone(&self.secrets).with_request(&request);
        let body = request.body().clone();
        match call_ready(&mut BoxHttp::clone(&self.service), request.map(Full::new)).await {
            Ok(response) => {
                let broken = move |cause| TransportError::from_cause(cause, Closed, &secrets);
                Ok(response.map(|body| body.into_data_stream().map_err(broken).boxed()))
            }
            Err(cause) => {
                let cause = Error::new(cause);
                // Our client quotes no body, and the address in its error is worth keeping.
                let secrets = match cause.chain().next() {
                    Some(error) if error.is::<TransportError>() => secrets,
                    _ => secrets.with_words(Quotable::Body(Some(body))),
                };
                Err(TransportError::from_cause(cause, Other, &secrets))
            }
        }
    }

    /// Sends a request and reads its whole response, of at most `cap` bytes, within `limit`.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        cap: usize,
        limit: Duration,
    ) -> Result<Response<Bytes>, TransportError> {
        let exchange = async {
            let (head, body) = self.send(request).await?.into_parts();
            Ok(Response::from_parts(head, read_body(body, cap).await?))
        };
        let late = |_| TransportError::new(Timeout, format!("no answer within {limit:?}"));
        tokio::time::timeout(limit, exchange).await.map_err(late)?
    }
}

debug_fields!(Transport);

/// A response's body, as a stream of chunks.
pub type Body = BoxStream<'static, Result<Bytes, TransportError>>;

/// Reads a body to its end, or fails once it passes `cap` bytes.
pub async fn read_body(mut body: Body, cap: usize) -> Result<Bytes, TransportError> {
    let mut whole = BytesMut::new();
    while let Some(chunk) = body.try_next().await? {
        if chunk.len() > cap - whole.len() {
            return Err(TransportError::too_large(cap));
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.freeze())
}
