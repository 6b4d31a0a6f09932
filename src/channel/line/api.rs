use serde_json::Value;

use crate::{
    channel::rest::{Rest, RestResponse},
    message::{SendError, SendErrorKind},
};

pub(super) const BASE_URL: &str = "https://api.line.me";
pub(super) const DATA_URL: &str = "https://api-data.line.me";

/// The body of a success, or the typed error. LINE has no error codes, so its wording decides.
pub(super) fn outcome(api: &Rest, answer: RestResponse) -> Result<Value, SendError> {
    if answer.is_success() {
        return Ok(answer.body);
    }
    let status = answer.status.as_u16();
    let kind = match status {
        _ if is_out_of_pushes(&answer) => Some(SendErrorKind::Rejected),
        400 if says(&answer, "Failed to send messages") => Some(SendErrorKind::ChatGone),
        _ => None,
    };
    let detail = &answer.body["details"][0];
    let reason = api.quote([
        &answer.body["message"],
        &detail["property"],
        &detail["message"],
    ]);
    Err(answer.error(kind, format!("LINE gave {status}: {reason}")))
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
