//! The text that has been read and not yet cut, line by line.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;

use super::{
    settings::Settings,
    syntax::{
        BlockScanner, Cursor, Kind, Line, Opener, Span, SpanKind, formula_in, step, unescaped_pipes,
    },
};
use crate::{
    markup::{Formula, is_invisible},
    util::looks_like_code,
};

/// A place to cut. Like every position in the uncut text, it counts bytes from the start of the piece.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    /// The index of the piece's last line.
    pub(super) line: usize,
    /// Where the piece's content ends.
    pub(super) end: usize,
    /// Where the next piece's source starts.
    pub(super) next: usize,
    pub(super) splits_line: bool,
}

impl Cut {
    pub(super) fn after(index: usize, line: &Line) -> Self {
        Self {
            line: index,
            end: line.end,
            next: line.next,
            splits_line: false,
        }
    }

    pub(super) fn inside(line: usize, at: usize) -> Self {
        Self {
            line,
            end: at,
            next: at,
            splits_line: true,
        }
    }
}

/// The structure of the uncut text. The text itself is passed to each method.
#[derive(Clone, Debug, Default)]
pub(super) struct Outline {
    scanner: BlockScanner,
    pub(super) lines: Vec<Line>,
    /// Whether the last of `lines` has not ended yet.
    pub(super) growing: bool,
    /// Whether the whole text has been read.
    pub(super) ended: bool,
    /// Whether the first line began in an earlier piece.
    pub(super) resumed: bool,
    /// Whether earlier pieces took any text.
    pub(super) has_begun: bool,
    /// Whether they ended in code without a fence, of which an indented block would be more.
    pub(super) follows_code: bool,
    /// What earlier pieces took of a resumed line, unless it is too much to keep.
    taken: Option<String>,
    /// The character before a resumed line.
    pub(super) before: Option<char>,
    /// How many cells of a resumed table row were in earlier pieces.
    pub(super) cells_done: usize,
    /// The spans that began in an earlier piece, outermost first.
    pub(super) carried: Vec<Span>,
    /// The runs of marks that earlier pieces left open.
    pub(super) openers: Vec<Opener>,
    /// How many blank lines at the end follow indented code, of which they are part if it goes on.
    unsettled: usize,
    /// How far formulas have been looked for. A line that starts before this is inside one.
    past_formulas: usize,
}

impl Outline {
    /// Reads a complete text that has no lone CR.
    pub(super) fn read(text: &str, settings: &Settings) -> Self {
        let mut outline = Self::default();
        for newline in memchr::memchr_iter(b'\n', text.as_bytes()) {
            outline.end_line(&text[..=newline], settings);
            outline.find_formulas(text, true, settings);
        }
        outline.end_line(text, settings);
        outline.ended = true;
        outline
    }

    /// Reads the rest of a line, which ends where `text` does.
    pub(super) fn end_line(&mut self, text: &str, settings: &Settings) {
        if self.growing {
            self.grow(text);
            self.growing = false;
            return;
        }
        let start = self.unread();
        let rest = &text[start..];
        if rest.is_empty() {
            return;
        }
        if !settings.markdown {
            let kind = if rest.trim().is_empty() {
                Kind::Blank
            } else {
                Kind::Text
            };
            return self.lines.push(Line::new(rest, start, kind));
        }
        if start < self.past_formulas {
            let line = self.scanner.scan_in_formula(rest, start);
            return self.push(line);
        }
        let last = self.lines.len().checked_sub(1);
        let content = last.and_then(|last| self.whole_line(text, last));
        let above = self.lines.last_mut().zip(content.as_deref());
        let line = self.scanner.scan(rest, start, above);
        self.push(line);
    }

    /// Looks ahead in `text` for the end of a formula that the last line opens, since the lines in
    /// it are no blocks. Returns whether that is settled, which it must be before more is read.
    pub(super) fn find_formulas(
        &mut self,
        text: &str,
        complete: bool,
        settings: &Settings,
    ) -> bool {
        let is_prose = |line: &&Line| line.kind.is_paragraph() && settings.markdown;
        let Some(line) = self.lines.last().filter(is_prose).filter(|_| !self.growing) else {
            return true;
        };
        let mut at = self.past_formulas.max(line.body);
        while let Some(rest) = text.as_bytes().get(at..line.end)
            && let Some(skipped) = memchr::memchr2(b'$', b'\\', rest)
        {
            at += skipped;
            at += match formula_in(text, at, self.before, !complete) {
                Formula::Len(len) => len,
                Formula::Absent => step(text, at),
                Formula::NotYet => {
                    self.past_formulas = at;
                    return false;
                }
            };
        }
        self.past_formulas = at.max(line.end);
        true
    }

    fn push(&mut self, line: Line) {
        let settled = self.lines.len() - self.unsettled;
        self.unsettled = 0;
        if let [.., code] = &self.lines[..settled]
            && code.kind == Kind::Indented
            && line.stays_within(code)
        {
            let blanks = &mut self.lines[settled..];
            match line.kind {
                Kind::Blank => self.unsettled = blanks.len() + 1,
                Kind::Indented => blanks.iter_mut().for_each(|gap| gap.kind = Kind::Indented),
                _ => {}
            }
        }
        self.lines.push(line);
    }

    /// Whether only lines to come can tell if a line of code is the last of its block.
    pub(super) fn may_go_on(&self, line: usize) -> bool {
        !self.ended && line + 1 + self.unsettled == self.lines.len()
    }

    /// Whether the uncut text ends in blank lines of code, or what may be such, below a line that ends
    /// by `reach`.
    pub(super) fn ends_in_gap(&self, text: &str, reach: usize) -> bool {
        let (settled, unsettled) = self.lines.split_at(self.lines.len() - self.unsettled);
        let gap = settled.iter().rev().take_while(|line| line.is_gap(text));
        gap.last()
            .or(unsettled.first())
            .is_some_and(|first| first.start <= reach + "\r\n".len())
    }

    /// Reads an unfinished line, if its kind is clear by now or if there is no waiting any
    /// longer. Returns whether all of `text` has been read.
    pub(super) fn peek_line(&mut self, text: &str, settings: &Settings, must: bool) -> bool {
        if self.growing {
            self.grow(text);
            return true;
        }
        let start = self.unread();
        let rest = &text[start..];
        if rest.is_empty() {
            return true;
        }
        let mut scanner = self.scanner.clone();
        let line = if !settings.markdown {
            (must || !rest.trim().is_empty()).then(|| Line::new(rest, start, Kind::Text))
        } else if start < self.past_formulas {
            let is_past_margin = rest.contains(|c| !matches!(c, ' ' | '\t' | '>'));
            is_past_margin.then(|| scanner.scan_in_formula(rest, start))
        } else if must {
            Some(scanner.scan_unending(rest, start))
        } else {
            let is_content = |c: char| !c.is_ascii_digit() && !" \t\r>-+*_=#:|~`.)".contains(c);
            Some(scanner.scan(rest, start, None)).filter(|line| {
                let may_be_header = line.kind.is_paragraph() && rest.contains('|');
                let may_be_row = line.kind == Kind::Indented && self.scanner.is_in_table();
                line.kind != Kind::FenceOpen
                    && !may_be_header
                    && !may_be_row
                    && rest.contains(is_content)
            })
        };
        self.growing = line.is_some();
        if let Some(line) = line {
            self.push(line);
            self.scanner = scanner;
        }
        self.growing
    }

    fn grow(&mut self, text: &str) {
        if let Some(line) = self.lines.last_mut() {
            line.extend_to(&text[line.start..]);
        }
    }

    fn unread(&self) -> usize {
        self.lines.last().map_or(0, |line| line.next)
    }

    /// The content of a line with what earlier pieces took of it, if all of that is still known.
    pub(super) fn whole_line<'a>(&self, text: &'a str, line: usize) -> Option<Cow<'a, str>> {
        let content = self.lines[line].content(text);
        if self.resumed && line == 0 {
            Some([self.taken.as_deref()?, content].concat().into())
        } else {
            Some(content.into())
        }
    }

    /// Whether a line has a pipe, counting what earlier pieces took of it.
    pub(super) fn has_pipe(&self, text: &str, line: usize) -> bool {
        let taken = self.taken.as_deref().filter(|_| self.resumed && line == 0);
        self.lines[line].content(text).contains('|')
            || taken.is_some_and(|taken| taken.contains('|'))
    }

    pub(super) fn is_complete(&self, line: usize) -> bool {
        line + usize::from(self.growing) < self.lines.len()
    }

    /// The cut that drops what shows nothing at the start: blank text, and the marks that end
    /// something of which earlier pieces took all.
    pub(super) fn leading_blank(&self, text: &str) -> Option<Cut> {
        let first = self.lines.first()?;
        if let Some(code) = self
            .carried
            .last()
            .filter(|span| span.kind == SpanKind::Code)
            && code.outer.end <= first.end
            && text
                .get(first.body..code.inner.end)
                .is_none_or(|rest| rest.trim().is_empty())
        {
            return Some(Cut::inside(0, code.outer.end));
        }
        let mut blank = 0;
        if self.resumed {
            let content = first.content(text);
            let is_filler = |c| is_invisible(c) || (c == '|' && first.kind == Kind::Row);
            if self.is_complete(0) && text[..first.end].chars().all(is_filler) {
                // What earlier pieces took of it may yet turn out to be a header.
                if self.lines.len() == 1
                    && !self.ended
                    && first.kind.is_paragraph()
                    && self.has_pipe(text, 0)
                {
                    return None;
                }
                blank = 1;
            } else if first.kind.is_code() {
                return None;
            } else {
                // The last space may be the base of an accent that is yet to come.
                let is_visible = |(_, cluster): &(usize, &str)| !cluster.trim_start().is_empty();
                let (at, _) = content.grapheme_indices(true).find(is_visible)?;
                return (at > 0).then(|| Cut::inside(0, first.body + at));
            }
        }
        blank += self.lines[blank..]
            .iter()
            .enumerate()
            .take_while(|&(index, line)| {
                // The fence that a blank line needs would cost unfenced code four spaces.
                let is_bare_gap = self.follows_code
                    && line.kind == Kind::Indented
                    && line.containers().is_empty()
                    && line.body == line.end
                    && self.is_complete(blank + index);
                is_bare_gap
                    || matches!(
                        line.kind,
                        Kind::Blank | Kind::FenceClose | Kind::Underline | Kind::Delimiter
                    )
            })
            .count();
        let line = blank.checked_sub(1)?;
        Some(Cut::after(line, &self.lines[line]))
    }

    /// Forgets the text before `cut`, where the spans `open` go on.
    pub(super) fn remove(
        &mut self,
        text: &str,
        cut: Cut,
        mut open: Vec<Span>,
        settings: &Settings,
    ) {
        self.openers = self.openers_at(text, cut, settings);
        if settings.format.is_rendered() {
            self.follows_code =
                ends_in_unfenced_code(text, &self.lines[..=cut.line]).unwrap_or(self.follows_code);
        }
        let line = &mut self.lines[cut.line];
        if cut.splits_line {
            if cut.next > line.body {
                line.pad = 0;
            }
            let was_resumed = self.resumed && cut.line == 0;
            let done = text.get(line.body..cut.end).unwrap_or_default();
            let is_divider = |&pipe: &usize| was_resumed || pipe > 0;
            self.cells_done = if was_resumed { self.cells_done } else { 0 };
            self.cells_done += unescaped_pipes(done).filter(is_divider).count();
            let taken = if was_resumed {
                self.taken.take()
            } else {
                Some(String::new())
            };
            self.taken = taken
                .filter(|taken| {
                    line.kind.is_paragraph() && taken.len() < settings.lookahead_bytes()
                })
                .map(|taken| taken + done);
            if !line.kind.is_code() && line.kind != Kind::FenceOpen {
                line.body = line.body.min(cut.next);
            }
            if matches!(line.kind, Kind::Mark | Kind::Heading) {
                line.kind = Kind::Text;
            }
        }
        self.has_begun = self.has_begun || !text[..cut.end].trim_start().is_empty();
        self.resumed = cut.splits_line;
        self.before = text[..cut.next]
            .chars()
            .next_back()
            .filter(|_| self.resumed);
        let done = match cut.splits_line {
            true => cut.line,
            false => (cut.line + 1).max(self.lines.partition_point(|line| line.start < cut.next)),
        };
        self.lines.drain(..done);
        if self.unsettled >= self.lines.len() {
            self.unsettled = 0;
        }

        for line in &mut self.lines {
            line.shift(cut.next);
        }
        open.retain(|span| match span.kind {
            SpanKind::Emphasis => span.inner.end > cut.next,
            _ => span.outer.end > cut.next,
        });
        self.past_formulas = self.past_formulas.saturating_sub(cut.next);
        for span in &mut open {
            span.outer = 0..span.outer.end - cut.next;
            span.inner = 0..span.inner.end.saturating_sub(cut.next);
            if span.kind == SpanKind::Formula {
                self.past_formulas = self.past_formulas.max(span.outer.end);
            } else if span.inner.is_empty() && span.kind != SpanKind::Code {
                span.kind = SpanKind::Opaque;
            }
        }
        self.carried = open;
    }
}

/// Whether the last of `lines` that is no indented block is code without a fence, if there is one.
pub(super) fn ends_in_unfenced_code(text: &str, lines: &[Line]) -> Option<bool> {
    let last = (lines.iter()).rfind(|line| !matches!(line.kind, Kind::Blank | Kind::Indented))?;
    let is_code = || own_indentation(text, last) >= 4 || looks_like_code(last.content(text));
    Some(last.kind.is_paragraph() && last.containers().is_empty() && is_code())
}

/// How far `line` is indented inside the containers that it continues.
pub(super) fn own_indentation(text: &str, line: &Line) -> usize {
    let mut cursor = Cursor::new(&text[line.start..line.body]);
    cursor.enter(&line.containers()[..line.kept.into()]);
    cursor.indent(usize::MAX)
}
