//! Drives a [`Search`] with a [`Prompt`].

pub(super) use super::search::Verdict;
use super::{
    caller::{Caller, Miss},
    failure::{Classifier, class_of},
    pick::Pick,
    search::Search,
    shared::Shared,
};
use crate::{
    message::{
        Answerer, Cancelled, Error, ErrorClass, LlmError, LlmService, Prompt, Reply, Target,
    },
    turn::Turn,
    util::{Quotable, ready},
};

/// One prompt on its way through the targets.
pub(super) struct Run<S> {
    search: Search,
    caller: PromptCaller<S>,
}

/// A reply that has begun.
pub(super) struct Answer<S> {
    pub(super) run: Run<S>,
    pub(super) pick: Pick,
    pub(super) reply: Reply,
}

pub(super) fn cancelled() -> Error {
    Error::new(
        LlmError::new(ErrorClass::Cancelled, "the model call was dropped").with_source(Cancelled),
    )
}

impl<S: LlmService> Run<S> {
    pub(super) fn new(inner: S, shared: Shared, prompt: Prompt) -> Self {
        let classifier = shared.classifier.clone();
        let mut search = Search::new(shared, prompt.model(), |_| true);
        search.stay_at(prompt.cached_at());
        search.hide_in_errors(Quotable::Prompt(prompt.clone()));
        Self {
            search,
            caller: PromptCaller {
                inner,
                prompt,
                classifier,
            },
        }
    }

    pub(super) fn turn(&self) -> &Turn {
        self.caller.prompt.turn()
    }

    /// Tries targets until one begins to answer.
    pub(super) async fn answer(mut self) -> Result<Answer<S>, Error> {
        let turn = self.turn().clone();
        let (pick, reply) = turn
            .unless_stopped(self.search.run(&mut self.caller))
            .await
            .ok_or_else(cancelled)??;
        Ok(Answer {
            run: self,
            pick,
            reply,
        })
    }

    /// Records that a reply broke off.
    pub(super) fn failed(&mut self, pick: Pick, error: Error) -> Verdict {
        self.search.failed(pick, self.caller.miss(error))
    }

    pub(super) fn has_next(&self) -> bool {
        self.search.has_next()
    }

    pub(super) fn exhausted(&mut self) -> Error {
        self.search.exhausted()
    }

    pub(super) fn answerer(&self, pick: &Pick, inner: Option<Box<Answerer>>) -> Box<Answerer> {
        self.search.answerer(pick, inner)
    }
}

struct PromptCaller<S> {
    inner: S,
    prompt: Prompt,
    classifier: Option<Classifier>,
}

impl<S> PromptCaller<S> {
    fn miss(&self, error: Error) -> Miss {
        if self.prompt.turn().is_stopped() {
            return Miss::fatal(cancelled());
        }
        // A shorter prompt on the wanted model is better than the long one on a fallback.
        let is_for_compaction = self.prompt.can_compact()
            && class_of(&error, self.classifier.as_ref()) == ErrorClass::ContextOverflow;
        Miss {
            may_move_on: !is_for_compaction,
            ..Miss::of_target(error)
        }
    }
}

impl<S: LlmService> Caller for PromptCaller<S> {
    type Output = Reply;

    async fn call(&mut self, target: Target) -> Result<Reply, Miss> {
        ready(&mut self.inner).await.map_err(Miss::fatal)?;
        let reply = self
            .inner
            .call(self.prompt.clone().with_target(target))
            .await;
        reply.map_err(|error| self.miss(Error::new(error)))
    }

    fn release(&mut self) {
        self.inner = self.inner.clone();
    }
}
