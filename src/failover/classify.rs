//! The class of whatever error an inner service gives.

use std::{io, sync::Arc, time::Duration};

use crate::{
    message::{
        Cancelled, Error,
        ErrorClass::{
            self, Auth, Billing, ContextOverflow, Format, ModelNotFound, Overloaded, RateLimit,
            Timeout, Unknown,
        },
        LlmError,
    },
    util::Secrets,
};

pub(super) type Classifier = Arc<dyn Fn(&Error) -> Option<ErrorClass> + Send + Sync>;

/// Whole phrases that leave little doubt. A word such as "quota", "expired" or "limit" leaves much.
const PHRASES: &[(ErrorClass, &[&str])] = &[
    (
        ContextOverflow,
        &[
            "context length exceeded",
            "maximum context length",
            "prompt is too long",
        ],
    ),
    (
        Billing,
        &[
            "payment required",
            "insufficient quota",
            "insufficient credits",
            "credit balance is too low",
        ],
    ),
    (
        RateLimit,
        &["too many requests", "rate limit", "rate limited"],
    ),
    (
        Auth,
        &["invalid api key", "incorrect api key", "401 unauthorized"],
    ),
    (ModelNotFound, &["model not found"]),
    (
        Overloaded,
        &["overloaded", "service unavailable", "bad gateway"],
    ),
    (
        Timeout,
        &["timed out", "deadline exceeded", "gateway timeout"],
    ),
    (Format, &["400 bad request"]),
];

/// A failed attempt.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) class: ErrorClass,
    pub(super) status: Option<u16>,
    pub(super) retry_after: Option<Duration>,
    pub(super) should_retry: Option<bool>,
    /// Safe to log.
    pub(super) error: Error,
}

impl Failure {
    pub(super) fn new(error: Error, classifier: Option<&Classifier>, secrets: &Secrets) -> Self {
        let typed = error.find::<LlmError>();
        let class = classifier.and_then(|classify| classify(&error));
        let class = class
            .or(typed.map(LlmError::class))
            .unwrap_or_else(|| guess(&error));
        let text = format!("{error:#}");
        Self {
            class,
            status: typed.and_then(LlmError::status),
            retry_after: typed.and_then(LlmError::retry_after),
            should_retry: typed.and_then(LlmError::should_retry),
            // A service of the user's own may quote its credential.
            error: if secrets.occur_in(&text) || secrets.occur_in(&format!("{error:?}")) {
                Error::new(secrets.scrub(&text))
            } else {
                error
            },
        }
    }

    /// The error, such that the outermost [`LlmError`] in it has the class that was acted on.
    pub(super) fn into_error(self) -> Error {
        if self
            .error
            .find::<LlmError>()
            .is_some_and(|typed| typed.class() == self.class)
        {
            return self.error;
        }
        let mut typed = LlmError::new(self.class, "the model call failed").with_source(self.error);
        if let Some(status) = self.status {
            typed = typed.with_status(status);
        }
        if let Some(wait) = self.retry_after {
            typed = typed.with_retry_after(wait);
        }
        Error::new(typed)
    }
}

fn guess(error: &Error) -> ErrorClass {
    if error.find::<Cancelled>().is_some() {
        return ErrorClass::Cancelled;
    }
    if let Some(cause) = error.find::<crate::transport::TransportError>() {
        let timed_out = cause.kind() == crate::transport::TransportErrorKind::Timeout;
        return if timed_out { Timeout } else { Unknown };
    }
    let timed_out = |cause: &io::Error| cause.kind() == io::ErrorKind::TimedOut;
    if error.find::<tower::timeout::error::Elapsed>().is_some()
        || error.find::<tokio::time::error::Elapsed>().is_some()
        || error.find().is_some_and(timed_out)
    {
        return Timeout;
    }
    by_wording(&format!("{error:#}")).unwrap_or(Unknown)
}

/// `text` without what its sentences quote, as in `bad content 'payment required'`. That may be a
/// user's message, which must not disable a key. A JSON string follows no word, and so stays.
fn without_quotations(text: &str) -> String {
    let mut text = text.to_owned();
    for mark in ["\\\"", "\"", "'", "`"] {
        let opening = text
            .match_indices(&format!(" {mark}"))
            .find(|(at, _)| text[..*at].ends_with(char::is_alphanumeric))
            .map(|(at, _)| at);
        // To the last mark, since the quotation may hold marks of its own.
        if let (Some(start), Some(end)) = (opening, text.rfind(mark)) {
            text.replace_range(start..end, " ");
        }
    }
    text
}

fn by_wording(text: &str) -> Option<ErrorClass> {
    let text = without_quotations(text).to_lowercase();
    let words: Vec<_> = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    // A number counts only where it is called a status.
    let status = words.windows(2).find_map(|pair| match pair {
        ["http" | "status" | "code", number] => ErrorClass::of_status(number.parse().ok()?),
        _ => None,
    });
    let line = format!(" {} ", words.join(" "));
    let says = |phrase: &&str| line.contains(&format!(" {phrase} "));
    let phrase = PHRASES
        .iter()
        .find(|(_, phrases)| phrases.iter().any(says))
        .map(|(class, _)| *class);
    match (phrase, status) {
        // These two hide behind other statuses.
        (Some(ContextOverflow | Billing), _) | (_, None) => phrase,
        _ => status,
    }
}
