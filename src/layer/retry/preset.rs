use std::time::Duration;

use crate::{
    message::{Cancelled, Error, ErrorClass, LlmError, SendError, SendErrorKind},
    util::net::TransportErrorKind::{self, Closed, Connect, Timeout},
};

/// Which errors a preset repeats. All of them are told apart by type, never by wording.
#[derive(Clone, Copy, Debug)]
pub(super) enum RetriesOn {
    AnythingNotPermanent,
    TransientSendErrors,
    RateLimits,
    TransientModelErrors,
}

impl RetriesOn {
    pub(super) fn covers(self, error: &Error) -> bool {
        if error.find::<Cancelled>().is_some() {
            return false;
        }
        let (send, model) = (error.find::<SendError>(), error.find::<LlmError>());
        // A refused token may be replaced, but not within a retry's few seconds.
        if send.is_some_and(|send| send.kind() == SendErrorKind::BadCredentials) {
            return false;
        }
        let typed = match self {
            Self::RateLimits => {
                return send.is_some_and(|send| send.kind() == SendErrorKind::RateLimited);
            }
            Self::TransientSendErrors => send.map(|send| !send.is_permanent()),
            Self::TransientModelErrors => model.map(is_transient),
            Self::AnythingNotPermanent => {
                let may_be_transient = model.is_none_or(|model| {
                    is_transient(model)
                        || (model.class() == ErrorClass::Unknown && model.should_retry().is_none())
                });
                return may_be_transient && send.is_none_or(|send| !send.is_permanent());
            }
        };
        typed.unwrap_or_else(|| network_error(error).is_some())
    }
}

fn is_transient(error: &LlmError) -> bool {
    use ErrorClass::{Billing, Cancelled, ContextOverflow, Overloaded, RateLimit, Timeout};
    match (error.class(), error.should_retry()) {
        (Billing | Cancelled, _) => false,
        (_, Some(advice)) => advice,
        (ContextOverflow, _) => false,
        // The class comes from the body, so it also covers an error inside a 200.
        (RateLimit | Timeout | Overloaded, _) => true,
        _ => error.is_connection_fault() || matches!(error.status(), Some(408 | 409 | 429 | 500..)),
    }
}

/// The wait that the server asked for.
pub(super) fn retry_after(error: &Error) -> Option<Duration> {
    let of_send = error.find::<SendError>().and_then(SendError::retry_after);
    of_send.or_else(|| error.find::<LlmError>()?.retry_after())
}

/// Whether the request may have taken effect in spite of the error.
pub(super) fn is_outcome_unknown(error: &Error) -> bool {
    match error.find::<SendError>() {
        Some(send) => send.is_outcome_unknown(),
        None => matches!(network_error(error), Some(Timeout | Closed)),
    }
}

/// Recognises the errors of a user's own client, and of a timeout layer below Retry.
fn network_error(error: &Error) -> Option<TransportErrorKind> {
    TransportErrorKind::of(error).filter(|kind| matches!(kind, Connect | Timeout | Closed))
}
