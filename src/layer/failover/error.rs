use std::{fmt, time::Duration};

use super::failure::Failure;
use crate::message::{Attempt, Error, LlmError};

/// No target answered a request.
///
/// Its source holds an [`LlmError`] whose class says what a caller can do:
/// `ContextOverflow` if the prompt was too long for the wanted model, `Format` if any model refused
/// its content, and otherwise the class of the last failure. That error is
/// [transient](LlmError::is_transient) if any target's was, unless the wanted model refused the prompt.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Exhausted {
    attempts: Vec<Attempt>,
    recovery: Option<Duration>,
    retry_after: Option<Duration>,
    source: Error,
}

impl Exhausted {
    /// The calls that were made, in order. There are none if every target was unavailable.
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// The time from the error until the first cooling target recovers.
    pub fn soonest_recovery(&self) -> Option<Duration> {
        self.recovery
    }

    /// How long to wait before asking again, as for a `Retry-After` header. It is the least over the
    /// cooling targets: the wait that a server named, or else the cooldown, up to a minute.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no model answered")?;
        for (position, attempt) in self.attempts.iter().enumerate() {
            let (model, profile, class) = (&attempt.model, &attempt.profile, attempt.class);
            let lead = if position == 0 { "; tried" } else { "," };
            write!(f, "{lead} {model} with `{profile}` ({class})")?;
        }
        if let Some(seconds) = self.recovery.map(|wait| wait.as_secs_f64().ceil()) {
            write!(f, "; soonest recovery in {seconds:.0} s")?;
        }
        Ok(())
    }
}

/// The failed attempts of one prompt.
#[derive(Default)]
pub(super) struct FailedAttempts {
    pub(super) attempts: Vec<Attempt>,
    cause: Option<(Relevance, Failure)>,
    any_is_transient: bool,
}

/// Which failure is reported as the cause, the least relevant first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Relevance {
    /// The prompt may well fit the wanted model once that is back.
    TooLongForFallback,
    /// A key that failed for another reason may yet be allowed.
    Forbidden,
    FaultOfTarget,
    /// Without an old image, say, the fallback could answer now.
    RefusedByFallback,
    RefusedByWanted,
}

impl FailedAttempts {
    /// A failure without a relevance is not reported as the cause.
    pub(super) fn push(
        &mut self,
        attempt: Attempt,
        failure: Failure,
        relevance: Option<Relevance>,
    ) {
        self.any_is_transient |= is_transient(&failure.clone().into_error());
        if let Some(relevance) = relevance
            && (self.cause.as_ref()).is_none_or(|(known, _)| relevance >= *known)
        {
            self.cause = Some((relevance, failure));
        }
        self.attempts.push(attempt);
    }

    /// `untried` gives the cause if no attempt was made.
    pub(super) fn into_error(
        self,
        recovery: Option<Duration>,
        retry_after: Option<Duration>,
        untried: impl FnOnce() -> Error,
    ) -> Exhausted {
        let source = self.cause.map_or_else(untried, |(relevance, failure)| {
            let (class, error) = (failure.class, failure.into_error());
            let may_pass = self.any_is_transient && relevance != Relevance::RefusedByWanted;
            if !may_pass || is_transient(&error) {
                return error;
            }
            let typed = LlmError::new(class, "another target is unavailable for now");
            Error::new(typed.with_transient(true).with_source(error))
        });
        Exhausted {
            attempts: self.attempts,
            recovery,
            retry_after,
            source,
        }
    }
}

fn is_transient(error: &Error) -> bool {
    error.find().is_some_and(LlmError::is_transient)
}
