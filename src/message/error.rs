use std::{any::Any, error::Error as StdError, fmt, iter, sync::Arc};

/// Any error. The layers accept inner errors that convert into this.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// The error of a layer: a shared box around the real cause.
///
/// It is `Clone`, because merged messages fail together. `{}` shows the cause and `{:#}` the whole
/// chain.
///
/// ```
/// use tower_reply::{Error, message::{ErrorClass, LlmError}};
///
/// let error = Error::new(LlmError::new(ErrorClass::Billing, "no credit left"));
/// assert_eq!(error.find::<LlmError>().map(LlmError::class), Some(ErrorClass::Billing));
/// ```
#[derive(Clone)]
pub struct Error(Arc<dyn StdError + Send + Sync>);

impl Error {
    /// Wraps an error or a message. An `Error` is returned as it is.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        match cause.into().downcast::<Self>() {
            Ok(error) => *error,
            Err(cause) => Self(cause.into()),
        }
    }

    /// The outermost error of type `T` in the chain of causes.
    pub fn find<T: StdError + 'static>(&self) -> Option<&T> {
        self.chain()
            .find_map(|cause| match cause.downcast_ref::<Redacted>() {
                Some(redacted) => redacted.hidden.find(),
                None => cause.downcast_ref(),
            })
    }

    /// The wrapped error and its sources, outermost first.
    pub fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        // A foreign `source()` could loop.
        const LONGEST_CHAIN: usize = 64;
        let first: &(dyn StdError + 'static) = &*self.0;
        iter::successors(Some(first), |&error| {
            let source = error.source()?;
            Some(
                source
                    .downcast_ref::<Self>()
                    .map_or(source, |ours| &*ours.0),
            )
        })
        .take(LONGEST_CHAIN)
    }

    /// Prints as `text` alone, for an error whose own words are unfit for a log.
    /// [`find`](Self::find) still finds its causes.
    #[must_use]
    pub fn with_display(self, text: String) -> Self {
        Self::new(Redacted { text, hidden: self })
    }
}

/// Stands in for an error whose words are not fit for a log. It has no source, which would be printed.
#[derive(thiserror::Error)]
#[error("{text}")]
struct Redacted {
    text: String,
    hidden: Error,
}

impl fmt::Debug for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        if f.alternate() {
            for cause in self.chain().skip(1) {
                write!(f, ": {cause}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl StdError for Error {
    /// The source of the wrapped error, whose message this one already shows. To reach the wrapped
    /// error itself, use [`Error::find`] or [`Error::chain`].
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source()
    }
}

impl From<BoxError> for Error {
    fn from(cause: BoxError) -> Self {
        Self::new(cause)
    }
}

/// A bounded backlog was full, so the request was rejected. It is safe to send again.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{backlog} is full, at its limit of {limit}")]
pub struct Overloaded {
    backlog: &'static str,
    limit: usize,
}

impl Overloaded {
    /// `backlog` names what was full, as "the chat's queue" does.
    pub fn new(backlog: &'static str, limit: usize) -> Self {
        Self { backlog, limit }
    }
}

/// The turn was stopped while the request was waiting, so it was not made.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the turn was stopped")]
#[non_exhaustive]
pub struct Cancelled;

/// A service panicked. Only the turn that it was serving failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("a service panicked: {message}")]
pub struct Panicked {
    message: String,
}

impl Panicked {
    /// Takes the payload that `catch_unwind` gives.
    pub fn new(payload: Box<dyn Any + Send>) -> Self {
        let message = match payload.downcast::<String>() {
            Ok(message) => *message,
            Err(payload) => payload
                .downcast_ref::<&str>()
                .copied()
                .unwrap_or("no message")
                .to_owned(),
        };
        Self { message }
    }
}
