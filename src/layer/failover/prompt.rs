//! Drives a [`Search`] with a [`Prompt`].

use std::{sync::Arc, time::Duration};

use super::{
    caller::{CallError, Caller},
    pick::Pick,
    search::Search,
    shared::Shared,
};
use crate::{
    message::{Cancelled, Error, ErrorClass, LlmError, LlmService, Prompt, Reply, Target},
    turn::{ModelTrouble, PacedRetry, WaitingTime},
    util::{Quotable, Secrets, ready},
};

/// One prompt, and its search for a target.
pub(super) struct PromptSearch<S> {
    pub(super) search: Search,
    pub(super) caller: PromptCaller<S>,
}

/// A reply that has begun.
pub(super) struct ActiveReply<S> {
    pub(super) run: PromptSearch<S>,
    pub(super) pick: Pick,
    pub(super) reply: Reply,
}

pub(super) fn cancelled() -> Error {
    Error::new(
        LlmError::new(ErrorClass::Cancelled, "the model call was dropped").with_source(Cancelled),
    )
}

impl<S: LlmService> PromptSearch<S> {
    pub(super) fn new(inner: S, shared: Arc<Shared>, prompt: Prompt) -> Self {
        let mut search = Search::new(&shared, prompt.model(), |_| true);
        search.stay_at(prompt.cached_at());
        search.set_paced(prompt.turn().get::<PacedRetry>().is_some());
        search.private = Some(Secrets::default().with_words(Quotable::Prompt(prompt.clone())));
        let caller = PromptCaller {
            inner,
            prompt,
            shared,
            effects: 0,
        };
        Self { search, caller }
    }

    /// Tries targets until one begins to answer.
    pub(super) async fn start(mut self) -> Result<ActiveReply<S>, Error> {
        let turn = self.caller.prompt.turn().clone();
        let found = turn.unless_stopped(self.search.run(&mut self.caller)).await;
        let (pick, reply) = found.ok_or_else(cancelled)??;
        Ok(ActiveReply {
            run: self,
            pick,
            reply,
        })
    }
}

pub(super) struct PromptCaller<S> {
    inner: S,
    pub(super) prompt: Prompt,
    shared: Arc<Shared>,
    /// The turn's count of effects when the latest call began.
    effects: u64,
}

impl<S> PromptCaller<S> {
    /// What follows from an error of the latest call, before its reply or in it.
    pub(super) fn assess(&self, error: Error) -> CallError {
        let turn = self.prompt.turn();
        if turn.is_stopped() {
            return CallError::fatal(cancelled());
        }
        // A shorter prompt on the wanted model is better than the long one on a fallback.
        let is_for_compaction = self.prompt.can_compact()
            && self.shared.class_of(&error) == ErrorClass::ContextOverflow;
        CallError {
            may_try_next: !is_for_compaction && turn.effects() == self.effects,
            ..CallError::of_target(error)
        }
    }
}

impl<S: LlmService> Caller for PromptCaller<S> {
    type Output = Reply;

    async fn call(&mut self, target: Target) -> Result<Reply, CallError> {
        ready(&mut self.inner).await.map_err(CallError::fatal)?;
        self.effects = self.prompt.turn().effects();
        let call = self.inner.call(self.prompt.clone().with_target(target));
        call.await.map_err(|error| self.assess(Error::new(error)))
    }

    fn release(&mut self) {
        self.inner = self.inner.clone();
    }

    fn report_trouble(&self) {
        ModelTrouble::report_failure(self.prompt.turn());
    }

    fn waited(&self) -> Duration {
        WaitingTime::of(self.prompt.turn())
    }
}
