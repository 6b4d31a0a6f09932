//! The prompt of each round, kept within the model's context.

use std::fmt::Write;

use crate::{
    message::{Answerer, Message, ModelChoice, Part, Prompt, Role},
    turn::ToolRound,
    util::prefix,
};

/// No result is cut shorter than this to make room.
const LEAST_RESULT_BYTES: usize = 1 << 10;

/// Makes the prompts of one loop.
pub(super) struct Conversation {
    /// With the tools, and without the rounds.
    prompt: Prompt,
    /// How many of the turn's rounds an earlier loop has made. The prompt has those.
    earlier_rounds: usize,
    longest_result: usize,
}

impl Conversation {
    pub(super) fn new(prompt: Prompt, earlier_rounds: usize) -> Self {
        Self {
            prompt,
            earlier_rounds,
            longest_result: usize::MAX,
        }
    }

    /// The prompt after `rounds`, on a turn of its own, so that it can fail over.
    pub(super) fn prompt(&self, rounds: &[ToolRound]) -> Prompt {
        let (turn, rounds) = (self.prompt.turn().child(), self.own(rounds));
        let mut prompt = self.prompt.clone().with_turn(turn);
        for round in rounds {
            let results = round.results().into_iter().map(|mut result| {
                shorten(&mut result.output, self.longest_result);
                Part::ToolResult(result)
            });
            prompt.push(round.said().clone());
            prompt.push(Message::new(Role::User, results));
        }
        match rounds {
            [] => prompt,
            _ => prompt.with_can_compact(self.can_shrink(rounds)),
        }
    }

    /// The rounds of this loop.
    pub(super) fn own<'a>(&self, rounds: &'a [ToolRound]) -> &'a [ToolRound] {
        rounds.get(self.earlier_rounds..).unwrap_or_default()
    }

    /// Has later rounds stay on the profile that has this one in its cache.
    pub(super) fn answered_by(&mut self, answerer: &Answerer) {
        if let Some((profile, _)) = &answerer.profile {
            let choice = ModelChoice::new(answerer.model.clone()).with_profile(profile.clone());
            self.prompt = self.prompt.clone().with_cached_at(choice);
        }
    }

    /// Makes the next prompt shorter, if it can, after an overflow. Session cannot: it does not ask
    /// again once a tool has run.
    pub(super) fn shrink(&mut self, rounds: &[ToolRound]) -> bool {
        let rounds = self.own(rounds);
        let (longest, can_shrink) = (self.longest_shown(rounds), self.can_shrink(rounds));
        let earlier = self.prompt.messages().iter().map(|it| it.text().len());
        let is_mostly_results = longest * rounds.len() >= earlier.sum();
        match self.later_start() {
            Some(start) if !is_mostly_results || longest <= LEAST_RESULT_BYTES => {
                self.prompt.messages_mut().drain(..start);
            }
            _ => self.longest_result = (longest / 2).max(LEAST_RESULT_BYTES),
        }
        can_shrink
    }

    fn can_shrink(&self, rounds: &[ToolRound]) -> bool {
        self.longest_shown(rounds) > LEAST_RESULT_BYTES || self.later_start().is_some()
    }

    fn longest_shown(&self, rounds: &[ToolRound]) -> usize {
        let results = rounds.iter().flat_map(ToolRound::results);
        let longest = results.map(|result| result.output.len()).max();
        longest.unwrap_or(0).min(self.longest_result)
    }

    /// The first question in the later half of the history. No call before it has its result after it.
    fn later_start(&self) -> Option<usize> {
        let messages = self.prompt.messages();
        let is_question = |it: &Message| it.role() == Role::User && !it.has_tool_results();
        ((messages.len() / 2).max(1)..messages.len()).find(|&at| is_question(&messages[at]))
    }
}

/// Cuts a result to `max_bytes`, and tells the model of the rest.
pub(super) fn shorten(output: &mut String, max_bytes: usize) {
    let whole = output.len();
    if whole > max_bytes {
        output.truncate(prefix(output, max_bytes).len());
        let left_out = whole - output.len();
        _ = write!(
            output,
            "\n[The result is cut here. {left_out} more bytes are left out.]"
        );
    }
}
