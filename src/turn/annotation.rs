//! What one layer leaves in a message's extensions for another, so that neither imports the other.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use crate::message::{Answerer, Settings, ShowReasoning, Usage, Verbose};

/// On the turn of a `/stop`: it has cancelled an earlier turn, or text that was waiting.
///
/// A layer that holds messages back [inserts](super::Turn::insert) it, and Command words its answer
/// by it.
#[derive(Clone, Copy, Debug)]
pub struct StoppedSomething;

/// What Command wants of Session, and the slot for Session's report.
#[derive(Clone, Debug)]
pub(crate) struct SessionRequest {
    pub(crate) change: SessionChange,
    /// Whether the message then goes to the model.
    pub(crate) answer: bool,
    pub(crate) report: Arc<OnceLock<SessionReport>>,
}

impl SessionRequest {
    pub(crate) fn new(change: SessionChange, answer: bool) -> Self {
        Self {
            change,
            answer,
            report: Arc::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SessionChange {
    None,
    /// Keeps the message's directives for the session.
    KeepDirectives,
    Reset,
    Compact,
}

/// A session, after the change that was asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct SessionReport {
    /// The session's settings over the defaults.
    pub(crate) settings: Settings,
    pub(crate) totals: Totals,
    /// The size of the last turn, in tokens.
    pub(crate) context_tokens: Option<u64>,
    pub(crate) compactions: u32,
    pub(crate) last_answerer: Option<Answerer>,
    pub(crate) idle_for: Option<Duration>,
    /// How many exchanges this request summarised.
    pub(crate) compacted: usize,
}

/// What a session has used. A figure is `None` until a model has reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    /// Read and written.
    pub(crate) tokens: Option<(u64, u64)>,
    /// Of the tokens read, those that came from the provider's cache and those that went into it.
    pub(crate) cache: (u64, u64),
    pub(crate) cost: Option<f64>,
}

impl Totals {
    pub(crate) fn add(&mut self, more: Self) {
        let Some((input, output)) = more.tokens else {
            return;
        };
        let Some((all_input, all_output)) = self.tokens else {
            *self = more;
            return;
        };
        self.tokens = Some((
            all_input.saturating_add(input),
            all_output.saturating_add(output),
        ));
        self.cache = (
            self.cache.0.saturating_add(more.cache.0),
            self.cache.1.saturating_add(more.cache.1),
        );
        // One call without a price makes the total unknown, and a part would pass for the whole.
        self.cost = self.cost.zip(more.cost).map(|(all, more)| all + more);
    }
}

impl From<&Usage> for Totals {
    fn from(usage: &Usage) -> Self {
        Self {
            tokens: Some((usage.input_tokens, usage.output_tokens)),
            cache: (usage.cached_tokens, usage.cache_write_tokens),
            cost: usage.cost,
        }
    }
}

/// What the chat wants to see beside the answer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Presentation {
    pub(crate) verbose: Verbose,
    pub(crate) reasoning: ShowReasoning,
    pub(crate) prefix: Option<Arc<str>>,
    /// The header of the envelope that the model reads, which the chat must not see copied.
    pub(crate) header: Option<Arc<str>>,
}
