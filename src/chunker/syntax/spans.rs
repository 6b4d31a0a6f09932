//! The stretches of a paragraph that belong together: code spans, emphasis, links and the like.

use std::ops::Range;

use super::{
    cursor::run_len,
    link::{End, link_tail},
};
use crate::markup::{url, utf16_len};

/// The most openers that wait for a closer at once.
const MAX_NESTING: usize = 32;

/// How far a code span may reach however small the limit is. Taking its opener for text would
/// make an opener of its closer, and so turn the prose after it into code.
const MIN_CODE_REACH: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) kind: SpanKind,
    pub(crate) outer: Range<usize>,
    /// The content, between the opening and the closing marks.
    pub(crate) inner: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SpanKind {
    Code,
    Emphasis,
    Link,
    Image,
    /// Better kept whole, but with nothing to close and reopen: parentheses, a URL, an escape.
    Plain,
}

#[derive(Debug)]
pub(crate) struct SpanScanner<'a> {
    text: &'a str,
    limit: usize,
    openers: Vec<Opener>,
    pub(crate) spans: Vec<Span>,
    /// The first opener that text yet to come may close.
    pub(crate) undecided: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Opener {
    mark: u8,
    at: usize,
    /// How many of its marks are still unmatched.
    left: usize,
    len: usize,
    can_close: bool,
}

impl<'a> SpanScanner<'a> {
    pub(crate) fn new(text: &'a str, limit: usize) -> Self {
        Self {
            text,
            limit,
            openers: Vec::new(),
            spans: Vec::new(),
            undecided: None,
        }
    }

    /// Finds the spans of one paragraph or cell. It is `growing` if more of it may follow.
    pub(crate) fn scan(&mut self, range: Range<usize>, growing: bool) {
        let text = &self.text[..range.end];
        let bytes = text.as_bytes();
        let mut at = range.start;
        while let Some(skipped) = bytes[at..].iter().position(|&byte| is_special(byte)) {
            at += skipped;
            let end = match bytes[at] {
                b'`' => self.code(text, at, growing),
                b'*' | b'_' | b'~' => self.emphasis(&text[range.start..], range.start, at, growing),
                b']' => self.link(text, at),
                b'[' | b'(' => self.open(bytes[at], at, 1, false),
                b')' => self.parenthesis(at),
                _ => self.atom(text, at),
            };
            at = match end {
                End::At(end) => end,
                End::NotYet if growing && self.reaches(at..range.end, self.code_reach()) => {
                    self.undecided.get_or_insert(at);
                    break;
                }
                End::NotYet | End::Absent => at + 1,
            };
        }
        for address in url::bare_urls(&text[range.start..]) {
            let address = range.start + address.start..range.start + address.end;
            if growing && !text[address.end..].contains(char::is_whitespace) {
                self.wait_for(address.start..range.end, self.limit);
            }
            self.plain(address);
        }
        for opener in std::mem::take(&mut self.openers)
            .into_iter()
            .filter(|_| growing)
        {
            let reach = if opener.mark == b'(' {
                self.limit
            } else {
                2 * self.limit
            };
            self.wait_for(opener.at..range.end, reach);
        }
    }

    fn wait_for(&mut self, so_far: Range<usize>, reach: usize) {
        if self.undecided.is_none_or(|at| so_far.start < at) && self.reaches(so_far.clone(), reach)
        {
            self.undecided = Some(so_far.start);
        }
    }

    fn reaches(&self, range: Range<usize>, reach: usize) -> bool {
        range.len() <= reach || utf16_len(&self.text[range]) <= reach
    }

    fn code_reach(&self) -> usize {
        MIN_CODE_REACH.max(2 * self.limit)
    }

    fn plain(&mut self, outer: Range<usize>) -> End {
        self.push(SpanKind::Plain, outer.clone(), outer)
    }

    fn push(&mut self, kind: SpanKind, outer: Range<usize>, inner: Range<usize>) -> End {
        let end = outer.end;
        self.spans.push(Span { kind, outer, inner });
        End::At(end)
    }

    fn open(&mut self, mark: u8, at: usize, len: usize, can_close: bool) -> End {
        if self.openers.len() == MAX_NESTING {
            self.openers.remove(0);
        }
        self.openers.push(Opener {
            mark,
            at,
            left: len,
            len,
            can_close,
        });
        End::At(at + len)
    }

    fn take_opener(&mut self, mark: u8) -> Option<(usize, Opener)> {
        let index = self
            .openers
            .iter()
            .rposition(|opener| opener.mark == mark)?;
        Some((index, self.openers.remove(index)))
    }

    /// An escape, an entity or an autolink.
    fn atom(&mut self, text: &str, at: usize) -> End {
        let rest = &text.as_bytes()[at + 1..];
        let (len, read) = match text.as_bytes()[at] {
            b'\\' => (
                rest.first()
                    .filter(|byte| byte.is_ascii_punctuation())
                    .map(|_| 2),
                0,
            ),
            b'<' => {
                let in_address = |byte: &&u8| **byte > b' ' && !b"<>".contains(byte);
                (
                    url::autolink_len(&text[at..]),
                    rest.iter().take_while(in_address).count(),
                )
            }
            _ => {
                let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'#';
                let name = rest.iter().take(32).take_while(in_name).count();
                (
                    (name > 0 && rest.get(name) == Some(&b';')).then_some(name + 2),
                    name,
                )
            }
        };
        match len {
            Some(len) => self.plain(at..at + len),
            None if read == rest.len() => End::NotYet,
            None => End::Absent,
        }
    }

    fn parenthesis(&mut self, at: usize) -> End {
        match self.take_opener(b'(') {
            Some((_, opener)) => self.plain(opener.at..at + 1),
            None => End::Absent,
        }
    }

    fn code(&mut self, text: &str, start: usize, growing: bool) -> End {
        let bytes = text.as_bytes();
        let len = run_len(&bytes[start..]);
        let mut at = start + len;
        while let Some(skipped) = memchr::memchr(b'`', &bytes[at..]) {
            let close = at + skipped;
            at = close + run_len(&bytes[close..]);
            if at - close == len && !(growing && at == bytes.len()) {
                if !self.reaches(start..at, self.code_reach()) {
                    break;
                }
                return self.push(SpanKind::Code, start..at, start + len..close);
            }
        }
        if growing && self.reaches(start..bytes.len(), self.code_reach()) {
            return End::NotYet;
        }
        self.plain(start..start + len)
    }

    fn link(&mut self, text: &str, close: usize) -> End {
        let Some((index, opener)) = self.take_opener(b'[') else {
            return End::Absent;
        };
        let bracket = opener.at;
        let end = match link_tail(text.as_bytes(), close + 1) {
            End::At(end) if opener.left > 0 => end,
            End::NotYet => {
                self.openers.insert(index, opener);
                return End::NotYet;
            }
            _ => return self.plain(bracket..close + 1),
        };
        self.openers.truncate(index);
        let is_image = text[..bracket].ends_with('!');
        let start = bracket - usize::from(is_image);
        // A link may hold an image, but not another link.
        for outer in &mut self.openers {
            if !is_image && outer.mark == b'[' && !text[..outer.at].ends_with('!') {
                outer.left = 0;
            }
        }
        // It cannot be repaired if its address leaves no room for a label, or if part of the
        // label could have an odd bracket.
        let label = &text[bracket + 1..close];
        let has_brackets = label
            .match_indices('[')
            .any(|(at, _)| !label[..at].ends_with(['!', '\\']));
        if !has_brackets && self.reaches(close..end, self.limit - self.limit / 4) {
            let kind = if is_image {
                SpanKind::Image
            } else {
                SpanKind::Link
            };
            self.push(kind, start..end, bracket + 1..close)
        } else {
            self.plain(start..end)
        }
    }

    /// A run of `*`, `_` or `~` at `start`, in a paragraph that begins at `origin`.
    fn emphasis(&mut self, paragraph: &str, origin: usize, start: usize, growing: bool) -> End {
        let (before, rest) = paragraph.split_at(start - origin);
        let (mark, len) = (rest.as_bytes()[0], run_len(rest.as_bytes()));
        let end = start + len;
        if growing && len == rest.len() && len <= MAX_NESTING {
            return End::NotYet;
        }
        let (before, after) = (before.chars().next_back(), rest[len..].chars().next());
        let inside_words = mark == b'*' || (mark == b'~' && len == 2);
        let is_mark = mark != b'~' || len <= 2;
        let can_open = is_mark && flanks(before, after, inside_words);
        let can_close = is_mark && flanks(after, before, inside_words);

        let mut at = start;
        while can_close && at < end {
            let pairs = |opener: &Opener| match mark {
                _ if opener.mark != mark => false,
                b'~' => opener.len == len,
                // CommonMark's rule of three.
                _ => {
                    !(opener.can_close || can_open)
                        || !(opener.len + len).is_multiple_of(3)
                        || len % 3 == 0
                }
            };
            let Some(index) = self.openers.iter().rposition(pairs) else {
                break;
            };
            let opener = self.openers[index];
            let used = opener.left.min(end - at).min(2);
            let inner = opener.at + opener.left..at;
            at += used;
            self.openers[index].left -= used;
            self.openers
                .truncate(index + usize::from(opener.left > used));
            if self.reaches(inner.start - used..at, 2 * self.limit) {
                self.push(SpanKind::Emphasis, inner.start - used..at, inner);
            }
        }
        if can_open && at < end {
            self.open(mark, at, end - at, can_close);
        }
        self.plain(start..end)
    }
}

fn is_special(byte: u8) -> bool {
    matches!(
        byte,
        b'\\' | b'`' | b'*' | b'_' | b'~' | b'[' | b']' | b'(' | b')' | b'<' | b'&'
    )
}

/// Whether a run of marks can bound an emphasis that lies on the side of `inside`.
fn flanks(outside: Option<char>, inside: Option<char>, inside_words: bool) -> bool {
    inside.is_some_and(|inside| {
        !inside.is_whitespace()
            && (!outside.is_some_and(is_in_word) || (inside_words && is_in_word(inside)))
    })
}

fn is_in_word(c: char) -> bool {
    // Vowel signs and accents are neither letters nor, as CommonMark has it, punctuation.
    c.is_alphanumeric() || matches!(c, '\u{300}'..='\u{36F}' | '\u{E31}'..='\u{E4E}' | '\u{94D}')
}
