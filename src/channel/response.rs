//! What a response to an API call means. It may be the platform's, or that of anything on the way.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use serde_json::Value;

use super::credentials::Breaker;
use crate::{
    message::{SendError, SendErrorKind},
    transport::retry_after,
    util::{debug_fields, quotes::NOT_THE_PLATFORMS},
};

/// The wait after a 429 without a `Retry-After`.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);

/// A proxy's wait must not outlast a stored reply, or stop a receiver for a day.
pub(super) const LONGEST_FOREIGN_WAIT: Duration = Duration::from_secs(3_600);

/// The response to a call, whether it is the platform's or a proxy's.
pub struct RestResponse {
    /// The HTTP status.
    pub status: StatusCode,
    /// The HTTP headers.
    pub headers: HeaderMap,
    /// `Null` if it was empty, or not JSON.
    pub body: Value,
    /// The body as it came.
    pub bytes: Bytes,
    /// The `Retry-After` header.
    pub retry_after: Option<Duration>,
    breaker: Breaker,
}

debug_fields!(RestResponse, status);

impl RestResponse {
    pub(super) fn new(response: Response<Bytes>, breaker: Breaker) -> Self {
        let (head, bytes) = response.into_parts();
        Self {
            status: head.status,
            retry_after: retry_after(&head.headers),
            headers: head.headers,
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
            bytes,
            breaker,
        }
    }

    /// Whether the status is 204, or another 2xx with a JSON object.
    ///
    /// A proxy can give that too. So look for what only the platform would say, such as the id of
    /// the new message, and fail with [`unrecognised`](super::api::unrecognised) without it.
    pub fn is_success(&self) -> bool {
        self.status == StatusCode::NO_CONTENT || (self.status.is_success() && self.body.is_object())
    }

    /// The error for this response.
    ///
    /// Give a `kind` only if the body is the platform's own error, by its code or else by
    /// [`kind_by_status`](Self::kind_by_status). With `None` the failure is an outage, and never
    /// [permanent](SendError::is_permanent):
    ///
    /// | Status | Kind | The request may have arrived |
    /// | --- | --- | --- |
    /// | 2xx, 5xx | `Server` | yes |
    /// | 408 | `Timeout` | yes |
    /// | 429 | `RateLimited` | no |
    /// | any other | `Intercepted` | no |
    ///
    /// `BadCredentials` also [holds back](super::rest::Rest::refusal) the client's next requests.
    pub fn error(&self, kind: Option<SendErrorKind>, mut message: String) -> SendError {
        use SendErrorKind::{BadCredentials, Intercepted, RateLimited, Rejected};
        let (kind, wait) = match kind {
            Some(kind) => (kind, self.retry_after),
            None => {
                let kind = match self.kind_by_status() {
                    BadCredentials | Rejected => Intercepted,
                    kind => kind,
                };
                if kind == Intercepted || self.status.is_success() {
                    message.extend([" ", NOT_THE_PLATFORMS]);
                }
                let wait = self.retry_after.map(|it| it.min(LONGEST_FOREIGN_WAIT));
                (kind, wait)
            }
        };
        if kind == BadCredentials {
            self.breaker.trip(message.clone());
        }
        let error = SendError::new(kind, message);
        match wait {
            wait if kind == RateLimited => error
                .with_retry_after(wait.unwrap_or(DEFAULT_RETRY_AFTER))
                .with_bot_wide(true),
            Some(wait) if !error.is_permanent() => error.with_retry_after(wait),
            _ => error,
        }
    }

    /// What the status means, if the body is the platform's own error.
    pub fn kind_by_status(&self) -> SendErrorKind {
        match self.status.as_u16() {
            401 => SendErrorKind::BadCredentials,
            408 => SendErrorKind::Timeout,
            429 => SendErrorKind::RateLimited,
            200..300 | 500.. => SendErrorKind::Server,
            _ => SendErrorKind::Rejected,
        }
    }
}
