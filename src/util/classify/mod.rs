//! Classifies an error: by the labels in its body, then its wording, then its status.
//!
//! The providers, Failover and the HTTP client layers all use this, so they cannot disagree.

mod labels;
mod report;
mod wording;

use http::response::Parts;
use serde_json::Value;

use self::report::Report;
#[cfg(feature = "http")]
pub(crate) use self::wording::names_a_model;
use super::{
    Secrets,
    net::{self, TransportError, TransportErrorKind},
};
use crate::message::{
    Cancelled, Error,
    ErrorClass::{self, ContextOverflow, Format, Timeout, Unknown},
    LlmError,
};

impl LlmError {
    /// Classifies a provider's error response, or an error object inside a 200, as the providers of
    /// this crate do. The message is the start of the provider's own, without `secrets`.
    ///
    /// ```
    /// use tower_reply::message::{ErrorClass, LlmError, Secrets};
    ///
    /// let (head, ()) = http::Response::builder().status(429).body(())?.into_parts();
    /// let body = r#"{"error": {"code": "insufficient_quota", "message": "No credit."}}"#;
    /// let error = LlmError::from_response(&head, body, &Secrets::default());
    /// assert_eq!(error.class(), ErrorClass::Billing);
    /// # Ok::<_, http::Error>(())
    /// ```
    pub fn from_response(head: &Parts, body: &str, secrets: &Secrets) -> Self {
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
        let mut error = Self::new(class, message);
        if let Some(status) = status {
            error = error.with_status(status);
        }
        if let Some(wait) = net::retry_after(&head.headers).or_else(|| report.retry_delay()) {
            error = error.with_retry_after(wait);
        }
        // A proxy's page says nothing of the request or the model, whatever its status.
        let is_page = match class {
            Format => body.trim_start().starts_with('<'),
            ErrorClass::ModelNotFound | Unknown => json.is_null(),
            _ => false,
        };
        if is_page {
            error = error.with_transient(true);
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
}

impl ErrorClass {
    /// Classifies any error as Failover does: by the [`LlmError`] among its causes, else by the types
    /// of its causes, else by its wording.
    pub fn of(error: &Error) -> Self {
        if let Some(typed) = error.find::<LlmError>() {
            typed.class()
        } else if error.find::<Cancelled>().is_some() {
            Self::Cancelled
        } else if TransportErrorKind::of(error) == Some(TransportErrorKind::Timeout) {
            Timeout
        } else if error.find::<TransportError>().is_some() {
            // Its message may hold a URL, whose words must not be read as a class.
            Unknown
        } else {
            wording::of_text(&format!("{error:#}")).unwrap_or(Unknown)
        }
    }
}

/// The start of a provider's message, on one line and without secrets.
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
