//! The tool calls of an exchange. Nothing here can part a call from its result.

use std::sync::Arc;

use crate::{
    chunker::ReplyFilter,
    message::{CallStatus, Message, Part, Role, ToolCall, ToolResult},
    turn::ToolRound,
    util::prefix,
};

/// What is left of an old result when the history needs room.
const SHRUNK_RESULT: usize = 1 << 10;
const REST_LEFT_OUT: &str = "\n[The rest of this result is no longer kept.]";

/// One reply of the model that called tools, and what they gave. Cloning is cheap.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Round {
    /// What the chat saw of the words before the calls. It may be empty.
    words: Arc<str>,
    calls: Arc<[(ToolCall, ToolResult)]>,
}

impl Round {
    pub(super) fn new(
        words: &str,
        calls: impl IntoIterator<Item = (ToolCall, ToolResult)>,
    ) -> Self {
        Self {
            words: words.into(),
            calls: calls.into_iter().collect(),
        }
    }

    /// The rounds of a turn that showed the chat `delivered`, and what is left of that for its
    /// answer. Words that a layer above has changed stay in the answer.
    pub(super) fn all_of<'a>(
        logged: &[ToolRound],
        mut delivered: &'a str,
        filter: impl Fn() -> ReplyFilter,
    ) -> (Vec<Self>, &'a str) {
        let mut rounds = Vec::new();
        for round in logged {
            let written = filter().answer_in(&round.said().text());
            let (words, rest) = delivered.split_at(length_in(delivered, &written));
            delivered = without_blank_start(rest);
            let calls = round.calls().map(|(call, _)| call.clone());
            rounds.push(Self::new(words.trim_end(), calls.zip(round.results())));
        }
        (rounds, delivered)
    }

    pub(super) fn words(&self) -> &str {
        &self.words
    }

    pub(super) fn calls(&self) -> &[(ToolCall, ToolResult)] {
        &self.calls
    }

    /// The model's message, and that of the results.
    pub(super) fn messages(&self) -> [Message; 2] {
        let words = (!self.words.is_empty()).then(|| Part::Text(self.words.to_string()));
        let calls = self.calls.iter().map(|it| Part::ToolCall(it.0.clone()));
        let results = self.calls.iter().map(|it| Part::ToolResult(it.1.clone()));
        [
            Message::new(Role::Assistant, words.into_iter().chain(calls)),
            Message::new(Role::User, results),
        ]
    }

    pub(super) fn size(&self) -> usize {
        let size = |(call, result): &(ToolCall, ToolResult)| {
            let names = 2 * (call.id.len() + call.name.len());
            size_of::<(ToolCall, ToolResult)>() + names + call.arguments.len() + result.output.len()
        };
        self.words.len() + self.calls.iter().map(size).sum::<usize>()
    }

    /// Keeps only the start of each long result.
    pub(super) fn shrink(&mut self) {
        let is_long = |output: &str| output.len() > SHRUNK_RESULT + REST_LEFT_OUT.len();
        if self.calls.iter().any(|(_, result)| is_long(&result.output)) {
            self.change(|_, ToolResult { output, .. }| {
                if is_long(output) {
                    *output = [prefix(output, SHRUNK_RESULT), REST_LEFT_OUT].concat();
                }
            });
        }
    }

    /// Puts `reason` in the place of each result.
    pub(super) fn omit_results(&mut self, reason: &str) {
        self.change(|_, result| omit(result, reason));
    }

    /// Leaves only which tools were called and what became of the calls, so that the model still knows
    /// what has been done.
    pub(super) fn omit_data(&mut self, reason: &str) {
        self.change(|arguments, result| {
            *arguments = "{}".into();
            omit(result, reason);
        });
    }

    pub(super) fn omit_words(&mut self) {
        self.words = Arc::default();
    }

    fn change(&mut self, change: impl Fn(&mut String, &mut ToolResult)) {
        for (call, result) in Arc::make_mut(&mut self.calls) {
            change(&mut call.arguments, result);
        }
    }
}

/// The result's own words for its status may quote the arguments or a tool's error, so they go too.
fn omit(result: &mut ToolResult, reason: &str) {
    let status = match result.status() {
        CallStatus::Succeeded | CallStatus::Failed => "",
        CallStatus::NotRun => " The call did not run.",
        CallStatus::AwaitsApproval => {
            " The call did not run: the user was asked to approve it. If they did, it was made again."
        }
        CallStatus::Unknown => {
            " Its outcome is unknown: it may have taken effect. Do not repeat it unless the user asks you to."
        }
    };
    result.output = [reason, status].concat();
}

/// How many bytes at the start of `delivered` are `words`, or the start of them if it ends first.
/// Cutting a reply changes its blank space, so that is not compared.
fn length_in(delivered: &str, words: &str) -> usize {
    let mut seen = delivered.char_indices().filter(|(_, c)| !c.is_whitespace());
    let mut length = 0;
    for written in words.chars().filter(|c| !c.is_whitespace()) {
        match seen.next() {
            Some((at, c)) if c == written => length = at + c.len_utf8(),
            Some(_) => return 0,
            None => break,
        }
    }
    length
}

/// It keeps the indentation of the first line, which Markdown reads.
fn without_blank_start(text: &str) -> &str {
    let blank = &text[..text.len() - text.trim_start().len()];
    &text[blank.rfind('\n').map_or(0, |end| end + 1)..]
}
