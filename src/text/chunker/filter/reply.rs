use std::{mem, sync::Arc};

use super::{
    ReasoningTags, Segment, SilenceGate, control_tokens::ControlTokens, header::CopiedHeader,
    segment::MAX_HELD,
};
use crate::chunker::code_context::CodeContext;

/// What a [`ReplyFilter`] has left of a reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remainder {
    /// The reply had no text, or only whitespace.
    #[default]
    Blank,
    /// The reply had text, and none of it is for the user. The model has failed to answer.
    AllHidden,
    /// The model chose to say nothing, with `NO_REPLY`.
    Silence,
    /// There is an answer.
    Answer,
}

/// Takes out of a streamed reply all that is not for the user: reasoning, a model's control
/// tokens, tool calls written as text, a copy of the envelope's header, and `NO_REPLY`.
///
/// [`ChunkLayer`](crate::ChunkLayer) has one. Use it yourself where you read a model's text
/// without that layer. The result does not depend on how the text is divided into deltas.
///
/// ```
/// use tower_reply::chunker::{Remainder, ReplyFilter, Segment};
///
/// let (mut filter, mut answer) = (ReplyFilter::default(), String::new());
/// let mut keep = |segment: Segment<'_>| match segment {
///     Segment::Text(text) => answer.push_str(text),
///     Segment::Retract => answer.clear(),
///     _ => {}
/// };
/// for delta in ["Porto? No.\n</th", "ink>\nLisbon.\nNO_", "REPLY"] {
///     filter.push(delta, &mut keep);
/// }
/// assert_eq!(filter.finish(&mut keep), Remainder::Answer);
/// assert_eq!(answer.trim(), "Lisbon.");
/// ```
#[derive(Clone, Debug)]
pub struct ReplyFilter {
    tokens: ControlTokens,
    /// The header may come before the reasoning, or after it.
    header: CopiedHeader,
    tags: ReasoningTags,
    answer: AnswerFilter,
    has_input: bool,
    expects_closing_tag: bool,
}

/// The filters for the text that is left once the reasoning is out.
#[derive(Clone, Debug, Default)]
struct AnswerFilter {
    /// The text that is reasoning if a closing tag follows, while one is expected.
    held: Option<String>,
    header: CopiedHeader,
    gate: SilenceGate,
    has_output: bool,
    is_silent: bool,
}

impl Default for ReplyFilter {
    fn default() -> Self {
        Self::new(ReasoningTags::default())
    }
}

impl ReplyFilter {
    /// A filter that knows reasoning by these tags.
    pub fn new(tags: ReasoningTags) -> Self {
        Self {
            tokens: ControlTokens::default(),
            header: CopiedHeader::default(),
            tags: tags.with_tool_calls(),
            answer: AnswerFilter::default(),
            has_input: false,
            expects_closing_tag: false,
        }
    }

    /// Names the header of the message that is being answered, brackets included. Without it, any
    /// label with a time and either a channel and a sender, or the time elapsed, is taken for one.
    #[must_use]
    pub fn with_header(mut self, header: impl Into<Arc<str>>) -> Self {
        self.header.original = Some(header.into());
        self.answer
            .header
            .original
            .clone_from(&self.header.original);
        self
    }

    /// Holds this reply's text until a closing tag shows it to be reasoning, or until its end. Call
    /// it for a model whose earlier replies gave [`Segment::Retract`].
    pub fn expect_closing_tag(&mut self) {
        self.expects_closing_tag = true;
        self.tags.expect_closing_tag();
        self.answer.held.get_or_insert_default();
    }

    /// Takes the next part of the reply, and calls `emit` with each segment that is now clear.
    #[inline]
    pub fn push(&mut self, delta: &str, mut emit: impl FnMut(Segment<'_>)) {
        self.has_input = self.has_input || !delta.trim_start().is_empty();
        let (header, tags, answer) = (&mut self.header, &mut self.tags, &mut self.answer);
        self.tokens.push(delta, |segment| {
            route(segment, header, tags, answer, &mut emit);
        });
    }

    /// Ends the text before a tool call, and calls `emit` with what was still held. Returns whether
    /// the text ended in a code fence that is still open.
    pub fn pause(&mut self, emit: impl FnMut(Segment<'_>)) -> bool {
        let mut context = self.flush(emit);
        context.feed("\n\n");
        context.is_code() == Some(true)
    }

    fn flush(&mut self, mut emit: impl FnMut(Segment<'_>)) -> CodeContext {
        let (header, tags, answer) = (&mut self.header, &mut self.tags, &mut self.answer);
        self.tokens
            .finish(|segment| route(segment, header, tags, answer, &mut emit));
        header.finish(|text| tags.push(text, |segment| answer.push(segment, &mut emit)));
        let context = tags.pause(|segment| answer.push(segment, &mut emit));
        answer.finish(&mut emit);
        answer.held = self.expects_closing_tag.then(String::new);
        context
    }

    /// Ends the reply, calls `emit` with what was still held, and gets ready for another.
    pub fn finish(&mut self, emit: impl FnMut(Segment<'_>)) -> Remainder {
        self.flush(emit);
        let remainder = if self.answer.has_output {
            Remainder::Answer
        } else if self.answer.is_silent {
            Remainder::Silence
        } else if self.has_input {
            Remainder::AllHidden
        } else {
            Remainder::Blank
        };
        self.reset();
        remainder
    }

    /// Forgets the reply so far.
    pub fn reset(&mut self) {
        self.tokens = ControlTokens::default();
        self.header.reset();
        self.tags.reset();
        self.answer.reset();
        (self.has_input, self.expects_closing_tag) = (false, false);
    }

    /// The answer in a whole reply.
    ///
    /// ```
    /// use tower_reply::chunker::ReplyFilter;
    ///
    /// assert_eq!(ReplyFilter::default().answer_in("<thought>Be brief.</thought>Lisbon."), "Lisbon.");
    /// ```
    pub fn answer_in(mut self, reply: &str) -> String {
        let mut answer = String::new();
        let mut keep = |segment: Segment<'_>| match segment {
            Segment::Text(text) => answer.push_str(text),
            Segment::Retract => answer.clear(),
            Segment::Reasoning(_) => {}
        };
        self.push(reply, &mut keep);
        self.finish(&mut keep);
        answer
    }
}

/// Hands what the control tokens leave to the later filters.
#[inline]
fn route(
    segment: Segment<'_>,
    header: &mut CopiedHeader,
    tags: &mut ReasoningTags,
    answer: &mut AnswerFilter,
    emit: &mut impl FnMut(Segment<'_>),
) {
    match segment {
        Segment::Text(text) => header.push(text, |text| {
            tags.push(text, |segment| answer.push(segment, emit));
        }),
        other => emit(other),
    }
}

impl AnswerFilter {
    #[inline]
    fn push(&mut self, segment: Segment<'_>, emit: &mut impl FnMut(Segment<'_>)) {
        match (segment, &mut self.held) {
            (Segment::Text(text), None) => self.pass(text, emit),
            (Segment::Text(text), Some(held)) => {
                held.push_str(text);
                if held.len() > MAX_HELD {
                    self.release(emit);
                }
            }
            (Segment::Reasoning(_), _) => emit(segment),
            (Segment::Retract, held) => {
                let reasoning = mem::take(held).unwrap_or_default();
                self.reset();
                emit(Segment::Retract);
                if !reasoning.is_empty() {
                    emit(Segment::Reasoning(&reasoning));
                }
            }
        }
    }

    #[inline]
    fn pass(&mut self, text: &str, emit: &mut impl FnMut(Segment<'_>)) {
        let (gate, has_output) = (&mut self.gate, &mut self.has_output);
        self.header.push(text, |text| {
            gate.push(text, |text| output(text, has_output, emit))
        });
    }

    fn release(&mut self, emit: &mut impl FnMut(Segment<'_>)) {
        if let Some(held) = self.held.take() {
            self.pass(&held, emit);
        }
    }

    fn finish(&mut self, emit: &mut impl FnMut(Segment<'_>)) {
        self.release(emit);
        let (gate, has_output) = (&mut self.gate, &mut self.has_output);
        self.header
            .finish(|text| gate.push(text, |text| output(text, has_output, emit)));
        self.is_silent |= gate.finish(|text| output(text, has_output, emit));
    }

    fn reset(&mut self) {
        self.header.reset();
        self.gate.reset();
        (self.held, self.has_output, self.is_silent) = (None, false, false);
    }
}

#[inline]
fn output(text: &str, has_output: &mut bool, emit: &mut impl FnMut(Segment<'_>)) {
    *has_output = *has_output || !text.trim_start().is_empty();
    emit(Segment::Text(text));
}
