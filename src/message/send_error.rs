use std::{fmt, time::Duration};

use super::BoxError;

/// A failed request to a chat platform, typed so that retry need not read its wording.
#[derive(Debug, thiserror::Error)]
pub struct SendError {
    kind: SendErrorKind,
    message: String,
    retry_after: Option<Duration>,
    outcome_unknown: bool,
    bot_wide: bool,
    source: Option<BoxError>,
}

/// The kind of a [`SendError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SendErrorKind {
    /// The platform asks for a slower pace.
    RateLimited,
    /// No connection could be made.
    Connect,
    /// No answer in time.
    Timeout,
    /// The connection was reset or closed.
    Closed,
    /// The platform had a fault of its own.
    Server,
    /// Something on the way, such as a proxy, rejected the request in the platform's place.
    Intercepted,
    /// The platform could not parse the markup.
    BadMarkup,
    /// The platform refuses this request or its content.
    Rejected,
    /// The chat no longer exists, or has blocked or removed the bot.
    ChatGone,
    /// The bot's token was refused. That is an outage: it lasts until the token is replaced.
    BadCredentials,
    /// The platform has no such action.
    Unsupported,
}

impl SendError {
    /// An error of the given kind. The outcome of a timeout, a closed connection or a server fault
    /// is taken to be unknown.
    pub fn new(kind: SendErrorKind, message: impl Into<String>) -> Self {
        use SendErrorKind::{Closed, Server, Timeout};
        let outcome_unknown = matches!(kind, Timeout | Closed | Server);
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            outcome_unknown,
            bot_wide: false,
            source: None,
        }
    }

    /// The platform asks for a wait.
    pub fn rate_limited(retry_after: Duration) -> Self {
        Self::new(SendErrorKind::RateLimited, "too many requests").with_retry_after(retry_after)
    }

    /// Sets the platform's `Retry-After`.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Says whether the wait is for all of the bot's requests, and not only for this chat's.
    #[must_use]
    pub fn with_bot_wide(mut self, bot_wide: bool) -> Self {
        self.bot_wide = bot_wide;
        self
    }

    /// Says whether the request may have taken effect all the same.
    #[must_use]
    pub fn with_outcome_unknown(mut self, unknown: bool) -> Self {
        self.outcome_unknown = unknown;
        self
    }

    /// Sets the underlying error.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Its kind.
    pub fn kind(&self) -> SendErrorKind {
        self.kind
    }

    /// The platform's `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether the wait is for all of the bot's requests.
    pub fn is_bot_wide(&self) -> bool {
        self.bot_wide
    }

    /// Whether the request may have taken effect, so that repeating it may post twice.
    pub fn is_outcome_unknown(&self) -> bool {
        self.outcome_unknown
    }

    /// Whether the platform refuses this request itself, so that one of another form may work.
    pub fn is_refusal(&self) -> bool {
        use SendErrorKind::{Rejected, Unsupported};
        matches!(self.kind, Rejected | Unsupported)
    }

    /// Whether repeating the same request cannot help, however much later. Only the platform's own
    /// verdict on the request or its chat may say so.
    pub fn is_permanent(&self) -> bool {
        use SendErrorKind::{BadMarkup, ChatGone, Rejected, Unsupported};
        matches!(self.kind, BadMarkup | ChatGone | Rejected | Unsupported)
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(wait) = self.retry_after {
            write!(f, " (retry after {wait:?})")?;
        }
        if self.outcome_unknown {
            f.write_str(" (it may have arrived)")?;
        }
        Ok(())
    }
}
