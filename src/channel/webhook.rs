//! An HTTP endpoint that a platform posts its messages to.
//!
//! [`Webhook`] reads the body within limits, and an [`Endpoint`] does the platform's own part.
//!
//! ```
//! use bytes::Bytes;
//! use http::{Response, StatusCode, request::Parts};
//! use tower_reply::channel::{Intake, webhook::{Endpoint, Webhook, unavailable}};
//! use tower_reply::{Address, Inbound};
//!
//! struct Pages(Intake);
//!
//! impl Endpoint for Pages {
//!     async fn receive(&self, _: Parts, body: Bytes) -> Result<Response<Bytes>, StatusCode> {
//!         // A real endpoint checks the request's signature first.
//!         let (id, from, text): (String, String, String) =
//!             serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
//!         let message = Inbound::new(Address::new("pager", &*from), &*from, text).with_id(id);
//!         self.0.accept(message).await.map_err(unavailable)?;
//!         Ok(Response::default())
//!     }
//! }
//!
//! fn routes(intake: Intake) -> axum::Router {
//!     axum::Router::new().route_service("/pager", Webhook::new(Pages(intake)))
//! }
//! ```

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use http_body_util::Full;
use serde_json::Value;
use tower::Service;

use crate::{
    message::{BoxError, Error},
    util::{
        LogThrottle,
        body::{BodyBudget, BodyLimits, ReadError, Reservation},
        boxed_future, debug_fields,
    },
};

const LARGEST_BODY: usize = 4 << 20;

/// A platform's webhook endpoint, for `Router::route_service` or a hyper server.
///
/// | Status | When |
/// | --- | --- |
/// | 200 | the bot has taken the message, or it is of a kind that starts no turn |
/// | 400 | the body is malformed |
/// | 401 | the secret or signature is wrong, which is logged as a warning at most once a minute |
/// | 405 | the method is not the platform's |
/// | 408 | the body took more than 30 s |
/// | 413 | the body is past 4 MB |
/// | 503 | the bot cannot take the message now, or other bodies hold [the memory](Self::with_body_budget), so the platform should send it again |
#[derive(Clone)]
pub struct Webhook {
    serve: Arc<Serve>,
    limits: BodyLimits,
    refusals: Arc<Refusals>,
}

type Serve = dyn Fn(Parts, Reading, Arc<Refusals>) -> WebhookFuture + Send + Sync;

/// Warns of the requests that fail the signature's check.
struct Refusals {
    secret_name: String,
    throttle: LogThrottle,
}

impl Refusals {
    fn new(secret_name: String) -> Arc<Self> {
        Arc::new(Self {
            secret_name,
            throttle: LogThrottle::default(),
        })
    }

    fn add(&self) {
        if let Some(refused) = self.throttle.count() {
            tracing::warn!(
                refused,
                "refused a webhook request with a wrong or missing signature; check {}",
                self.secret_name
            );
        }
    }
}

/// Reads a request's body, once it is polled.
type Reading = BoxFuture<'static, Result<(Bytes, Reservation), ReadError>>;

/// A platform's own part of a [`Webhook`].
pub trait Endpoint: Send + Sync + 'static {
    /// Checks a request before its body is read. By default only `POST` is allowed.
    fn screen(&self, head: &Parts) -> Result<(), StatusCode> {
        if head.method == Method::POST {
            Ok(())
        } else {
            Err(StatusCode::METHOD_NOT_ALLOWED)
        }
    }

    /// Checks the signature, and hands the request's messages to an [`Intake`](super::Intake).
    fn receive(
        &self,
        head: Parts,
        body: Bytes,
    ) -> impl Future<Output = Result<Response<Bytes>, StatusCode>> + Send;
}

impl Webhook {
    /// Serves `endpoint`.
    pub fn new(endpoint: impl Endpoint) -> Self {
        let endpoint = Arc::new(endpoint);
        let serve = Arc::new(
            move |head: Parts, reading: Reading, refusals: Arc<Refusals>| {
                let endpoint = endpoint.clone();
                WebhookFuture::new(async move {
                    let response = async {
                        endpoint.screen(&head)?;
                        check_declared_length(&head)?;
                        let (body, _reservation) = reading.await.map_err(|error| error.status())?;
                        endpoint.receive(head, body).await
                    };
                    let response = response.await;
                    if matches!(response, Err(StatusCode::UNAUTHORIZED)) {
                        refusals.add();
                    }
                    Ok(response.unwrap_or_else(refusal).map(Full::new))
                })
            },
        );
        let limits = BodyLimits {
            bytes: LARGEST_BODY,
            ..BodyLimits::default()
        };
        let refusals = Refusals::new("the webhook's secret".into());
        Self {
            serve,
            limits,
            refusals,
        }
    }

    /// Names the setting that the warning about a wrong signature tells the operator to check.
    #[must_use]
    pub fn with_secret_name(mut self, name: impl Into<String>) -> Self {
        self.refusals = Refusals::new(name.into());
        self
    }

    /// Sets the memory for the bodies of requests that are not yet answered, which anyone can send.
    /// By default the webhook and its clones have 64 MiB of their own.
    #[must_use]
    pub fn with_body_budget(mut self, budget: BodyBudget) -> Self {
        self.limits.budget = budget;
        self
    }
}

/// Reads a body that must be a JSON object.
pub fn json_object(body: &[u8]) -> Result<Value, StatusCode> {
    let object = serde_json::from_slice(body).ok().filter(Value::is_object);
    object.ok_or(StatusCode::BAD_REQUEST)
}

/// A 200 with a body.
pub fn response(content_type: &'static str, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    let value = HeaderValue::from_static(content_type);
    response.headers_mut().insert(header::CONTENT_TYPE, value);
    response
}

/// Logs why the bot did not take a message, and gives the status that has it sent again.
pub fn unavailable(error: Error) -> StatusCode {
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
        let ((head, body), limits) = (request.into_parts(), self.limits.clone());
        let reading = Box::pin(async move { limits.read(body).await });
        (self.serve)(head, reading, self.refusals.clone())
    }
}

/// A layer above may have hidden the body's own size.
fn check_declared_length(head: &Parts) -> Result<(), StatusCode> {
    let declared = head.headers.get(header::CONTENT_LENGTH);
    match declared.and_then(|length| length.to_str().ok()?.parse::<usize>().ok()) {
        Some(length) if length > LARGEST_BODY => Err(StatusCode::PAYLOAD_TOO_LARGE),
        _ => Ok(()),
    }
}

fn refusal(status: StatusCode) -> Response<Bytes> {
    tracing::debug!(%status, "refused a webhook request");
    let reason = status.canonical_reason().unwrap_or_default();
    let mut response = Response::new(Bytes::from(reason));
    *response.status_mut() = status;
    response
}

debug_fields!(Webhook);
