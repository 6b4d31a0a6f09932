use std::{fmt, time::Duration};

use crate::message::{Attempt, Error};

/// No target answered a prompt.
///
/// Its source holds an [`LlmError`](crate::message::LlmError) whose class is the reason: that of
/// the first model tried if it refused the prompt itself, else that of the last fault of a target.
#[derive(Debug, thiserror::Error)]
pub struct Exhausted {
    pub(super) attempts: Vec<Attempt>,
    pub(super) recovery: Option<Duration>,
    pub(super) source: Error,
}

impl Exhausted {
    /// The calls that were made, in order. There are none if every target had to be left alone.
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// The time from the error until the first cooling target recovers.
    pub fn soonest_recovery(&self) -> Option<Duration> {
        self.recovery
    }
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no model answered")?;
        for (
            position,
            Attempt {
                model,
                profile,
                class,
            },
        ) in self.attempts.iter().enumerate()
        {
            let lead = if position == 0 { "; tried" } else { "," };
            write!(f, "{lead} {model} with `{profile}` ({class})")?;
        }
        match self.recovery {
            Some(wait) => write!(
                f,
                "; soonest recovery in {:.0} s",
                wait.as_secs_f64().ceil()
            ),
            None => Ok(()),
        }
    }
}
