use std::sync::{Arc, LazyLock};

use super::{boundaries::char_end, code_context::CodeContext};

/// The most bytes between a tag's name and its `>`.
const MAX_ATTRIBUTES: usize = 128;

/// How far past a tag to look for the end of a code span that may be around it.
const MAX_SPAN: usize = 1024;

/// Up to this many bytes are searched for a tag in place, which suits a token.
const MAX_SKIM: usize = 16;

/// A part of a model's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Segment<'a> {
    /// Text that is meant for the user.
    Text(&'a str),
    /// Text that stood between reasoning tags.
    Reasoning(&'a str),
}

/// Separates the reasoning that a model writes between tags, such as `<think>`, from its answer.
///
/// A tag may be split across deltas, and its case does not matter. Inside a code span or a block
/// of code it is ordinary text, though in reasoning only at the end of a span. A closing tag of
/// another of the names ends reasoning too, unless it closes a tag inside it. Reasoning that is
/// never closed lasts to the end, and a closing tag that nothing opened is dropped.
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
    /// Text from a `<` on, of which it is not yet clear what it is.
    held: String,
    /// The index of the name whose tag is open.
    inside: Option<usize>,
    /// How many tags of each name are open inside the reasoning.
    nested: Vec<usize>,
    /// Whether the current line of reasoning has an odd number of backticks.
    after_backtick: bool,
    context: CodeContext,
    /// The context further on, and how many held bytes it has read.
    scout: Option<(CodeContext, usize)>,
}

enum Match {
    Tag {
        name: usize,
        closing: bool,
        len: usize,
    },
    Partial,
    None,
}

impl Default for ReasoningTags {
    /// Recognises `<think>`, `<thinking>` and `<reasoning>`.
    fn default() -> Self {
        static DEFAULT: LazyLock<ReasoningTags> =
            LazyLock::new(|| ReasoningTags::new(["think", "thinking", "reasoning"]));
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
            held: String::new(),
            inside: None,
            nested: Vec::new(),
            after_backtick: false,
            context: CodeContext::default(),
            scout: None,
        }
    }

    /// Takes the next part of the output, and calls `emit` with each segment that is now clear.
    #[inline]
    pub fn push(&mut self, delta: &str, mut emit: impl FnMut(Segment<'_>)) {
        if self.held.is_empty() && delta.len() <= MAX_SKIM && delta.bytes().all(|byte| byte != b'<')
        {
            self.pass(delta, &mut emit);
        } else {
            self.search(delta, emit);
        }
    }

    fn search(&mut self, delta: &str, mut emit: impl FnMut(Segment<'_>)) {
        if self.held.is_empty() {
            let done = self.split(delta, false, &mut emit);
            self.held.push_str(&delta[done..]);
        } else {
            let mut held = std::mem::take(&mut self.held);
            held.push_str(delta);
            let done = self.split(&held, false, &mut emit);
            held.drain(..done);
            self.held = held;
        }
    }

    /// Ends the output, calls `emit` with what was still held, and gets ready for another.
    pub fn finish(&mut self, emit: impl FnMut(Segment<'_>)) {
        self.flush(emit);
        self.reset();
    }

    /// Ends the text before a tool call. What follows is new Markdown, so no code goes on into
    /// it, but open reasoning may. Says whether the text ended in a fence that is still open.
    pub(crate) fn pause(&mut self, emit: impl FnMut(Segment<'_>)) -> bool {
        self.flush(emit);
        self.scout = None;
        let mut context = std::mem::take(&mut self.context);
        context.feed("\n\n");
        context.is_code() == Some(true)
    }

    fn flush(&mut self, mut emit: impl FnMut(Segment<'_>)) {
        let held = std::mem::take(&mut self.held);
        self.split(&held, true, &mut emit);
    }

    /// Forgets the output so far.
    pub fn reset(&mut self) {
        self.held.clear();
        self.inside = None;
        self.context = CodeContext::default();
        self.scout = None;
    }

    /// Emits as much of `text` as is clear, and returns how much that was.
    fn split(&mut self, text: &str, is_last: bool, emit: &mut impl FnMut(Segment<'_>)) -> usize {
        let mut done = 0;
        for at in memchr::memchr_iter(b'<', text.as_bytes()) {
            let found = if at < done {
                Match::None
            } else {
                self.tag_at(&text[at..])
            };
            if matches!(found, Match::None) || (is_last && matches!(found, Match::Partial)) {
                continue;
            }
            self.pass(&text[done..at], emit);
            done = at;
            let Match::Tag { name, closing, len } = found else {
                return done;
            };
            let is_code = match self.inside {
                None => self.is_code(&text[at..], is_last),
                Some(_) => self.is_quoted(&text[at + len..], is_last),
            };
            match is_code {
                Some(true) => continue,
                Some(false) => {}
                None => return done,
            }
            if self.nests(name, closing) {
                continue;
            }
            self.nested.clear();
            self.after_backtick = false;
            self.inside = (!closing).then_some(name);
            done += len;
        }
        self.pass(&text[done..], emit);
        text.len()
    }

    /// Counts a tag, and says so, if it opens or closes an element inside the reasoning.
    fn nests(&mut self, name: usize, closing: bool) -> bool {
        match self.inside {
            None => return false,
            // The first closing tag of its own name ends it, so that no answer is lost.
            Some(open) if open == name => return !closing,
            Some(_) => self.nested.resize(self.names.len(), 0),
        }
        let count = &mut self.nested[name];
        let nests = !closing || *count > 0;
        *count = count.saturating_add_signed(if closing { -1 } else { 1 });
        nests
    }

    #[inline]
    fn pass(&mut self, text: &str, emit: &mut impl FnMut(Segment<'_>)) {
        if text.is_empty() {
        } else if self.inside.is_some() {
            self.after_backtick = text.bytes().fold(self.after_backtick, |odd, byte| {
                !matches!(byte, b'\r' | b'\n') && odd != (byte == b'`')
            });
            emit(Segment::Reasoning(text));
        } else {
            self.context.note(text);
            emit(Segment::Text(text));
        }
    }

    /// Whether the tag that `text` starts with is in code, if that is clear yet.
    fn is_code(&mut self, text: &str, is_last: bool) -> Option<bool> {
        if let Some(is_code) = self.context.is_code() {
            return Some(is_code);
        }
        let (mut scout, read) = self
            .scout
            .take()
            .unwrap_or_else(|| (self.context.clone(), 0));
        let end = char_end(text, MAX_SPAN);
        scout.feed(&text[read..end]);
        if is_last && end < MAX_SPAN {
            scout.feed("\n\n");
        }
        let verdict = scout.verdict().or((end >= MAX_SPAN).then_some(false));
        self.scout = verdict.is_none().then_some((scout, end));
        verdict
    }

    /// Whether the tag before `rest` ends a code span, if that is clear yet. Reasoning is
    /// too careless with its backticks to trust more: to overlook its end would lose the answer.
    fn is_quoted(&self, rest: &str, is_last: bool) -> Option<bool> {
        match rest.as_bytes() {
            _ if !self.after_backtick => Some(false),
            [] | [b'`'] if !is_last => None,
            [b'`', next, ..] => Some(*next != b'`' && !next.is_ascii_alphanumeric()),
            _ => Some(false),
        }
    }

    /// The tag that `text` starts with.
    fn tag_at(&self, text: &str) -> Match {
        let closing = text[1..].starts_with('/');
        let rest = &text.as_bytes()[1 + usize::from(closing)..];
        let mut best = Match::None;
        for (index, name) in self.names.iter().enumerate() {
            let shared = name.len().min(rest.len());
            if !rest[..shared].eq_ignore_ascii_case(&name.as_bytes()[..shared]) {
                continue;
            }
            let tail = &rest[shared..rest.len().min(shared + MAX_ATTRIBUTES)];
            if tail
                .first()
                .is_some_and(|byte| !matches!(byte, b' ' | b'>'))
            {
                continue;
            }
            match tail
                .iter()
                .position(|byte| matches!(byte, b'>' | b'<' | b'\r' | b'\n'))
            {
                Some(end) if tail[end] == b'>' && are_attributes(&tail[..end]) => {
                    let len = text.len() - rest.len() + shared + end + 1;
                    return Match::Tag {
                        name: index,
                        closing,
                        len,
                    };
                }
                None if tail.len() < MAX_ATTRIBUTES => best = Match::Partial,
                _ => {}
            }
        }
        best
    }
}

/// Tells `<think level="2">` from prose such as `<think about it>`, and from an empty element.
fn are_attributes(text: &[u8]) -> bool {
    text.trim_ascii().is_empty() || (text.contains(&b'=') && !text.ends_with(b"/"))
}
