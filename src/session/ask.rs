use tower::Service;

use super::{
    SessionState,
    compact::{Compactor, Keep, class_of},
    state::History,
};
use crate::{
    message::{BoxError, Error, ErrorClass, Message, ModelChoice, Part, Prompt, Reply, Totals},
    util::call_ready,
};

/// The share of the context at which the history is compacted, leaving room for the answer.
const NEARLY_FULL: f64 = 0.8;

/// Rough sizes, for what no model has counted yet.
const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: u64 = 1_500;

/// Gets an answer to one message, changing the history as far as it must.
pub(super) struct Asking<'a, S> {
    pub(super) model: &'a mut S,
    /// The turn's prompt, without any message.
    pub(super) prompt: Prompt,
    pub(super) question: &'a Message,
    pub(super) history: History,
    /// What compaction has used.
    pub(super) spent: Totals,
    pub(super) compacted: bool,
    pub(super) cleaned: bool,
    pub(super) compaction_failed: bool,
}

impl<S> Asking<'_, S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>>,
{
    pub(super) async fn ask(&mut self, nearly_full: bool) -> Result<Reply, Error> {
        if nearly_full && self.can_compact() {
            self.compact().await;
        }
        // It ends: the second compaction leaves no exchange, and cleaning happens once.
        loop {
            let mut prompt = self.prompt.clone().with_can_compact(self.can_compact());
            self.history
                .messages()
                .chain([self.question.clone()])
                .for_each(|message| prompt.push(message));
            let earlier_exchanges = self.history.exchanges.len();
            tracing::debug!(earlier_exchanges, "asking the model");
            let error = match call_ready(self.model, prompt).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match class_of(&error) {
                Some(ErrorClass::ContextOverflow) if self.can_compact() => self.compact().await,
                Some(ErrorClass::Format) if !self.cleaned => {
                    self.history = self.history.without_suspects().ok_or(error)?;
                    self.cleaned = true;
                    tracing::warn!(
                        "the prompt was rejected; trying without earlier images and unanswered messages"
                    );
                }
                _ => return Err(error),
            }
        }
    }

    fn can_compact(&self) -> bool {
        !self.compaction_failed && !self.history.exchanges.is_empty()
    }

    async fn compact(&mut self) {
        let keep = if self.compacted {
            Keep::Nothing
        } else {
            Keep::Latest
        };
        let blank = blank_prompt(&self.prompt);
        let mut compactor = Compactor {
            model: self.model,
            blank: &blank,
            spent: &mut self.spent,
        };
        // Boxed, so that every turn's future does not carry room for this rare work.
        match Box::pin(compactor.compact(&self.history, keep)).await {
            Ok(history) => (self.history, self.compacted) = (history, true),
            Err(error) => {
                tracing::warn!(
                    error = format_args!("{error:#}"),
                    "could not compact the history"
                );
                self.compaction_failed = true;
            }
        }
    }
}

/// A prompt for the same model on a turn of its own, since the chat sees nothing of it.
pub(super) fn blank_prompt(of_turn: &Prompt) -> Prompt {
    let mut blank = Prompt::new([]);
    blank.extensions_mut().clone_from(of_turn.extensions());
    if let Some(address) = of_turn.address() {
        blank = blank.with_address(address.clone());
    }
    match of_turn.model() {
        Some(choice) => blank.with_model(choice.clone()),
        None => blank,
    }
}

/// Whether the next prompt comes near the context size of the model that will read it.
pub(super) fn is_nearly_full(
    state: &SessionState,
    question: &Message,
    choice: Option<&ModelChoice>,
) -> bool {
    let last = state.last_answerer.as_ref();
    let same_model = last.filter(|last| choice.is_none_or(|choice| *choice.model() == last.model));
    let Some(size) = same_model.and_then(|last| last.context_size) else {
        return false;
    };
    let so_far = state.context_tokens.unwrap_or_else(|| {
        state
            .history
            .messages()
            .map(|message| estimate(&message))
            .sum()
    });
    so_far.saturating_add(estimate(question)) as f64 >= size as f64 * NEARLY_FULL
}

fn estimate(message: &Message) -> u64 {
    let tokens = |part: &Part| match part {
        Part::Text(text) => text.len().div_ceil(BYTES_PER_TOKEN) as u64,
        _ => TOKENS_PER_IMAGE,
    };
    message.parts().iter().map(tokens).sum()
}
