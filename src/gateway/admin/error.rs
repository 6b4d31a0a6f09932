//! The one shape of the API's errors.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::json;

use crate::{gateway::ChatError, util::body::ReadError};

#[derive(Clone, Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl ApiError {
    fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
        }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", message)
    }

    pub(super) fn unauthorized() -> Self {
        let message = "send `admin.token` in the header `Authorization: Bearer TOKEN`";
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub(super) fn unknown_chat() -> Self {
        let message = "nothing is stored of this chat";
        Self::new(StatusCode::NOT_FOUND, "unknown_chat", message)
    }

    pub(super) fn unknown_route(routes: &[String]) -> Self {
        let message = format!(
            "write a slash in a channel or a chat as %2F; the routes are: {}",
            routes.join(", ")
        );
        Self::new(StatusCode::NOT_FOUND, "unknown_route", message)
    }

    pub(super) fn wrong_method() -> Self {
        let message = "the header `Allow` has the methods of this path";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", message)
    }

    pub(super) fn timed_out() -> Self {
        let message = "`server.request_timeout_ms` has passed; a change that has begun goes on";
        Self::unavailable(message)
    }

    /// The panic's message is left out, since it may quote the request.
    pub(super) fn panicked() -> Self {
        tracing::error!("a route of the admin API panicked");
        let message = "this is a bug in the gateway";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }

    fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }
}

impl From<ChatError> for ApiError {
    fn from(error: ChatError) -> Self {
        match error {
            // A 404 to an erase could pass for "already gone".
            ChatError::UnknownChannel(message) => {
                Self::new(StatusCode::BAD_REQUEST, "unknown_channel", message)
            }
            ChatError::Invalid(message) => Self::invalid(message),
            ChatError::Unavailable(error) => Self::unavailable(format!("{error:#}")),
        }
    }
}

impl From<ReadError> for ApiError {
    fn from(error: ReadError) -> Self {
        let code = match error {
            ReadError::TooLarge => "too_large",
            ReadError::TooSlow(_) => "too_slow",
            ReadError::NoRoom => "unavailable",
            _ => "invalid",
        };
        Self::new(error.status(), code, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let error = json!({ "error": { "code": self.code, "message": self.message } });
        (self.status, Json(error)).into_response()
    }
}
