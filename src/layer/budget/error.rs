use std::time::Duration;

use super::{Limit, Scope};

/// A turn or a model call was refused, since a limit is reached.
///
/// [`BudgetLayer`](super::BudgetLayer) answers in its place, and leaves it [on the turn](crate::Turn::get)
/// of a message that got no answer from the model.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the {scope} budget has reached its `{limit}`")]
pub struct OverBudget {
    pub(super) scope: Scope,
    pub(super) limit: Limit,
    pub(super) retry_after: Duration,
    /// Since 1970.
    pub(super) window_end: Duration,
}

impl OverBudget {
    /// Whose limit it is.
    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// Which limit it is.
    pub fn limit(&self) -> Limit {
        self.limit
    }

    /// The time from the refusal until the limit's minute or day ends.
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }
}

/// A model call was refused, since it falls under a limit in dollars and its price is not known.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a budget has `dollars_per_day`, and the model has no prices")]
#[non_exhaustive]
pub struct Unpriced;
