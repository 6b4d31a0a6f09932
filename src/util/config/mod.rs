//! What the layers' config types have in common.

mod mode;
mod secret;

pub use self::mode::{in_any_case, optional_in_any_case};
pub use self::secret::{Secret, Url};

/// A day, in milliseconds.
pub const DAY_MS: u64 = 86_400_000;

/// A value that its layer cannot work with. It names the key, and never quotes the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct InvalidValue {
    key: String,
    problem: String,
    related: Vec<String>,
}

impl InvalidValue {
    /// The value of `key` has this problem, such as "must not be empty".
    pub fn new(key: impl Into<String>, problem: impl ToString) -> Self {
        Self {
            key: key.into(),
            problem: problem.to_string(),
            related: Vec::new(),
        }
    }

    /// Names another key of the same config on which the problem depends. While that key has a
    /// mistake of its own, the gateway does not report this one.
    #[must_use]
    pub fn with_related(mut self, key: impl Into<String>) -> Self {
        self.related.push(key.into());
        self
    }

    /// The same for a config that is the table `parent` of another.
    #[must_use]
    pub fn under(mut self, parent: &str) -> Self {
        for key in self.related.iter_mut().chain([&mut self.key]) {
            *key = format!("{parent}.{key}");
        }
        self
    }

    /// The [other keys](Self::with_related) on which the problem depends.
    pub fn related(&self) -> &[String] {
        &self.related
    }

    /// The key in snake case, as a path within its config: `per_chat.every_ms`, `owners[2]`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is wrong with the value.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

/// Fails with `problem` unless `holds`.
pub fn require(holds: bool, key: &str, problem: &str) -> Result<(), InvalidValue> {
    if holds {
        Ok(())
    } else {
        Err(InvalidValue::new(key, problem))
    }
}

/// Fails if `value` is below `least`.
pub fn at_least(key: &str, value: u64, least: u64) -> Result<(), InvalidValue> {
    let problem = format!("out of range; expected a whole number of {least} or more");
    require(value >= least, key, &problem)
}

/// A config has no `None` in TOML, so it spells "no limit" as zero.
pub fn unless_zero(millis: u64) -> Option<std::time::Duration> {
    (millis > 0).then(|| std::time::Duration::from_millis(millis))
}

/// A duration as a config holds it, rounded up so that a short one does not become zero.
pub fn to_millis(duration: std::time::Duration) -> u64 {
    let millis = duration.as_nanos().div_ceil(1_000_000);
    millis.try_into().unwrap_or(u64::MAX)
}
