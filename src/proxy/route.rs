//! The paths that are served.

use http::request::Parts;

use crate::web::client::endpoint::Dialect;

/// A route at which a model answers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Api {
    ChatCompletions,
    Responses,
    Messages,
}

impl Api {
    /// The path below a provider's base URL.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::ChatCompletions => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
        }
    }

    pub(super) fn dialect(self) -> Dialect {
        match self {
            Self::ChatCompletions | Self::Responses => Dialect::OpenAi,
            Self::Messages => Dialect::Anthropic,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Route {
    Ask(Api),
    Models,
}

impl Route {
    /// Only whole paths match, and no part of one goes upstream.
    pub(super) fn of(path: &str) -> Option<Self> {
        Some(match path {
            "/v1/chat/completions" => Self::Ask(Api::ChatCompletions),
            "/v1/responses" => Self::Ask(Api::Responses),
            "/v1/messages" => Self::Ask(Api::Messages),
            "/v1/models" => Self::Models,
            _ => return None,
        })
    }

    pub(super) fn method(self) -> &'static str {
        match self {
            Self::Ask(_) => "POST",
            Self::Models => "GET",
        }
    }
}

/// The dialect in which the caller expects its answer.
pub(super) fn dialect_of(head: &Parts) -> Dialect {
    let path = head.uri.path();
    match Route::of(path) {
        Some(Route::Ask(api)) => api.dialect(),
        _ if head.headers.contains_key("anthropic-version") => Dialect::Anthropic,
        _ if path.starts_with("/v1/messages") => Dialect::Anthropic,
        _ => Dialect::OpenAi,
    }
}
