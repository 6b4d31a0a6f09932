//! The control tokens that a server leaves in the text when it does not know a model's format.
//!
//! gpt-oss writes `<|channel|>analysis<|message|>…<|end|>`, and then
//! `<|start|>assistant<|channel|>final<|message|>…`. Mistral and Llama open a tool call with a token,
//! and Mistral and Gemma put their reasoning between two.

use std::mem;

use super::{
    Segment,
    tag_syntax::{Next, next_after_tag},
};

const START: &str = "<|start|>";
const CHANNEL: &str = "<|channel|>";
const MESSAGE: &str = "<|message|>";
const HEADER_TOKENS: [&str; 2] = [START, CHANNEL];
const END_TOKENS: [&str; 3] = ["<|end|>", "<|return|>", "<|call|>"];
const CALL_TOKENS: [&str; 2] = ["[TOOL_CALLS]", "<|python_tag|>"];
const MISTRAL_THOUGHT: &str = "[THINK]";
/// The tokens that open reasoning, and those that close it.
const THOUGHT_TOKENS: [(&str, &str); 2] = [
    (MISTRAL_THOUGHT, "[/THINK]"),
    ("<|channel>thought", "<channel|>"),
];

/// The most bytes in a message's header, or from the end of a message to the next header.
const MAX_HEADER: usize = 256;

/// Sorts the messages of an output by their channel. An output that does not start with a control
/// token passes unchanged, since it can only be talking about them.
#[derive(Clone, Debug, Default)]
pub(super) struct ControlTokens {
    state: State,
    held: String,
    has_answered: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Plain,
    Header,
    Body(Channel),
    /// Reasoning, up to this token.
    Thought(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Channel {
    Answer,
    Reasoning,
    ToolCall,
}

impl ControlTokens {
    #[inline]
    pub(super) fn push(&mut self, delta: &str, mut emit: impl FnMut(Segment<'_>)) {
        if self.state == State::Plain {
            emit(Segment::Text(delta));
        } else {
            self.read(delta, false, &mut emit);
        }
    }

    pub(super) fn finish(&mut self, mut emit: impl FnMut(Segment<'_>)) {
        self.read("", true, &mut emit);
        *self = Self::default();
    }

    fn read(&mut self, delta: &str, is_last: bool, emit: &mut impl FnMut(Segment<'_>)) {
        let text = mem::take(&mut self.held) + delta;
        let mut rest = text.as_str();
        while !rest.is_empty()
            && let Some(done) = self.step(rest, is_last, emit)
        {
            rest = &rest[done..];
        }
        self.held.push_str(rest);
    }

    /// Deals with the start of `text` and returns its length, or `None` to wait for more.
    fn step(
        &mut self,
        text: &str,
        is_last: bool,
        emit: &mut impl FnMut(Segment<'_>),
    ) -> Option<usize> {
        let mut pass = |len: usize| {
            emit(Segment::Text(&text[..len]));
            Some(len)
        };
        match self.state {
            State::Plain => pass(text.len()),
            State::Start if text.starts_with(char::is_whitespace) => {
                pass(text.len() - text.trim_start().len())
            }
            State::Start => {
                for (open, close) in THOUGHT_TOKENS {
                    if starts_thought(text, open, is_last)? {
                        self.state = State::Thought(close);
                        return Some(open.len());
                    }
                }
                self.state = if token_len(text, &HEADER_TOKENS, is_last)? > 0 {
                    State::Header
                } else if starts_with_token(text, &CALL_TOKENS, is_last)? {
                    State::Body(Channel::ToolCall)
                } else {
                    State::Plain
                };
                Some(0)
            }
            State::Header => self.header(text, is_last, emit),
            State::Body(channel) => self.body(channel, text, is_last, emit),
            State::Thought(close) if token_len(text, &[close], is_last)? > 0 => {
                self.state = State::Start;
                Some(close.len())
            }
            State::Thought(close) => {
                let next = memchr::memchr(close.as_bytes()[0], &text.as_bytes()[1..]);
                let len = next.map_or(text.len(), |at| at + 1);
                emit(Segment::Reasoning(&text[..len]));
                Some(len)
            }
        }
    }

    fn header(
        &mut self,
        text: &str,
        is_last: bool,
        emit: &mut impl FnMut(Segment<'_>),
    ) -> Option<usize> {
        let start = &text.as_bytes()[..text.len().min(MAX_HEADER)];
        let Some(end) = memchr::memmem::find(start, MESSAGE.as_bytes()) else {
            if start.len() < MAX_HEADER && !is_last {
                return None;
            }
            if start.len() < MAX_HEADER && is_header(text) {
                // The output was cut off inside a header.
                return Some(text.len());
            }
            self.state = State::Plain;
            return Some(0);
        };
        let header = &text[..end];
        if !is_header(header) {
            self.state = State::Plain;
            return Some(0);
        }
        self.state = State::Body(if header.contains("to=") {
            Channel::ToolCall
        } else if header.contains("analysis") {
            Channel::Reasoning
        } else {
            if mem::replace(&mut self.has_answered, true) {
                emit(Segment::Text("\n\n"));
            }
            Channel::Answer
        });
        Some(end + MESSAGE.len())
    }

    fn body(
        &mut self,
        channel: Channel,
        text: &str,
        is_last: bool,
        emit: &mut impl FnMut(Segment<'_>),
    ) -> Option<usize> {
        let end = token_len(text, &END_TOKENS, is_last)?;
        // An answer may quote a token, so there only an end before a header, or the last, counts.
        if end > 0 || channel != Channel::Answer {
            let gap = text[end..].bytes().take(MAX_HEADER);
            let gap = if end > 0 {
                gap.take_while(u8::is_ascii_whitespace).count()
            } else {
                0
            };
            let next = &text[end + gap..];
            if token_len(next, &HEADER_TOKENS, is_last)? > 0 || next.is_empty() {
                self.state = State::Header;
                return Some(end + gap);
            }
        }
        let len = memchr::memchr(b'<', &text.as_bytes()[1..]).map_or(text.len(), |at| at + 1);
        match channel {
            Channel::Answer => emit(Segment::Text(&text[..len])),
            Channel::Reasoning => emit(Segment::Reasoning(&text[..len])),
            Channel::ToolCall => {}
        }
        Some(len)
    }
}

/// The length of the token that `text` starts with, or zero. `None` if that is not clear yet.
fn token_len(text: &str, tokens: &[&str], is_last: bool) -> Option<usize> {
    match tokens.iter().find(|token| text.starts_with(**token)) {
        Some(token) => Some(token.len()),
        None if !is_last && tokens.iter().any(|token| token.starts_with(text)) => None,
        None => Some(0),
    }
}

/// Whether `text` starts with one of `tokens`, and not with a sentence about it.
fn starts_with_token(text: &str, tokens: &[&str], is_last: bool) -> Option<bool> {
    match token_len(text, tokens, is_last)? {
        0 => Some(false),
        len => next_after_tag(&text[len..], is_last).map(|next| next != Next::Sentence),
    }
}

fn starts_thought(text: &str, open: &str, is_last: bool) -> Option<bool> {
    // With a space or a line break after it, `[THINK]` may be a label in an answer.
    let is_label = text
        .strip_prefix(MISTRAL_THOUGHT)
        .is_some_and(|rest| rest.starts_with(char::is_whitespace));
    Some(!is_label && starts_with_token(text, &[open], is_last)?)
}

/// Tells a header from a sentence about its first token, which has a space after that.
fn is_header(text: &str) -> bool {
    let mut rests = HEADER_TOKENS
        .iter()
        .filter_map(|token| text.strip_prefix(token));
    rests.any(|rest| rest.is_empty() || rest.starts_with(char::is_alphabetic))
}
