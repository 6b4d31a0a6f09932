use std::{mem, sync::Arc};

use tower::Service;

use super::{
    LOG, SessionState,
    compact::{Compactor, latest_worth_keeping},
    history::{Exchange, History},
    limits::Limits,
    shorten::Shortener,
    truncation::PromptSize,
};
use crate::{
    message::{BoxError, Error, ErrorClass, LlmError, Message, Prompt, Reply, Trust},
    turn::{OnBehalfOf, Totals},
    util::call_ready,
};

/// A history of fewer bytes than this is not why a prompt was rejected.
const LEAST_TO_OVERFLOW: usize = 1_000;
/// A history far past its limits, as when they were lowered, is brought within them in this many steps.
const MOST_STEPS: usize = 8;

/// Gets an answer to one message, shortening its files and summarising the history as far as it must.
pub(super) struct AskLoop<'a, S> {
    model: &'a mut S,
    /// The turn's prompt, without any message.
    prompt: Prompt,
    question: &'a Message,
    shortener: Shortener<'a>,
    /// What is asked in its place, once its files have proved too long.
    pub(super) shortened: Option<Message>,
    /// All that is to be stored. The prompt may have less of it.
    pub(super) history: History,
    /// The stored message that is being answered.
    message_id: Option<Arc<str>>,
    /// How many of the oldest exchanges stay out of the prompt.
    left_out: usize,
    omits_risky_parts: bool,
    longest_transcript: usize,
    /// The size of the latest prompt.
    pub(super) size: PromptSize,
    /// What compaction has used.
    pub(super) spent: Totals,
    /// The history as it was loaded, if it has been compacted since.
    pub(super) original: Option<History>,
    /// The last call failed after it had marked an effect, so it was not repeated.
    pub(super) had_effect: bool,
    /// A compaction has failed, or has used up its calls.
    is_done_compacting: bool,
}

impl<'a, S> AskLoop<'a, S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>>,
{
    /// Takes the history out of `state`.
    pub(super) fn new(
        model: &'a mut S,
        prompt: Prompt,
        question: &'a Message,
        shortener: Shortener<'a>,
        state: &mut SessionState,
        message_id: Option<Arc<str>>,
    ) -> Self {
        Self {
            model,
            prompt,
            question,
            shortener,
            shortened: None,
            history: mem::take(&mut state.history),
            message_id,
            left_out: 0,
            omits_risky_parts: false,
            longest_transcript: state.longest_transcript(),
            size: PromptSize::default(),
            spent: Totals::default(),
            original: None,
            had_effect: false,
            is_done_compacting: false,
        }
    }

    pub(super) async fn ask(&mut self, limits: Limits, nearly_full: bool) -> Result<Reply, Error> {
        self.fit_limits(limits).await;

        // The first time, the latest exchanges stay word for word.
        let mut keeps_latest = true;
        if nearly_full && self.original.is_none() && self.can_compact() && !self.files_go_first() {
            self.compact_for_room(mem::take(&mut keeps_latest)).await;
        }
        // The loop ends: each round after the first few shows fewer exchanges, or less of the files.
        loop {
            let mut shown = self.shown();
            let (has_risky_parts, is_long) =
                (shown.has_risky_parts(), shown.size() >= LEAST_TO_OVERFLOW);
            let earlier_exchanges = shown.exchanges.len();
            if self.omits_risky_parts {
                shown.remove_risky_parts();
            }
            let mut prompt = self.prompt.clone().with_can_compact(self.can_compact());
            let question = self.shortened.as_ref().unwrap_or(self.question);
            let messages = shown.messages().chain([question.clone()]);
            messages.for_each(|message| prompt.push(message));
            self.size = PromptSize::of(&prompt);
            tracing::debug!(target: LOG, earlier_exchanges, "asking the model");
            let effects = prompt.turn().effects();
            let error = match call_ready(self.model, prompt).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };

            self.had_effect = self.prompt.turn().effects() != effects;
            let overflows = LlmError::class_of(&error) == Some(ErrorClass::ContextOverflow);
            if overflows && !self.had_effect && self.shorten(earlier_exchanges == 0) {
                continue;
            }
            let shrink_by = match LlmError::class_of(&error) {
                _ if earlier_exchanges == 0 || self.had_effect => return Err(error),
                Some(ErrorClass::ContextOverflow) => 2,
                // Tried even with nothing to omit, so that a transient rejection costs no summary.
                Some(ErrorClass::Format)
                    if (has_risky_parts || is_long) && !self.omits_risky_parts =>
                {
                    tracing::warn!(
                        target: LOG,
                        "the prompt was rejected; trying without earlier media and unanswered messages"
                    );
                    self.omits_risky_parts = true;
                    continue;
                }
                // It may be an unrecognised overflow. Shrink fast, to waste few calls if it is not.
                Some(ErrorClass::Format) if is_long => 8,
                _ => return Err(error),
            };
            let is_compacted =
                self.can_compact() && self.compact_for_room(mem::take(&mut keeps_latest)).await;
            if !is_compacted {
                self.left_out += earlier_exchanges - earlier_exchanges / shrink_by;
                tracing::warn!(
                    target: LOG,
                    exchanges = self.left_out,
                    "leaving the oldest history out of the prompt"
                );
            }
        }
    }

    /// The history that this turn's model may read.
    fn shown(&self) -> History {
        let mut shown = self.history.without_oldest(self.left_out);
        // After a replay, the tool loop brings the calls of the earlier run itself.
        let id = self.message_id.as_ref();
        shown.exchanges.retain(|exchange| !exchange.is_run_of(id));
        let asker = self.prompt.turn().get::<OnBehalfOf>();
        if asker.map_or(self.prompt.trust(), |it| it.trust) != Trust::Owner {
            let exchanges = shown.exchanges.iter_mut();
            exchanges.for_each(Exchange::hide_owners_data);
        }
        shown
    }

    /// Whether a summary can wait for an overflow, which would shorten the files and not the history.
    /// A server that cuts prompts reports none.
    fn files_go_first(&self) -> bool {
        let mut prompt = self.prompt.clone();
        let messages = self.history.messages().chain([self.question.clone()]);
        messages.for_each(|message| prompt.push(message));
        self.longest_transcript == usize::MAX
            && self.shortener.is_most_of(PromptSize::of(&prompt).bytes)
    }

    /// Takes from the question's files if they are most of the prompt, or if nothing else can go.
    fn shorten(&mut self, is_last_resort: bool) -> bool {
        let files = &mut self.shortener;
        let shorter = match is_last_resort {
            true => files.omit_scans().or_else(|| files.halve()),
            false if files.is_most_of(self.size.bytes) => files.halve(),
            false => None,
        };
        let Some(shorter) = shorter else {
            return false;
        };
        tracing::info!(target: LOG, "the files do not fit the model's context; asking with less of them");
        self.shortened = Some(shorter);
        true
    }

    /// Summarises what is past the limits, and leaves out what could not be summarised.
    async fn fit_limits(&mut self, limits: Limits) {
        let excess = limits.excess(&self.history.exchanges);
        if excess == 0 {
            return;
        }
        let least_step = excess.div_ceil(MOST_STEPS);
        while !limits.forgets()
            && self.can_compact()
            && let Some(step) = limits.next_step(&self.history.exchanges)
        {
            self.compact(step.max(least_step).min(self.history.exchanges.len()))
                .await;
        }
        self.left_out = limits.excess(&self.history.exchanges);
    }

    fn can_compact(&self) -> bool {
        !self.is_done_compacting && !self.history.exchanges.is_empty()
    }

    async fn compact_for_room(&mut self, keeps_latest: bool) -> bool {
        let kept = match keeps_latest {
            true => latest_worth_keeping(&self.history),
            false => 0,
        };
        self.compact(self.history.exchanges.len() - kept).await
    }

    /// Summarises the `older` oldest exchanges, and says whether the history is now shorter.
    async fn compact(&mut self, older: usize) -> bool {
        let mut compactor = Compactor::new(
            self.model,
            &self.prompt,
            &mut self.spent,
            self.longest_transcript,
        );
        // Boxed, so that every turn's future does not carry room for this rare work.
        match Box::pin(compactor.compact(&self.history, older)).await {
            Ok(history) => {
                let summarised = self.history.exchanges.len() - history.exchanges.len();
                self.is_done_compacting = summarised < older;
                self.left_out = self.left_out.saturating_sub(summarised);
                let longer = mem::replace(&mut self.history, history);
                self.original.get_or_insert(longer);
                true
            }
            Err(error) => {
                tracing::warn!(
                    target: LOG,
                    error = format_args!("{error:#}"),
                    "could not compact the history"
                );
                self.is_done_compacting = true;
                false
            }
        }
    }
}
