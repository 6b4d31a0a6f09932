//! Classifies Meta's errors by their code, since the HTTP status tells little.

use std::time::Duration;

use serde_json::Value;

use crate::{
    channel::rest::{Rest, RestResponse},
    message::{SendError, SendErrorKind},
    util::{Quotable, Secrets},
};

/// The average gap between two messages to one person.
pub(super) const RECIPIENT_GAP: Duration = Duration::from_secs(6);

const WINDOW_CLOSED: u64 = 131_047;
const TOO_FAST_FOR_RECIPIENT: u64 = 131_056;

/// The source of the [`SendError`] for a person who has not written in the last 24 hours.
///
/// Until they write again, WhatsApp takes only an approved template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("only an approved template can be sent until the person writes again")]
#[non_exhaustive]
pub struct WindowClosed;

/// The body of a success, or the typed error.
pub(super) fn outcome(api: &Rest, answer: RestResponse) -> Result<Value, SendError> {
    let reported = &answer.body["error"];
    if answer.is_success() && reported.is_null() {
        return Ok(answer.body);
    }
    let code = reported["code"].as_u64();
    let status = answer.status.as_u16();
    let reason = with_code(reported, words_of(api, reported));
    let message = format!("WhatsApp gave {status}: {reason}");
    let by_status = is_own(reported).then(|| answer.kind_by_status());
    let error = answer.error(kind_in(reported).or(by_status), message);
    Err(match code {
        Some(WINDOW_CLOSED) => error.with_source(WindowClosed),
        Some(TOO_FAST_FOR_RECIPIENT) => error
            .with_retry_after(answer.retry_after.unwrap_or(RECIPIENT_GAP))
            .with_bot_wide(false),
        _ => error,
    })
}

/// The error in a receipt. An unknown code counts as permanent, since each try is billed.
pub(super) fn of_receipt(api: &Rest, reported: &Value) -> SendError {
    let kind = kind_in(reported).unwrap_or(SendErrorKind::Rejected);
    let reason = with_code(reported, words_of(api, reported));
    SendError::new(kind, format!("WhatsApp could not deliver it: {reason}"))
        .with_outcome_unknown(false)
}

/// Whether a parameter was refused, as the id of a quoted message that is gone may be.
pub(super) fn is_bad_parameter(answer: &RestResponse) -> bool {
    matches!(answer.body["error"]["code"].as_u64(), Some(100 | 131_009))
}

/// Puts the code of an error object before its `words`.
fn with_code(error: &Value, words: String) -> String {
    match error["code"].as_u64() {
        Some(WINDOW_CLOSED) => {
            format!("the 24-hour window is closed (code {WINDOW_CLOSED}: {words})")
        }
        Some(code) => format!("code {code}: {words}"),
        None => words,
    }
}

/// A notification's error, redacted for a log. It may quote a message that we do not have, so only
/// words that are common in errors are kept.
pub(super) fn for_log(api: &Rest, error: &Value) -> String {
    let any_words = Secrets::default().with_words(Quotable::Body(None));
    with_code(error, any_words.scrub(&words_of(api, error)))
}

fn words_of(api: &Rest, error: &Value) -> String {
    let summary = error.get("message").unwrap_or(&error["title"]);
    api.quote([summary, &error["error_data"]["details"]])
}

/// Other servers have an `error` with a `code` too.
fn is_own(error: &Value) -> bool {
    let is_exception = |name: &str| name.ends_with("Exception");
    error["code"].is_u64()
        && (error["fbtrace_id"].is_string() || error["type"].as_str().is_some_and(is_exception))
}

fn kind_in(error: &Value) -> Option<SendErrorKind> {
    let transient = (error["is_transient"] == true).then_some(SendErrorKind::Server);
    error["code"].as_u64().and_then(kind_of).or(transient)
}

fn kind_of(code: u64) -> Option<SendErrorKind> {
    use SendErrorKind::{BadCredentials, ChatGone, RateLimited, Rejected, Server};
    Some(match code {
        4 | 80_007 | 130_429 | TOO_FAST_FOR_RECIPIENT => RateLimited,
        1 | 2 | 131_000 | 131_016 | 131_057 => Server,
        0 | 10 | 190 | 200..300 | 131_005 => BadCredentials,
        131_026 => ChatGone,
        100 | 131_008 | 131_009 | 131_051..=131_053 | WINDOW_CLOSED => Rejected,
        // A policy block, a locked account, a payment problem and the spam limit need a person.
        368 | 131_031 | 131_042 | 131_048 => Rejected,
        _ => return None,
    })
}
