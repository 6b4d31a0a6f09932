//! A failed exchange, in the terms that the policies of failover and retry understand.

use bytes::Bytes;
use http::{HeaderMap, StatusCode, response::Parts};

use crate::{
    message::{BoxError, Cancelled, Error, ErrorClass, LlmError},
    util::{Secrets, classify, debug_fields, net::TransportErrorKind},
};

/// The response behind an error that a client layer shows to a hook, such as
/// [`with_classifier`](crate::FailoverLayer::with_classifier) or
/// [`with_retry_after`](crate::PerRequestRetryLayer::with_retry_after).
///
/// ```
/// use std::time::Duration;
/// use tower_reply::{PerRequestRetryLayer, web::FailedResponse};
///
/// let retry = PerRequestRetryLayer::default().with_retry_after(|error| {
///     let wait = error.find::<FailedResponse>()?.headers().get("x-reset-after")?;
///     Some(Duration::from_secs(wait.to_str().ok()?.parse().ok()?))
/// });
/// let layer = retry.for_http();
/// ```
#[derive(Clone, thiserror::Error)]
#[error("the server answered {status}")]
pub struct FailedResponse {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl FailedResponse {
    /// Its status, which is 200 for an error that came inside a success.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Its headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The start of its body, or the data of the stream's error event. It is empty if the body is
    /// compressed. It may quote a credential, so keep it out of logs.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

debug_fields!(FailedResponse, status);

pub(crate) struct HttpFailure {
    /// Holds an [`LlmError`], unless the call was cancelled.
    pub(crate) error: Error,
    pub(crate) stage: Stage,
}

/// How far a request came.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    NoConnection,
    /// The server answered with this status, which is 400 or more.
    Status(u16),
    /// The connection broke, or a 200 held an error or no output.
    Started,
}

impl Stage {
    /// Whether the request surely did not run, and so is safe to repeat whatever its method.
    pub(crate) fn was_refused(self) -> bool {
        matches!(self, Self::NoConnection | Self::Status(401..=403 | 429))
    }

    /// Whether the server rejected the request. A 408 or 409 may come after it has begun.
    pub(crate) fn is_client_error(self) -> bool {
        matches!(self, Self::Status(400..=407 | 410..500))
    }
}

impl HttpFailure {
    /// An error of the client.
    pub(crate) fn of_client(cause: Error) -> Self {
        let kind = TransportErrorKind::of(&cause);
        let stage = match kind {
            Some(TransportErrorKind::Connect) => Stage::NoConnection,
            _ => Stage::Started,
        };
        if cause.find::<LlmError>().is_some() || cause.find::<Cancelled>().is_some() {
            return Self {
                error: cause,
                stage,
            };
        }
        // Typed here, so that the words of a URL in the cause are not read as a class.
        let mut error = LlmError::connection("the request failed").with_source(cause);
        if kind == Some(TransportErrorKind::Timeout) {
            error = error.with_class(ErrorClass::Timeout);
        }
        Self {
            error: Error::new(error),
            stage,
        }
    }

    /// A failure after the request has run, whatever the error says.
    pub(crate) fn started(error: impl Into<BoxError>) -> Self {
        Self {
            stage: Stage::Started,
            ..Self::of_client(Error::new(error))
        }
    }

    /// A response with an error status, or an error inside a 200. `report` is the error's text.
    pub(crate) fn of_response(
        head: &Parts,
        report: &[u8],
        asks_a_model: bool,
        secrets: &Secrets,
    ) -> Self {
        let text = String::from_utf8_lossy(report);
        let mut error = LlmError::from_response(head, &text, secrets);
        let is_bad_request = match error.class() {
            ErrorClass::Unknown => head.status.is_client_error(),
            // A wrong path or an unknown id gives a 404 too, and must not cool a model.
            ErrorClass::ModelNotFound => asks_a_model && !classify::names_a_model(&text),
            // The server lacks a route or a feature that this request needs, and others may not.
            _ => asks_a_model && head.status == StatusCode::NOT_IMPLEMENTED,
        };
        if is_bad_request {
            error = error.with_class(ErrorClass::Format);
        }
        let status = head.status.as_u16();
        if matches!(status, 501 | 505) && error.should_retry().is_none() {
            error = error.with_should_retry(false);
        }
        Self {
            error: Error::new(error.with_source(FailedResponse {
                status: head.status,
                headers: head.headers.clone(),
                body: Bytes::copy_from_slice(report),
            })),
            stage: if head.status.is_success() {
                Stage::Started
            } else {
                Stage::Status(status)
            },
        }
    }
}
