//! From a provider's error to its class: by the body's labels, then its wording, then the status.

use std::time::Duration;

use http::response::Parts;
use serde_json::Value;

use crate::{
    message::{
        ErrorClass::{
            self, Auth, Billing, ContextOverflow, Format, ModelNotFound, RateLimit, Timeout,
            Unknown,
        },
        LlmError,
    },
    transport::{self, TransportError, TransportErrorKind},
    util::Secrets,
};

/// Where providers put machine-readable names for an error.
const LABEL_FIELDS: &[&str] = &[
    "/code",
    "/type",
    "/status",
    "/details/error_code",
    "/metadata/error_type",
    "/metadata/limit_source",
];

/// Labels that settle the class whatever the status. The first row that matches wins.
const DECISIVE_LABELS: &[(ErrorClass, &[&str])] = &[
    (RateLimit, &["openrouter_in_flight_budget"]),
    (
        Billing,
        &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "organization_usage_limit_exceeded",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "api_key_spend_limit_exceeded",
            "billing_hard_limit_reached",
            "enforced_spend_limit_reached",
            "billing_error",
        ],
    ),
    (
        ContextOverflow,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "request_too_large",
        ],
    ),
    (Format, &["content_policy_violation", "content_filter"]),
    (ModelNotFound, &["model_not_found"]),
    (Auth, &["invalid_api_key", "API_KEY_INVALID"]),
];

/// The status that a label stands for, for an error that comes inside a 200.
const IMPLIED_STATUSES: &[(u16, &[&str])] = &[
    (401, &["authentication_error", "authentication"]),
    (
        403,
        &["permission_error", "permission_denied", "PERMISSION_DENIED"],
    ),
    (404, &["not_found_error", "NOT_FOUND"]),
    (
        429,
        &[
            "rate_limit_error",
            "rate_limit_exceeded",
            "slow_down",
            "RESOURCE_EXHAUSTED",
        ],
    ),
    (504, &["timeout_error", "timeout", "DEADLINE_EXCEEDED"]),
    (529, &["overloaded_error"]),
    (
        503,
        &[
            "server_is_overloaded",
            "unavailable_error",
            "provider_unavailable",
            "UNAVAILABLE",
        ],
    ),
    (500, &["api_error", "server_error"]),
    (400, &["invalid_request_error", "INVALID_ARGUMENT"]),
];

/// Lower-case phrases that settle the class, under the statuses where they mean what they say.
const PHRASES: &[(ErrorClass, &[u16], &[&str])] = &[
    (
        Billing,
        &[400],
        &["credit balance is too low", "api usage limits"],
    ),
    (
        Auth,
        &[400],
        &[
            "organization has been disabled",
            "valid api key",
            "api key not valid",
            "api key expired",
        ],
    ),
    (Format, &[403], &["request blocked", "moderation"]),
    // llama.cpp blames itself for these faults of the request.
    (
        Format,
        &[500],
        &["input is not supported", "failed to load image"],
    ),
];

const OVERFLOW_PHRASES: &[&str] = &[
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
    "exceeds the context length",
    "exceeds the context window",
    "exceeds the available context size",
    "longer than the context length",
    "maximum context length",
];

/// The error of a response that failed, or of an error object inside a 200.
pub(super) fn response(head: &Parts, body: &str, secrets: &Secrets) -> LlmError {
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
    if let Some(wait) = transport::retry_after(&head.headers).or_else(|| report.retry_delay()) {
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

pub(super) fn transport(cause: &TransportError) -> LlmError {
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
pub(super) fn is_report(data: &str) -> bool {
    serde_json::from_str(data).is_ok_and(|json| !unwrapped(&json)["error"].is_null())
}

/// The start of someone else's text, on one line and without secrets.
pub(super) fn excerpt(text: &str, secrets: &Secrets) -> String {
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

/// Gemini may wrap its error in an array.
fn unwrapped(json: &Value) -> &Value {
    json.get(0).unwrap_or(json)
}

struct Report<'a> {
    error: &'a Value,
    message: &'a str,
}

impl<'a> Report<'a> {
    fn new(json: &'a Value, body: &'a str) -> Self {
        let json = unwrapped(json);
        let error = [&json["error"], &json["choices"][0]["error"]]
            .into_iter()
            .find(|error| !error.is_null())
            .unwrap_or(json);
        let message = [error, &error["message"], &error["detail"]]
            .into_iter()
            .find_map(Value::as_str);
        Self {
            error,
            // JSON without a message may be part of a reply, which does not belong in a log.
            message: message.unwrap_or(if json.is_null() { body } else { "" }),
        }
    }

    fn details(&self) -> impl Iterator<Item = &'a Value> {
        self.error["details"].as_array().into_iter().flatten()
    }

    fn look_up<T: Copy>(&self, table: &[(T, &[&str])]) -> Option<T> {
        let fields = LABEL_FIELDS
            .iter()
            .filter_map(|field| self.error.pointer(field));
        let reasons = self.details().map(|detail| &detail["reason"]);
        let labels: Vec<_> = fields.chain(reasons).filter_map(Value::as_str).collect();
        let row = table
            .iter()
            .find(|(_, known)| known.iter().any(|label| labels.contains(label)));
        row.map(|(value, _)| *value)
    }

    fn implied_status(&self) -> Option<u16> {
        let code = self.error["code"]
            .as_u64()
            .and_then(|code| u16::try_from(code).ok());
        code.filter(|code| (400..600).contains(code))
            .or_else(|| self.look_up(IMPLIED_STATUSES))
    }

    fn class(&self, status: Option<u16>) -> ErrorClass {
        let metadata = &self.error["metadata"];
        if !metadata["reasons"].is_null() || !metadata["flagged_input"].is_null() {
            return Format;
        }
        self.look_up(DECISIVE_LABELS)
            .or_else(|| self.class_by_wording(status))
            .or_else(|| ErrorClass::of_status(status?))
            .unwrap_or(Unknown)
    }

    fn class_by_wording(&self, status: Option<u16>) -> Option<ErrorClass> {
        let message = self.message.to_lowercase();
        let says =
            |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if matches!(status, None | Some(400 | 422 | 500)) && says(&message, OVERFLOW_PHRASES) {
            return Some(ContextOverflow);
        }
        if message.starts_with("[json.exception.") {
            return Some(Format);
        }
        let (status, own_words) = (status?, own_words(&message));
        let row = PHRASES
            .iter()
            .find(|(_, statuses, phrases)| statuses.contains(&status) && says(own_words, phrases));
        row.map(|(class, ..)| *class)
    }

    fn retry_delay(&self) -> Option<Duration> {
        let delay = self
            .details()
            .find_map(|detail| detail["retryDelay"].as_str())?;
        transport::seconds(delay.strip_suffix('s')?.parse().ok()?)
    }

    /// Gemini names a wait of seconds even when the quota is gone for the day.
    fn is_daily_quota(&self) -> bool {
        self.details()
            .flat_map(|detail| {
                detail["violations"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .chain([detail])
            })
            .any(|entry| {
                entry["quotaId"]
                    .as_str()
                    .is_some_and(|id| id.contains("PerDay"))
            })
    }
}

/// A message up to where it may begin to quote the request. If a quotation counted, a user could
/// disable a key by typing the words of a billing error.
fn own_words(message: &str) -> &str {
    let ends = [
        message.find(['"', '`', '{', '[', ':', '=']),
        message.find(" '"),
    ];
    &message[..ends.into_iter().flatten().min().unwrap_or(message.len())]
}
