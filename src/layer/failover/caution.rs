//! How a search differs for a request that another program wrote.
//!
//! That program chooses the model, the route, the betas and the tools. What it provokes with them must
//! not cool what others depend on.

use std::{sync::Arc, time::Duration};

use crate::message::{Error, ErrorClass};

pub(super) type FailureHook = Arc<dyn Fn(ErrorClass) + Send + Sync>;

/// The default is for the layer's own requests, and changes nothing.
#[derive(Clone, Default)]
pub(super) struct Caution {
    /// Only the caller has named the wanted model, so it may be a mistake. If the provider does not
    /// know or allow it, nothing cools and no fallback stands in. Other failures cool that name alone.
    pub(super) is_unlisted: bool,
    /// The caller cannot change the request to suit a fallback, and so is not told of one's refusal.
    pub(super) hides_fallbacks: bool,
    /// Whether an error says that a good key may not do what the request asks. It cools nothing.
    pub(super) forbids: Option<fn(&Error) -> bool>,
    /// Whether an error is as likely the request's fault as the server's. It cools nothing.
    pub(super) is_unexplained: Option<fn(&Error) -> bool>,
    /// How old the health that was loaded from the store may be.
    pub(super) max_health_age: Duration,
    /// How long a probe keeps other requests waiting, where a good answer may take minutes.
    pub(super) probe_limit: Option<Duration>,
    /// Leaves out the span of an attempt, where the client logs nothing and it would only cost time.
    pub(super) omits_span: bool,
    /// Is told of each failed attempt as it ends, since the caller may not stay for the outcome.
    pub(super) on_failure: Option<FailureHook>,
}

impl Caution {
    pub(super) fn is_forbidden(&self, error: &Error) -> bool {
        self.forbids.is_some_and(|forbids| forbids(error))
    }

    pub(super) fn may_be_provoked(&self, error: &Error) -> bool {
        self.is_forbidden(error) || self.is_unexplained.is_some_and(|is| is(error))
    }
}
