//! Finding the spans of a paragraph.

use std::{collections::BTreeMap, ops::Range};

use super::{
    Line, Span, SpanKind,
    cursor::run_len,
    emphasis::{Run, open_at, pair},
    formula_in,
    link::{End, link_tail},
};
use crate::{
    markup::{Formula, url, utf16_len},
    util::looks_like_code,
};

/// The first byte of the full-width parentheses.
const WIDE: u8 = "（".as_bytes()[0];

/// The most brackets that wait for a closer at once.
const MAX_NESTING: usize = 32;

/// How far a code span may reach however small the limit is. Taking its opener for text would
/// make an opener of its closer, and so turn the prose after it into code. A link is looked for
/// as far, because backticks in its address are text.
const MIN_CODE_REACH: usize = 1024;

/// A run of marks that is still open at a cut.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Opener {
    run: Run,
    /// Where the label that it is in ends, counted from the cut.
    label_end: Option<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct SpanScanner<'a> {
    text: &'a str,
    lines: &'a [Line],
    limit: usize,
    /// Whether the text is for this crate's renderer, which reads `**` more freely.
    is_rendered: bool,
    brackets: Vec<Bracket>,
    /// Links bind tighter than emphasis, so runs are paired once it is clear which they are in.
    runs: Vec<Run>,
    /// The end of the label that is being scanned by itself, since its start was cut off.
    label_end: Option<usize>,
    /// For each length of a run of backticks, how far a closer has been looked for in vain.
    unclosed: BTreeMap<usize, usize>,
    /// Where the last template literal ends. No backtick in it opens anything.
    template_end: usize,
    pub(crate) spans: Vec<Span>,
    /// The first opener that text yet to come may close.
    pub(crate) undecided: Option<usize>,
    /// A place at which to note the `openers`.
    pub(crate) cut: Option<usize>,
    pub(crate) openers: Vec<Opener>,
}

#[derive(Clone, Copy, Debug)]
struct Bracket {
    mark: u8,
    at: usize,
    is_image: bool,
    holds_link: bool,
    /// Whether it holds a pair of brackets that is text.
    holds_pair: bool,
}

impl<'a> SpanScanner<'a> {
    pub(crate) fn new(text: &'a str, lines: &'a [Line], limit: usize, is_rendered: bool) -> Self {
        Self {
            text,
            lines,
            limit,
            is_rendered,
            ..Self::default()
        }
    }

    /// Makes the next scan go on from a cut: in the label that ends at `label_end`, or in none.
    pub(crate) fn resume(&mut self, openers: &[Opener], label_end: Option<usize>) {
        let within = openers.iter().filter(|open| open.label_end == label_end);
        self.runs.extend(within.map(|open| open.run));
        self.label_end = label_end;
    }

    /// Finds the spans of a paragraph, a cell or a part of one, which has the characters `around`
    /// it. It is `growing` if more of it may follow.
    pub(crate) fn scan(&mut self, range: Range<usize>, around: [Option<char>; 2], growing: bool) {
        let text = &self.text[..range.end];
        let bytes = text.as_bytes();
        let mut at = range.start;
        while let Some(skipped) = bytes[at..].iter().position(|&byte| is_special(byte)) {
            at += skipped;
            if matches!(bytes[at], b'$' | b'\\') {
                match formula_in(text, at, around[0], growing) {
                    Formula::Len(len) => {
                        self.push(SpanKind::Formula, at..at + len, at + 1..at + 1);
                        at += len;
                        continue;
                    }
                    Formula::NotYet => {
                        self.undecided.get_or_insert(at);
                        break;
                    }
                    Formula::Absent => {}
                }
            }
            let end = match bytes[at] {
                b'`' => self.code(text, at, growing),
                b'*' | b'_' | b'~' => self.run(range.clone(), around, at, growing),
                b']' => self.link(text, at, growing),
                b'[' | b'(' => self.open(text, at, bytes[at]),
                b')' => self.parenthesis(at + 1),
                WIDE if text[at..].starts_with('（') => self.open(text, at, b'('),
                WIDE if text[at..].starts_with('）') => self.parenthesis(at + '）'.len_utf8()),
                WIDE | b'$' => End::Absent,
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
        let mut last_space = None;
        for address in url::bare_urls(&text[range.start..]) {
            let address = range.start + address.start..range.start + address.end;
            let find_space = || text.rfind(char::is_whitespace);
            if growing && *last_space.get_or_insert_with(find_space) < Some(address.end) {
                self.wait_for(address.start..range.end, self.limit);
            }
            // In a script without spaces, the prose may go on right after the address.
            if let Some(len) = text[address.clone()].find(|c: char| !c.is_ascii()) {
                self.plain(address.start..address.start + len);
            }
            self.plain(address);
        }
        let (runs, label_end) = (std::mem::take(&mut self.runs), self.label_end.take());
        let brackets = std::mem::take(&mut self.brackets);
        if growing {
            self.wait_for_closers(&runs, &brackets, range.end);
        }
        self.pair_runs(runs, range.end, label_end);
    }

    /// Notes the first of `runs` and `brackets` that the text after `end` may close.
    fn wait_for_closers(&mut self, runs: &[Run], brackets: &[Bracket], end: usize) {
        // A run after an open `[` closes nothing before it, should that become a link.
        let mut sure = end;
        for &Bracket { mark, at, .. } in brackets {
            if mark == b'(' {
                self.wait_for(at..end, self.limit);
            } else if self.reaches(at..end, self.code_reach()) {
                self.wait_for(at..end, self.code_reach());
                sure = sure.min(at);
            }
        }
        for run in open_at(runs, sure).iter().filter(|run| !run.is_past) {
            // An emphasis would start with the last of its marks.
            self.wait_for(run.at..sure, 2 * self.limit + run.left - 1);
        }
    }

    /// Pairs the `runs` of a stretch that goes up to `end`.
    fn pair_runs(&mut self, runs: Vec<Run>, end: usize, label_end: Option<usize>) {
        if let Some(cut) = self.cut.filter(|&cut| cut <= end) {
            self.openers
                .extend(open_at(&runs, cut).into_iter().map(|mut run| {
                    run.is_past = true;
                    let label_end = label_end.map(|end| end - cut);
                    Opener { run, label_end }
                }));
        }
        pair(runs, |span| {
            if self.reaches(span.outer.clone(), 2 * self.limit) {
                self.spans.push(span);
            }
        });
    }

    fn wait_for(&mut self, so_far: Range<usize>, reach: usize) {
        if self.undecided.is_none_or(|at| so_far.start < at) && self.reaches(so_far.clone(), reach)
        {
            self.undecided = Some(so_far.start);
        }
    }

    fn reaches(&self, range: Range<usize>, reach: usize) -> bool {
        // A unit takes up to three bytes.
        range.len() <= reach || (range.len() <= 3 * reach && utf16_len(&self.text[range]) <= reach)
    }

    fn code_reach(&self) -> usize {
        MIN_CODE_REACH.max(2 * self.limit)
    }

    fn plain(&mut self, outer: Range<usize>) -> End {
        self.push(SpanKind::Plain, outer.clone(), outer)
    }

    fn opaque(&mut self, outer: Range<usize>) -> End {
        let nothing = outer.start..outer.start;
        self.push(SpanKind::Opaque, outer, nothing)
    }

    fn push(&mut self, kind: SpanKind, outer: Range<usize>, inner: Range<usize>) -> End {
        let end = outer.end;
        self.spans.push(Span { kind, outer, inner });
        End::At(end)
    }

    fn open(&mut self, text: &str, at: usize, mark: u8) -> End {
        if self.brackets.len() == MAX_NESTING {
            self.brackets.remove(0);
        }
        let follows_escape = self.spans.last().is_some_and(|span| span.outer.end == at);
        self.brackets.push(Bracket {
            mark,
            at,
            is_image: text[..at].ends_with('!') && !follows_escape,
            holds_link: false,
            holds_pair: false,
        });
        End::At(at + 1)
    }

    fn innermost(&self, mark: u8) -> Option<usize> {
        self.brackets
            .iter()
            .rposition(|bracket| bracket.mark == mark)
    }

    /// An escape, an entity or an autolink.
    fn atom(&mut self, text: &str, at: usize) -> End {
        let rest = &text.as_bytes()[at + 1..];
        let read = match text.as_bytes()[at] {
            b'\\' if rest.first().is_some_and(u8::is_ascii_punctuation) => {
                return self.push(SpanKind::Escape, at..at + 2, at..at);
            }
            b'\\' => 0,
            b'<' if rest.starts_with(b"br />") => return self.plain(at..at + "<br />".len()),
            b'<' => {
                if let Some(len) = url::autolink_len(&text[at..]) {
                    return self.opaque(at..at + len);
                }
                let in_address = |byte: &&u8| **byte > b' ' && !b"<>".contains(byte);
                rest.iter().take_while(in_address).count()
            }
            _ => {
                let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'#';
                let name = rest.iter().take(32).take_while(in_name).count();
                if name > 0 && rest.get(name) == Some(&b';') {
                    return self.opaque(at..at + name + 2);
                }
                name
            }
        };
        if read == rest.len() {
            End::NotYet
        } else {
            End::Absent
        }
    }

    fn parenthesis(&mut self, end: usize) -> End {
        let Some(index) = self.innermost(b'(') else {
            return End::Absent;
        };
        let start = self.brackets.remove(index).at;
        self.plain(start..end)
    }

    fn code(&mut self, text: &str, start: usize, growing: bool) -> End {
        let bytes = text.as_bytes();
        let len = run_len(&bytes[start..]);
        if start < self.template_end {
            return End::At(start + len);
        }
        let known = self.unclosed.get(&len).copied().unwrap_or(0);
        let (mut at, mut searched) = (known.clamp(start + len, bytes.len()), bytes.len());
        while let Some(skipped) = memchr::memchr(b'`', &bytes[at..]) {
            let close = at + skipped;
            at = close + run_len(&bytes[close..]);
            if at - close == len && !(growing && at == bytes.len()) {
                if !self.reaches(start..at, self.code_reach()) {
                    searched = close;
                    break;
                }
                if self.is_template(start..at) {
                    self.template_end = at;
                    self.push(SpanKind::Opaque, start..at, start + len..close);
                    return End::At(start + len);
                }
                return self.push(SpanKind::Code, start..at, start + len..close);
            }
        }
        self.unclosed.insert(len, searched);
        if growing && self.reaches(start..bytes.len(), self.code_reach()) {
            return End::NotYet;
        }
        self.opaque(start..start + len)
    }

    /// Whether a code span is a template literal of several lines in unfenced code. The renderer
    /// shows its backticks, so a cut must add none.
    fn is_template(&self, span: Range<usize>) -> bool {
        let line = self.lines.partition_point(|line| line.next <= span.start);
        self.is_rendered
            && self.lines.get(line).is_some_and(|line| {
                line.next < span.end
                    && line.containers().is_empty()
                    && looks_like_code(line.content(self.text))
            })
    }

    fn link(&mut self, text: &str, close: usize, growing: bool) -> End {
        let Some(index) = self.innermost(b'[') else {
            return End::Absent;
        };
        let opening = self.brackets[index];
        let (bracket, is_image) = (opening.at, opening.is_image);
        let end = match link_tail(text.as_bytes(), close + 1, self.lines) {
            End::At(end) if is_image || !opening.holds_link => end,
            End::NotYet if growing && self.reaches(close..text.len(), self.code_reach()) => {
                self.wait_for(bracket..close, self.code_reach());
                return End::NotYet;
            }
            _ => {
                self.brackets.remove(index);
                for outer in &mut self.brackets {
                    outer.holds_pair = true;
                }
                return self.plain(bracket..close + 1);
            }
        };
        self.brackets.truncate(index);
        let first = self
            .runs
            .partition_point(|run| run.is_past || run.at < bracket);
        let label = self.runs.split_off(first);
        self.pair_runs(label, close, Some(close));
        let start = bracket - usize::from(is_image);
        for outer in &mut self.brackets {
            outer.holds_link |= !is_image;
        }
        // It cannot be repaired if part of the label could have an odd bracket.
        let is_opaque = opening.holds_pair
            || opening.holds_link
            || !self.reaches(bracket..close, 2 * self.limit);
        let kind = match (is_opaque, is_image) {
            (true, _) => SpanKind::Opaque,
            (false, true) => SpanKind::Image,
            (false, false) => SpanKind::Link,
        };
        self.push(kind, start..end, bracket + 1..close)
    }

    /// A run of `*`, `_` or `~` at `start`.
    fn run(
        &mut self,
        range: Range<usize>,
        around: [Option<char>; 2],
        start: usize,
        growing: bool,
    ) -> End {
        let (before, rest) = self.text[range.clone()].split_at(start - range.start);
        let (marks, after) = rest.split_at(run_len(rest.as_bytes()));
        if growing && after.is_empty() && marks.len() <= self.code_reach() {
            return End::NotYet;
        }
        let before = before.chars().next_back().or(around[0]);
        let is_margin =
            |&c: &char| c == '>' && start > 0 && Line::body_at(self.lines, start) == start;
        let before = before.filter(|c| !is_margin(c));
        let after = after.chars().next().or(around[1]);
        self.runs.extend(Run::new(
            marks.as_bytes(),
            start,
            [before, after],
            self.is_rendered,
        ));
        self.opaque(start..start + marks.len())
    }
}

fn is_special(byte: u8) -> bool {
    matches!(
        byte,
        b'\\' | b'`' | b'*' | b'_' | b'~' | b'[' | b']' | b'(' | b')' | b'<' | b'&' | b'$' | WIDE
    )
}
