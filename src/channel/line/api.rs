use serde_json::{Value, json};

use crate::{
    channel::{
        api::unrecognised,
        rest::{Rest, RestResponse},
    },
    message::{SendError, SendErrorKind},
};

pub(super) const BASE_URL: &str = "https://api.line.me";
pub(super) const DATA_URL: &str = "https://api-data.line.me";

/// How LINE's own errors begin. Many proxies answer with a `message` too.
const WORDINGS: [&str; 11] = [
    "The request body",
    "The property, ",
    "The content type, ",
    "The retry key",
    "The API rate limit",
    "You have reached your monthly limit",
    "Invalid reply token",
    "Quote token",
    "Failed to send messages",
    "Authentication failed",
    "Access to this API is not available",
];

/// The body of a success, or the typed error. LINE has no error codes, so its wording decides.
pub(super) fn outcome(api: &Rest, answer: RestResponse) -> Result<Value, SendError> {
    if answer.is_success() {
        return Ok(answer.body);
    }
    let status = answer.status.as_u16();
    let kind = match status {
        _ if is_out_of_pushes(&answer) => Some(SendErrorKind::Rejected),
        400 if says(&answer, "Failed to send messages") => Some(SendErrorKind::ChatGone),
        _ => is_own_error(&answer).then(|| answer.kind_by_status()),
    };
    let detail = &answer.body["details"][0];
    let reason = api.quote([
        &answer.body["message"],
        &detail["property"],
        &detail["message"],
    ]);
    Err(answer.error(kind, format!("LINE gave {status}: {reason}")))
}

/// The same for a reply or a push, whose success lists the messages.
pub(super) fn sent(api: &Rest, answer: RestResponse) -> Result<Value, SendError> {
    // LINE's older answer, which stand-ins still give.
    let is_bare = answer.body == json!({});
    let is_own = is_bare || has_request_id(&answer) || answer.body["sentMessages"].is_array();
    let body = outcome(api, answer)?;
    let foreign = || unrecognised("LINE's answer names no message");
    is_own.then_some(body).ok_or_else(foreign)
}

/// Whether a push with the same retry key was accepted before.
pub(super) fn is_repeat(answer: &RestResponse) -> bool {
    answer.status == 409 && (is_own_error(answer) || answer.body["sentMessages"].is_array())
}

/// Whether LINE itself says that there is no such thing.
pub(super) fn is_missing(answer: &RestResponse) -> bool {
    answer.status == 404 && (is_own_error(answer) || says(answer, "Webhook endpoint not found"))
}

fn is_own_error(answer: &RestResponse) -> bool {
    answer.body["message"].as_str().is_some_and(|message| {
        has_request_id(answer)
            || answer.body["details"][0]["property"].is_string()
            || WORDINGS.iter().any(|words| message.starts_with(words))
    })
}

fn has_request_id(answer: &RestResponse) -> bool {
    answer.headers.contains_key("x-line-request-id")
}

pub(super) fn is_out_of_pushes(answer: &RestResponse) -> bool {
    answer.status == 429 && says(answer, "monthly limit")
}

/// LINE says the same of a used token and a stale one.
pub(super) fn refuses_reply_token(answer: &RestResponse) -> bool {
    answer.status == 400 && says(answer, "Invalid reply token")
}

fn says(answer: &RestResponse, words: &str) -> bool {
    answer.body["message"]
        .as_str()
        .is_some_and(|message| message.contains(words))
}
