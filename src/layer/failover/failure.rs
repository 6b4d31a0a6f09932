//! What failover knows of an error that an inner service gave.

use std::time::Duration;

use crate::{
    message::{Error, ErrorClass, LlmError},
    util::{Secrets, net::TransportError},
};

/// A failed attempt.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) class: ErrorClass,
    pub(super) status: Option<u16>,
    pub(super) retry_after: Option<Duration>,
    pub(super) should_retry: Option<bool>,
    /// The cause is in this process, so the target is not to blame.
    pub(super) is_local: bool,
    /// Safe to log.
    pub(super) error: Error,
}

impl Failure {
    pub(super) fn new(error: Error, class: ErrorClass, secrets: &Secrets) -> Self {
        let typed = error.find::<LlmError>();
        let text = format!("{error:#}");
        let is_local =
            typed.is_some_and(LlmError::is_local) || TransportError::has_local_cause(&error);
        Self {
            class: match class {
                // Another client's error, whose class must say that it will pass.
                ErrorClass::Unknown if is_local => ErrorClass::Overloaded,
                class => class,
            },
            is_local,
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
        let message = "the model call failed";
        let typed = match self.is_local {
            true => LlmError::local(message).with_class(self.class),
            false => LlmError::new(self.class, message),
        };
        let mut typed = typed.with_source(self.error);
        if let Some(status) = self.status {
            typed = typed.with_status(status);
        }
        if let Some(wait) = self.retry_after {
            typed = typed.with_retry_after(wait);
        }
        Error::new(typed)
    }
}
