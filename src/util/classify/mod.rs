//! From an error to its class: by the labels in its body, then its wording, then its status.
//!
//! The providers, Failover and the HTTP client layers all ask here, so they cannot disagree.

mod labels;
mod report;
mod wording;

use std::io;

use http::response::Parts;
use serde_json::Value;

use self::report::Report;
pub(crate) use self::wording::names_a_model;
use crate::{
    message::{
        Cancelled, Error,
        ErrorClass::{self, ContextOverflow, Format, Timeout, Unknown},
        LlmError,
    },
    util::{
        Secrets,
        net::{self, TransportError, TransportErrorKind},
    },
};

/// The error of a response that failed, or of an error object inside a 200.
pub(crate) fn response(head: &Parts, body: &str, secrets: &Secrets) -> LlmError {
    let json = serde_json::from_str(body).unwrap_or(Value::Null);
    let report = Report::new(&json, body);
    let status = if head.status.is_success() {
        report.implied_status()
    } else {
        Some(head.status.as_u16())
    };
    let class = report.class(status);

    let message = match excerpt(report.message, secrets) {
        message if message.is_empty() => "the provider gave no reason".to_owned(),
        message => message,
    };
    let mut error = LlmError::new(class, message);
    if let Some(status) = status {
        error = error.with_status(status);
    }
    if let Some(wait) = net::retry_after(&head.headers).or_else(|| report.retry_delay()) {
        error = error.with_retry_after(wait);
    }
    match head.headers.get("x-should-retry") {
        Some(advice) if advice == "true" => error.with_should_retry(true),
        Some(advice) if advice == "false" => error.with_should_retry(false),
        _ if report.is_daily_quota() => error.with_should_retry(false),
        // The status invites a retry, but the same request would fail in the same way.
        _ if matches!(class, Format | ContextOverflow) && status >= Some(500) => {
            error.with_should_retry(false)
        }
        _ => error,
    }
}

/// The error of an exchange that brought no whole response.
#[cfg(feature = "_llm")]
pub(crate) fn transport(cause: &TransportError) -> LlmError {
    let error = match cause.kind() {
        TransportErrorKind::TooLarge => LlmError::new(Unknown, "the reply was not read"),
        TransportErrorKind::Connect => LlmError::connection("cannot connect to the provider"),
        TransportErrorKind::Timeout => {
            LlmError::connection("the connection timed out").with_class(Timeout)
        }
        TransportErrorKind::Closed | TransportErrorKind::Other => {
            LlmError::connection("the connection to the provider failed")
        }
    };
    error.with_source(cause.clone())
}

/// Whether `data` has an error object, though in a shape that a decoder could not read.
#[cfg(feature = "_llm")]
pub(crate) fn is_report(data: &str) -> bool {
    serde_json::from_str(data).is_ok_and(|json| !report::unwrapped(&json)["error"].is_null())
}

/// The start of someone else's text, on one line and without secrets.
fn excerpt(text: &str, secrets: &Secrets) -> String {
    const LONGEST: usize = 500;
    // Scrubbed before the last cut, which could leave too little of a secret to recognise.
    let start: String = text.chars().take(4 * LONGEST).collect();
    let scrubbed = secrets.scrub(&start);
    let words = scrubbed.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// The class of an error that holds no [`LlmError`]: by the types of its causes, then its wording.
pub(crate) fn untyped(error: &Error) -> ErrorClass {
    if error.find::<Cancelled>().is_some() {
        return ErrorClass::Cancelled;
    }
    if let Some(cause) = error.find::<TransportError>() {
        let timed_out = cause.kind() == TransportErrorKind::Timeout;
        return if timed_out { Timeout } else { Unknown };
    }
    let timed_out = |cause: &io::Error| cause.kind() == io::ErrorKind::TimedOut;
    if error.find::<tower::timeout::error::Elapsed>().is_some()
        || error.find::<tokio::time::error::Elapsed>().is_some()
        || error.find().is_some_and(timed_out)
    {
        return Timeout;
    }
    wording::of_text(&format!("{error:#}")).unwrap_or(Unknown)
}
