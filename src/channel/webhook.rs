use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, LengthLimitError};
use tower::{Service, ServiceExt};
use tower_http::{body::Limited, limit::RequestBodyLimit};

use crate::{
    message::{BoxError, Error},
    util::{boxed_future, debug_fields},
};

const LARGEST_BODY: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A platform's webhook endpoint, for `Router::route_service` or a hyper server.
///
/// | Status | When |
/// | --- | --- |
/// | 200 | the bot has taken the message, or it is of a kind that starts no turn |
/// | 400 | the body is malformed |
/// | 401 | the secret or signature is wrong |
/// | 405 | the method is not the platform's |
/// | 408 | the body took more than 30 s |
/// | 413 | the body is past 4 MB |
/// | 503 | the bot cannot take the message now, so the platform should send it again |
#[derive(Clone)]
pub struct Webhook(Arc<dyn Endpoint>);

/// A platform's own part of a [`Webhook`].
pub(super) trait Endpoint: Send + Sync + 'static {
    /// Judges a request before its body is read.
    fn screen(&self, head: &Parts) -> Result<(), StatusCode> {
        if head.method == Method::POST {
            Ok(())
        } else {
            Err(StatusCode::METHOD_NOT_ALLOWED)
        }
    }

    fn receive(
        &self,
        head: Parts,
        body: Bytes,
    ) -> BoxFuture<'_, Result<Response<Bytes>, StatusCode>>;
}

impl Webhook {
    pub(super) fn new(endpoint: impl Endpoint) -> Self {
        Self(Arc::new(endpoint))
    }
}

/// The status for a message that the bot did not take.
pub(super) fn unavailable(error: Error) -> StatusCode {
    tracing::warn!(
        error = format_args!("{error:#}"),
        "asking the platform to send a message again"
    );
    StatusCode::SERVICE_UNAVAILABLE
}

boxed_future! {
    /// The future of [`Webhook`].
    WebhookFuture => Result<Response<Full<Bytes>>, Infallible>
}

impl<B> Service<Request<B>> for Webhook
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = WebhookFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> WebhookFuture {
        let endpoint = self.0.clone();
        let (head, body) = request.into_parts();
        let screened = endpoint.screen(&head);
        let body = read_body(&head, body);
        WebhookFuture::new(async move {
            let response = async {
                screened?;
                endpoint.receive(head, body.await?).await
            };
            Ok(response.await.unwrap_or_else(refusal).map(Full::new))
        })
    }
}

fn read_body<B>(head: &Parts, body: B) -> BoxFuture<'static, Result<Bytes, StatusCode>>
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let mut request = Request::new(body.map_err(Error::new));
    if let Some(length) = head.headers.get(header::CONTENT_LENGTH) {
        request
            .headers_mut()
            .insert(header::CONTENT_LENGTH, length.clone());
    }
    let read = RequestBodyLimit::new(tower::service_fn(collect), LARGEST_BODY).oneshot(request);
    Box::pin(async move {
        let response = tokio::time::timeout(BODY_TIMEOUT, read)
            .await
            .map_err(|_| StatusCode::REQUEST_TIMEOUT)??;
        // The limit layer answers by itself when the declared length is too large.
        if !response.status().is_success() {
            return Err(response.status());
        }
        let Ok(whole) = response.into_body().collect().await;
        Ok(whole.to_bytes())
    })
}

fn collect<B>(
    request: Request<Limited<B>>,
) -> BoxFuture<'static, Result<Response<Full<Bytes>>, StatusCode>>
where
    B: http_body::Body<Data: Send, Error = Error> + Send + 'static,
{
    let whole = request.into_body().map_err(Error::new).collect();
    let whole: BoxFuture<'static, _> = Box::pin(whole);
    Box::pin(async move {
        match whole.await {
            Ok(whole) => Ok(Response::new(Full::new(whole.to_bytes()))),
            Err(error) if error.find::<LengthLimitError>().is_some() => {
                Err(StatusCode::PAYLOAD_TOO_LARGE)
            }
            Err(_) => Err(StatusCode::BAD_REQUEST),
        }
    })
}

fn refusal(status: StatusCode) -> Response<Bytes> {
    tracing::debug!(%status, "refused a webhook request");
    let mut response = Response::new(Bytes::from_static(
        status.canonical_reason().unwrap_or_default().as_bytes(),
    ));
    *response.status_mut() = status;
    response
}

debug_fields!(Webhook);
