use std::{
    mem,
    sync::{Arc, LazyLock},
};

use super::{
    element::Element,
    position::Position,
    segment::{MAX_HELD, Segment},
    tag_syntax::{Match, Next, Tag, next_after_tag, opens_data, tag_at},
};
use crate::chunker::{boundaries::char_end, code_context::CodeContext};

/// How far past a tag to look for the end of a code span that may be around it.
const MAX_SPAN: usize = 1024;

/// Up to this many bytes are searched for a tag in place, which suits a token.
const MAX_SKIM: usize = 16;

/// The tags in which models write a tool call that their server did not parse.
const TOOL_CALL_NAMES: &[&str] = &[
    "tool_call",
    "tool_calls",
    "tool_use",
    "function_call",
    "function_calls",
];

/// Separates the reasoning that a model writes between tags, such as `<think>`, from its answer.
///
/// A tag may be split across deltas, and its case does not matter. In code, or in the middle of a
/// sentence, it is ordinary text. A tag that opens the output starts reasoning, which lasts to the
/// end unless it is closed. A later tag counts only if it is closed. A closing tag that nothing
/// opened gives [`Segment::Retract`], if it has a line of its own or joins two sentences.
///
/// [`ReplyFilter`](super::ReplyFilter) combines it with the other filters.
///
/// ```
/// use tower_reply::chunker::{ReasoningTags, Segment};
///
/// let mut tags = ReasoningTags::default();
/// let mut answer = String::new();
/// let mut keep = |segment: Segment<'_>| {
///     if let Segment::Text(text) = segment {
///         answer.push_str(text);
///     }
/// };
/// for delta in ["<thi", "nk>2 + 2 is 4</th", "ink>Four."] {
///     tags.push(delta, &mut keep);
/// }
/// tags.finish(&mut keep);
/// assert_eq!(answer, "Four.");
/// ```
#[derive(Clone, Debug)]
pub struct ReasoningTags {
    names: Arc<[Box<str>]>,
    /// The names whose content is dropped. Their indices follow those of `names`.
    call_names: &'static [&'static str],
    state: State,
}

#[derive(Clone, Debug, Default)]
struct State {
    /// Text from a `<` on, of which it is not yet clear what it is.
    held: String,
    open: Option<Element>,
    position: Position,
    /// An opening tag has passed as text, so a closing tag belongs to that text too.
    has_quoted_tag: bool,
    /// Some reasoning has ended, so the text since then is the answer.
    has_closed: bool,
    /// The model is known to leave out the opening tag.
    expects_closing_tag: bool,
    context: CodeContext,
    /// The context further on, and how many held bytes it has read.
    lookahead: Option<(CodeContext, usize)>,
}

impl Default for ReasoningTags {
    /// Recognises `<think>`, `<thinking>`, `<thought>` and `<reasoning>`.
    fn default() -> Self {
        static DEFAULT: LazyLock<ReasoningTags> =
            LazyLock::new(|| ReasoningTags::new(["think", "thinking", "thought", "reasoning"]));
        DEFAULT.clone()
    }
}

impl ReasoningTags {
    /// Recognises the tags with these names, such as `think`. With none, all text passes.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let bare = |name: &str| Box::<str>::from(name.trim_matches(['<', '/', '>', ' ']));
        let names = names.into_iter().map(|name| bare(name.as_ref()));
        Self {
            names: names.filter(|name| !name.is_empty()).collect(),
            call_names: &[],
            state: State::default(),
        }
    }

    /// Also drops tool calls that are written as text.
    pub(super) fn with_tool_calls(mut self) -> Self {
        self.call_names = TOOL_CALL_NAMES;
        self
    }

    /// In this output, a closing tag that nothing opened needs no line of its own.
    pub(super) fn expect_closing_tag(&mut self) {
        self.state.expects_closing_tag = true;
    }

    /// Takes the next part of the output, and calls `emit` with each segment that is now clear.
    #[inline]
    pub fn push(&mut self, delta: &str, mut emit: impl FnMut(Segment<'_>)) {
        let is_token = self.state.held.is_empty() && delta.len() <= MAX_SKIM;
        if is_token && delta.bytes().all(|byte| byte != b'<') {
            self.pass(delta, &mut emit);
        } else {
            self.search(delta, emit);
        }
    }

    fn search(&mut self, delta: &str, mut emit: impl FnMut(Segment<'_>)) {
        if self.state.held.is_empty() {
            let done = self.split(delta, false, &mut emit);
            self.state.held.push_str(&delta[done..]);
        } else {
            let mut held = mem::take(&mut self.state.held);
            held.push_str(delta);
            let done = self.split(&held, false, &mut emit);
            held.drain(..done);
            self.state.held = held;
        }
    }

    /// Ends the output, calls `emit` with what was still held, and gets ready for another.
    pub fn finish(&mut self, emit: impl FnMut(Segment<'_>)) {
        self.flush(emit);
        self.reset();
    }

    /// Ends the text before a tool call. What follows is new Markdown, so no code goes on into
    /// it, but open reasoning may. Returns the context at the end of the text.
    pub(super) fn pause(&mut self, emit: impl FnMut(Segment<'_>)) -> CodeContext {
        self.flush(emit);
        let ended = mem::take(&mut self.state);
        self.state.open = ended.open.filter(|open| !self.is_call(open.name));
        self.state.expects_closing_tag = ended.expects_closing_tag;
        ended.context
    }

    fn flush(&mut self, mut emit: impl FnMut(Segment<'_>)) {
        let held = mem::take(&mut self.state.held);
        self.split(&held, true, &mut emit);
        self.give_up_on_closing_tag(&mut emit);
    }

    /// Forgets the output so far.
    pub fn reset(&mut self) {
        self.state = State::default();
    }

    fn is_call(&self, name: usize) -> bool {
        name >= self.names.len()
    }

    /// Emits as much of `text` as is clear, and returns how much that was.
    fn split(&mut self, text: &str, is_last: bool, emit: &mut impl FnMut(Segment<'_>)) -> usize {
        let mut done = 0;
        for at in memchr::memchr_iter(b'<', text.as_bytes()) {
            let names = self.names.iter().map(|name| &**name);
            let found = tag_at(&text[at..], names.chain(self.call_names.iter().copied()));
            if matches!(found, Match::None) || (is_last && matches!(found, Match::Partial)) {
                continue;
            }
            self.pass(&text[done..at], emit);
            done = at;
            let Match::Tag(tag) = found else {
                return done;
            };
            let is_markup = match self.state.open {
                None => self.take_tag_in_text(tag, &text[at..], is_last, emit),
                Some(_) => self.take_tag_in_element(tag, &text[at + tag.len..], is_last, emit),
            };
            match is_markup {
                Some(true) => done += tag.len,
                Some(false) => {}
                None => return done,
            }
        }
        self.pass(&text[done..], emit);
        text.len()
    }

    /// Acts on the tag that `text` starts with. Says whether it is markup, if that is clear yet.
    fn take_tag_in_text(
        &mut self,
        tag: Tag,
        text: &str,
        is_last: bool,
        emit: &mut impl FnMut(Segment<'_>),
    ) -> Option<bool> {
        let next = next_after_tag(&text[tag.len..], is_last)?;
        if self.is_code(text, is_last)? {
            return Some(false);
        }
        let is_call = self.is_call(tag.name);
        if tag.closing {
            let starts_sentence = text[tag.len..].starts_with(char::is_uppercase);
            return Some(!is_call && self.take_unopened(next, starts_sentence, emit));
        }
        let state = &mut self.state;
        let is_first = state.position.is_reply_start();
        if state.position.is_mid_sentence() || (next == Next::Sentence && !is_first) {
            state.has_quoted_tag |= !is_call;
            return Some(false);
        }
        let is_certain = is_first && next != Next::Sentence;
        let unconfirmed = (!is_certain).then(|| &text[..tag.len]);
        state.open = Some(Element::new(tag.name, unconfirmed));
        Some(true)
    }

    /// Acts on a closing tag that nothing opened, and says whether it is markup. It `starts_sentence` if a
    /// sentence starts right after it, which is how DeepSeek and GLM write it and prose does not.
    fn take_unopened(
        &mut self,
        next: Next,
        starts_sentence: bool,
        emit: &mut impl FnMut(Segment<'_>),
    ) -> bool {
        let state = &mut self.state;
        let is_expected = state.expects_closing_tag && !state.has_closed;
        let is_markup = if is_expected || state.position.is_reply_start() {
            !state.position.is_mid_sentence() && next != Next::Sentence
        } else {
            let has_own_line = state.position.is_line_start() && next == Next::LineEnd;
            let separates_sentences = starts_sentence && !state.position.is_mid_sentence();
            (has_own_line || separates_sentences) && !state.has_quoted_tag
        };
        if is_markup && !state.has_closed {
            emit(Segment::Retract);
            *state = State {
                has_closed: true,
                expects_closing_tag: state.expects_closing_tag,
                ..State::default()
            };
        }
        is_markup
    }

    /// Acts on the tag before `rest`. Says whether it closes the element, if that is clear yet.
    fn take_tag_in_element(
        &mut self,
        tag: Tag,
        rest: &str,
        is_last: bool,
        emit: &mut impl FnMut(Segment<'_>),
    ) -> Option<bool> {
        let first_call = self.names.len();
        let Some(open) = &mut self.state.open else {
            return Some(false);
        };
        let is_call = open.name >= first_call;
        if is_call != (tag.name >= first_call) || open.quotes(rest, is_last)? {
            return Some(false);
        }
        let is_mention = tag.closing && !is_call && open.mentions(rest, is_last)?;
        if open.nests(tag) || (is_mention && open.is_resumed()) {
            return Some(false);
        }
        if let Some((_, content)) = open.unconfirmed.take()
            && !is_call
            && !content.is_empty()
        {
            emit(Segment::Reasoning(&content));
        }
        self.state.open = is_mention.then(|| Element::resumed(open.name));
        self.state.has_closed |= !is_call;
        Some(true)
    }

    #[inline]
    fn pass(&mut self, text: &str, emit: &mut impl FnMut(Segment<'_>)) {
        if text.is_empty() {
        } else if self.state.open.is_some() {
            self.pass_content(text, emit);
        } else {
            self.pass_text(text, emit);
        }
    }

    #[inline]
    fn pass_text(&mut self, text: &str, emit: &mut impl FnMut(Segment<'_>)) {
        self.state.context.note(text);
        self.state.position.advance(text);
        emit(Segment::Text(text));
    }

    fn pass_content(&mut self, text: &str, emit: &mut impl FnMut(Segment<'_>)) {
        let Some(open) = &mut self.state.open else {
            return;
        };
        open.advance(text);
        match &mut open.unconfirmed {
            Some((_, content)) => {
                content.push_str(text);
                if content.len() > MAX_HELD {
                    self.give_up_on_closing_tag(emit);
                }
            }
            None if open.name < self.names.len() => emit(Segment::Reasoning(text)),
            None => {}
        }
    }

    /// An unconfirmed element was text after all, unless it is a tool call that was cut off.
    fn give_up_on_closing_tag(&mut self, emit: &mut impl FnMut(Segment<'_>)) {
        if let Some(open) = &mut self.state.open
            && let Some((tag, content)) = open.unconfirmed.take()
            && !(open.name >= self.names.len() && content.trim_start().starts_with(opens_data))
        {
            self.state.open = None;
            self.state.has_quoted_tag = true;
            self.pass_text(&(tag + &content), emit);
        }
    }

    /// Whether the tag that `text` starts with is in code, if that is clear yet.
    fn is_code(&mut self, text: &str, is_last: bool) -> Option<bool> {
        let state = &mut self.state;
        if let Some(is_code) = state.context.is_code() {
            return Some(is_code);
        }
        let lookahead = state.lookahead.take();
        let (mut lookahead, read) = lookahead.unwrap_or_else(|| (state.context.clone(), 0));
        let end = char_end(text, MAX_SPAN);
        lookahead.feed(&text[read..end]);
        if is_last && end < MAX_SPAN {
            lookahead.feed("\n\n");
        }
        let closes_span = lookahead
            .closes_span()
            .or((end >= MAX_SPAN).then_some(false));
        state.lookahead = closes_span.is_none().then_some((lookahead, end));
        closes_span
    }
}
