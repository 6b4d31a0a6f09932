//! Reads requests strictly: a field that was ignored could send to, or erase, the wrong chat.

use axum::{
    body::{Body, to_bytes},
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
};
use http::request::Parts;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::error::ApiError;
use crate::gateway::{ChatRef, Outgoing};

/// The query's parameters.
pub(super) struct Parameters<T>(pub(super) T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    pub(super) cursor: Option<String>,
    pub(super) limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Thread {
    pub(super) thread: Option<String>,
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, ApiError> {
        match Query::try_from_uri(&head.uri) {
            Ok(Query(parameters)) => Ok(Self(parameters)),
            Err(rejection) => Err(ApiError::invalid(rejection.body_text())),
        }
    }
}

/// The chat that the path names, in a request without a body.
pub(super) struct Chat(pub(super) ChatRef);

impl<S: Send + Sync> FromRequest<S> for Chat {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let (mut head, body) = request.into_parts();
        let path = Path::<(String, String)>::from_request_parts(&mut head, state).await;
        let Path((channel, chat)) = path.map_err(|it| ApiError::invalid(it.body_text()))?;
        match is_empty(body).await {
            true => Ok(Self(ChatRef::new(channel, chat))),
            false => Err(ApiError::invalid(
                "this route takes no body; its parameters go in the URL",
            )),
        }
    }
}

/// Some clients cannot post less than `{}`.
async fn is_empty(body: Body) -> bool {
    let body = to_bytes(body, 16).await;
    body.is_ok_and(|body| matches!(body.trim_ascii(), b"" | b"{}"))
}

/// The types are checked afterwards, since serde's errors would not name the field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SendFields {
    channel: Value,
    chat: Value,
    thread: Value,
    id: Value,
    text: Value,
    prompt: Value,
}

/// Reads the body of `POST /admin/send`. Its content type is not checked, since curl's is a form's.
pub(super) fn outgoing(body: &[u8]) -> Result<(ChatRef, Outgoing), ApiError> {
    // serde would also take a list of the fields.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(ApiError::invalid("the body must be a JSON object"));
    }
    let fields: SendFields = serde_json::from_slice(body)
        .map_err(|error| ApiError::invalid(format!("the body is not valid: {error}")))?;
    let missing = |name: &str| ApiError::invalid(format!("`{name}` is missing"));
    let mut chat = ChatRef::new(
        string("channel", fields.channel)?.ok_or_else(|| missing("channel"))?,
        id("chat", fields.chat)?.ok_or_else(|| missing("chat"))?,
    );
    chat.thread = id("thread", fields.thread)?;
    let outgoing = match (
        string("text", fields.text)?,
        string("prompt", fields.prompt)?,
    ) {
        (Some(text), None) => Outgoing::text(chat.clone(), text),
        (None, Some(prompt)) => Outgoing::prompt(chat.clone(), prompt),
        _ => return Err(ApiError::invalid("give exactly one of `text` and `prompt`")),
    };
    Ok(match id("id", fields.id)? {
        Some(id) => (chat, outgoing.with_id(id)),
        None => (chat, outgoing),
    })
}

fn string(name: &str, value: Value) -> Result<Option<String>, ApiError> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(ApiError::invalid(format!("`{name}` must be a string"))),
    }
}

/// A whole number will do. Any other, such as a Slack thread's, may have lost digits.
fn id(name: &str, value: Value) -> Result<Option<String>, ApiError> {
    match value {
        Value::Number(number) if !number.is_f64() => Ok(Some(number.to_string())),
        other => string(name, other),
    }
}
