use std::{io, time::Duration};

use crate::message::{Cancelled, Error, ErrorClass, LlmError, SendError, SendErrorKind};

/// Which errors a preset repeats. All of them are told apart by type, never by wording.
#[derive(Clone, Copy, Debug)]
pub(super) enum RetriesOn {
    AnythingNotPermanent,
    PassingSendFaults,
    RateLimits,
    PassingModelFaults,
}

impl RetriesOn {
    pub(super) fn covers(self, error: &Error) -> bool {
        if error.find::<Cancelled>().is_some() {
            return false;
        }
        let (send, model) = (error.find::<SendError>(), error.find::<LlmError>());
        let typed = match self {
            Self::RateLimits => {
                return send.is_some_and(|send| send.kind() == SendErrorKind::RateLimited);
            }
            Self::PassingSendFaults => send.map(|send| !send.is_permanent()),
            Self::PassingModelFaults => model.map(is_passing),
            Self::AnythingNotPermanent => {
                let model_may_pass = model.is_none_or(|model| {
                    is_passing(model)
                        || (model.class() == ErrorClass::Unknown && model.should_retry().is_none())
                });
                return model_may_pass && send.is_none_or(|send| !send.is_permanent());
            }
        };
        typed.unwrap_or_else(|| network_fault(error).is_some())
    }
}

fn is_passing(error: &LlmError) -> bool {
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

/// The wait that the server named.
pub(super) fn named_wait(error: &Error) -> Option<Duration> {
    let of_send = error.find::<SendError>().and_then(SendError::retry_after);
    of_send.or_else(|| error.find::<LlmError>()?.retry_after())
}

/// Whether the request may have taken effect in spite of the error.
pub(super) fn is_outcome_unknown(error: &Error) -> bool {
    match error.find::<SendError>() {
        Some(send) => send.is_outcome_unknown(),
        None => network_fault(error) == Some(NetworkFault::AfterWriting),
    }
}

#[derive(PartialEq)]
enum NetworkFault {
    BeforeWriting,
    AfterWriting,
}

/// Recognises the errors of a user's own client, and of a timeout layer below retry.
fn network_fault(error: &Error) -> Option<NetworkFault> {
    use io::ErrorKind::*;
    if error.find::<tower::timeout::error::Elapsed>().is_some()
        || error.find::<tokio::time::error::Elapsed>().is_some()
    {
        return Some(NetworkFault::AfterWriting);
    }
    match error.find::<io::Error>()?.kind() {
        ConnectionRefused | HostUnreachable | NetworkUnreachable | NetworkDown | NotConnected => {
            Some(NetworkFault::BeforeWriting)
        }
        TimedOut | ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof => {
            Some(NetworkFault::AfterWriting)
        }
        _ => None,
    }
}
