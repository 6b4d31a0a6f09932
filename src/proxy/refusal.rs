//! The proxy's own errors, in the caller's dialect.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};
use serde_json::json;

use super::LOG;
use crate::{
    budget::{OverBudget, Unpriced},
    failover::Exhausted,
    message::{Error, ErrorClass},
    util::body::ReadError,
    web::client::endpoint::Dialect,
};

/// The wait that is named where nothing says how long the trouble will last.
pub(super) const SHORT_WAIT: Duration = Duration::from_secs(5);
/// Anthropic's SDKs would sleep through any `Retry-After`, even one of hours.
const LONGEST_RETRIED_WAIT: Duration = Duration::from_secs(120);

pub(super) struct Refusal {
    status: StatusCode,
    code: &'static str,
    message: String,
    retry_after: Option<Duration>,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
            retry_after: None,
            header: None,
        }
    }

    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub(super) fn unpriced() -> Self {
        let message =
            "this key has a budget in dollars, so it may use only listed models that have prices";
        Self::new(StatusCode::FORBIDDEN, "model_not_priced", message)
    }

    pub(super) fn with_header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.header = Some(Box::new((name, HeaderValue::from_static(value))));
        self
    }

    fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// A body of at most `limit` bytes was not read.
    pub(super) fn of_body(error: ReadError, limit: usize) -> Self {
        let refusal = |code, message: String| Self::new(error.status(), code, message);
        match error {
            ReadError::TooLarge => refusal(
                "request_too_large",
                format!("the request body is larger than {limit} bytes"),
            ),
            ReadError::TooSlow(_) => refusal("request_timeout", error.to_string()),
            ReadError::NoRoom => refusal("busy", error.to_string()).with_retry_after(SHORT_WAIT),
            ReadError::Broken(_) => Self::bad_request("the request body could not be read"),
        }
    }

    /// The ledger did not let a request in.
    pub(super) fn of_ledger(error: Error) -> Self {
        if let Some(over) = error.find::<OverBudget>() {
            let message = format!("this key has reached its `{}`", over.limit());
            Self::new(StatusCode::TOO_MANY_REQUESTS, "budget_exceeded", message)
                .with_retry_after(over.retry_after())
        } else if error.find::<Unpriced>().is_some() {
            Self::unpriced()
        } else {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "a budget could not be checked");
            let message = "this key's budget cannot be checked now";
            Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "budget_unavailable",
                message,
            )
            .with_retry_after(SHORT_WAIT)
        }
    }

    /// No target answered. A provider's 401 or 402 is not passed on, since the caller would take it
    /// to be about its own key.
    pub(super) fn of_failover(error: &Error, wait: Duration) -> Self {
        let exhausted = error.find::<Exhausted>();
        let message = exhausted.map_or("no model answered".into(), Exhausted::to_string);
        let status = match ErrorClass::of(error) {
            ErrorClass::ModelNotFound => {
                return Self::new(StatusCode::NOT_FOUND, "model_not_found", message);
            }
            class if class.blames_request() && exhausted.is_none() => {
                return Self::bad_request("the request could not be passed on");
            }
            ErrorClass::RateLimit => StatusCode::TOO_MANY_REQUESTS,
            ErrorClass::Timeout => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, "no_model_answered", message).with_retry_after(wait)
    }

    pub(super) fn into_response(self, dialect: Dialect) -> Response<Bytes> {
        let Self {
            status,
            code,
            message,
            ..
        } = self;
        tracing::debug!(target: LOG, %status, code, "refused a request");
        let kind = match (status.as_u16(), dialect) {
            (401, _) => "authentication_error",
            (403, _) => "permission_error",
            (429, _) => "rate_limit_error",
            (404, Dialect::Anthropic) => "not_found_error",
            (413, Dialect::Anthropic) => "request_too_large",
            (504, Dialect::Anthropic) => "timeout_error",
            (500.., Dialect::Anthropic) => "api_error",
            (500.., Dialect::OpenAi) => "server_error",
            _ => "invalid_request_error",
        };
        let body = match dialect {
            Dialect::OpenAi => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
            }
            Dialect::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message}})
            }
        };
        let mut response = json_response(body.to_string().into());
        *response.status_mut() = status;
        response
            .headers_mut()
            .extend(self.header.map(|header| *header));
        if let Some(wait) = self.retry_after {
            set_retry_after(response.headers_mut(), wait);
        }
        response
    }
}

pub(super) fn json_response(body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

pub(super) fn set_retry_after(headers: &mut HeaderMap, wait: Duration) {
    let seconds = (wait.as_secs_f64().ceil() as u64).max(1);
    headers.insert(header::RETRY_AFTER, seconds.into());
    // SDKs would read this one first, and it speaks of one target only.
    headers.remove("retry-after-ms");
    if wait > LONGEST_RETRIED_WAIT {
        headers.insert("x-should-retry", HeaderValue::from_static("false"));
    }
}
