use std::{fmt, time::Duration};

use super::{BoxError, Error};

/// A failed model call, typed so that retry and failover need not read its wording.
///
/// The message may quote the provider. The providers of this crate take credentials and the prompt's
/// words out of it, so it is fit for a log. It still names models and accounts: keep it out of chats.
#[derive(Debug, thiserror::Error)]
pub struct LlmError {
    class: ErrorClass,
    message: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
    connection_fault: bool,
    is_prompt_sent: bool,
    is_transient: Option<bool>,
    is_local: bool,
    is_scrubbed: bool,
    source: Option<BoxError>,
}

/// The kind of an [`LlmError`], which decides what cools down and what is tried next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorClass {
    /// The credential was refused.
    Auth,
    /// The account is out of money.
    Billing,
    /// Too many requests or tokens, for now.
    RateLimit,
    /// No answer in time.
    Timeout,
    /// The request or its content was refused.
    Format,
    /// The model answered with nothing.
    EmptyReply,
    /// The model can use none of the prompt's tools, and a fallback model is ready.
    ToolsRefused,
    /// The provider is down or busy.
    Overloaded,
    /// The prompt is larger than the model's context.
    ContextOverflow,
    /// The provider has no such model.
    ModelNotFound,
    /// The turn was stopped.
    Cancelled,
    /// Anything else.
    Unknown,
}

impl ErrorClass {
    /// Whether the provider rejected the request because of its credential.
    pub fn blames_credential(self) -> bool {
        matches!(self, Self::Auth | Self::Billing | Self::RateLimit)
    }

    /// Whether the request itself is at fault, so that every credential would fare the same.
    pub fn blames_request(self) -> bool {
        matches!(self, Self::Format | Self::ContextOverflow)
    }

    /// What an HTTP status means when nothing else is known.
    pub fn of_status(status: u16) -> Option<Self> {
        Some(match status {
            400 | 422 => Self::Format,
            401 | 403 => Self::Auth,
            402 => Self::Billing,
            404 => Self::ModelNotFound,
            408 | 504 | 524 => Self::Timeout,
            413 => Self::ContextOverflow,
            429 => Self::RateLimit,
            500..600 => Self::Overloaded,
            _ => return None,
        })
    }
}

impl LlmError {
    /// The class of the `LlmError` among the causes of `error`, if there is one.
    pub fn class_of(error: &Error) -> Option<ErrorClass> {
        error.find::<Self>().map(Self::class)
    }

    /// An error of the given class.
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            status: None,
            retry_after: None,
            should_retry: None,
            connection_fault: false,
            is_prompt_sent: false,
            is_transient: None,
            is_local: false,
            is_scrubbed: false,
            source: None,
        }
    }

    /// The connection could not be made, or broke.
    pub fn connection(message: impl Into<String>) -> Self {
        Self {
            connection_fault: true,
            ..Self::new(ErrorClass::Unknown, message)
        }
    }

    /// This process lacks what the call needs, such as a descriptor or a free slot. The class is
    /// [`Overloaded`](ErrorClass::Overloaded), but the provider is not to blame, so nothing cools.
    pub fn local(message: impl Into<String>) -> Self {
        Self {
            is_local: true,
            ..Self::new(ErrorClass::Overloaded, message)
        }
    }

    /// Replaces the class, as when a connection error is a timeout.
    #[must_use]
    pub fn with_class(mut self, class: ErrorClass) -> Self {
        self.class = class;
        self
    }

    /// Sets the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Sets the wait that the server asked for, its `Retry-After`.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Sets the server's own advice on retrying, its `x-should-retry` header.
    #[must_use]
    pub fn with_should_retry(mut self, should_retry: bool) -> Self {
        self.should_retry = Some(should_retry);
        self
    }

    /// Overrides what [`is_transient`](Self::is_transient) says.
    #[must_use]
    pub fn with_transient(mut self, is_transient: bool) -> Self {
        self.is_transient = Some(is_transient);
        self
    }

    /// Says that the [connection](Self::connection) broke after the provider got the prompt.
    #[must_use]
    pub fn with_prompt_sent(mut self, is_sent: bool) -> Self {
        self.is_prompt_sent = is_sent;
        self
    }

    /// Sets the underlying error.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Says that the error has been through [`Secrets`](super::Secrets), or quotes nothing. Layers
    /// above then leave its words alone, even those that the prompt happens to have too.
    #[must_use]
    pub fn with_scrubbed(mut self, is_scrubbed: bool) -> Self {
        self.is_scrubbed = is_scrubbed;
        self
    }

    /// Whether it is known to quote neither the prompt nor a credential.
    pub fn is_scrubbed(&self) -> bool {
        self.is_scrubbed
    }

    /// Its class.
    pub fn class(&self) -> ErrorClass {
        self.class
    }

    /// The HTTP status, if there was a response. For an error that came inside a 200, it is the
    /// status that the error stands for.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// The wait that the server asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The server's own advice on retrying.
    pub fn should_retry(&self) -> Option<bool> {
        self.should_retry
    }

    /// Whether the same prompt may be answered later: the provider is down, busy or out of reach, or
    /// its operator has to mend a key or add credit. An inbox waits for that.
    pub fn is_transient(&self) -> bool {
        self.is_transient.unwrap_or(match self.class {
            ErrorClass::Timeout | ErrorClass::Overloaded => true,
            ErrorClass::Unknown => self.connection_fault || self.status.is_some(),
            class => class.blames_credential(),
        })
    }

    /// Whether the connection could not be made, or broke.
    pub fn is_connection_fault(&self) -> bool {
        self.connection_fault
    }

    /// Whether the connection broke after the provider got the prompt, so that it may be billed.
    pub fn is_prompt_sent(&self) -> bool {
        self.connection_fault && self.is_prompt_sent
    }

    /// Whether the cause is [in this process](Self::local).
    pub fn is_local(&self) -> bool {
        self.is_local
    }
}

impl fmt::Display for LlmError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "{} ({}, HTTP {status})", self.message, self.class),
            None => write!(f, "{} ({})", self.message, self.class),
        }
    }
}

impl fmt::Display for ErrorClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auth => "auth",
            Self::Billing => "billing",
            Self::RateLimit => "rate limit",
            Self::Timeout => "timeout",
            Self::Format => "format",
            Self::EmptyReply => "empty reply",
            Self::ToolsRefused => "tools refused",
            Self::Overloaded => "overloaded",
            Self::ContextOverflow => "context overflow",
            Self::ModelNotFound => "model not found",
            Self::Cancelled => "cancelled",
            Self::Unknown => "unknown",
        })
    }
}
