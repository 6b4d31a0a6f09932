//! The text that has been read and not yet cut, line by line.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;

use super::{
    settings::Settings,
    syntax::{BlockScanner, Kind, Line, Span, SpanKind, SpanScanner, unescaped_pipes},
};

/// A place to cut. Like every position in a draft, it counts bytes from the start of the piece.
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
pub(super) struct Draft {
    scanner: BlockScanner,
    pub(super) lines: Vec<Line>,
    /// Whether the last of `lines` has not ended yet.
    pub(super) growing: bool,
    /// Whether the whole text has been read.
    pub(super) ended: bool,
    /// Whether the first line began in an earlier piece.
    pub(super) resumed: bool,
    /// What earlier pieces took of a resumed line, unless it is too much to keep.
    taken: Option<String>,
    /// The character before a resumed line.
    before: Option<char>,
    /// How many cells of a resumed table row were in earlier pieces.
    pub(super) cells_done: usize,
    /// The spans that began in an earlier piece, outermost first.
    pub(super) carried: Vec<Span>,
}

impl Draft {
    /// Reads a complete text that has no lone CR.
    pub(super) fn read(text: &str, settings: &Settings) -> Self {
        let mut draft = Self::default();
        for newline in memchr::memchr_iter(b'\n', text.as_bytes()) {
            draft.end_line(&text[..=newline], settings);
        }
        draft.end_line(text, settings);
        draft.ended = true;
        draft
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
        let above = self.above(text);
        let line = self.scanner.scan(rest, start, above.as_deref());
        if let (Kind::Delimiter, Some(above)) = (line.kind, self.lines.last_mut()) {
            above.kind = Kind::Header;
        }
        self.lines.push(line);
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
        } else if must {
            Some(scanner.scan_unending(rest, start))
        } else {
            let is_content = |c: char| !c.is_ascii_digit() && !" \t\r>-+*_=#:|~`.)".contains(c);
            Some(scanner.scan(rest, start, self.above(text).as_deref())).filter(|line| {
                let may_be_header = line.kind.is_paragraph() && rest.contains('|');
                line.kind != Kind::FenceOpen && !may_be_header && rest.contains(is_content)
            })
        };
        self.growing = line.is_some();
        if self.growing {
            self.lines.extend(line);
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

    /// The content of the last line, if all of it is still known.
    fn above<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        let content = self.lines.last()?.content(text);
        if self.resumed && self.lines.len() == 1 {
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
            && (text.get(first.body..code.inner.end)).is_none_or(|rest| rest.trim().is_empty())
        {
            return Some(Cut::inside(0, code.outer.end));
        }
        let mut blank = 0;
        if self.resumed {
            let content = first.content(text);
            if self.is_complete(0) && content.trim_start().is_empty() {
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
            .take_while(|line| {
                matches!(
                    line.kind,
                    Kind::Blank | Kind::FenceClose | Kind::Underline | Kind::Delimiter
                )
            })
            .count();
        let line = blank.checked_sub(1)?;
        Some(Cut {
            line,
            end: 0,
            next: self.lines[line].next,
            splits_line: false,
        })
    }

    /// Finds the spans of the lines from `first` on that start before `reach`.
    pub(super) fn spans<'a>(
        &self,
        text: &'a str,
        first: usize,
        reach: usize,
        settings: &Settings,
    ) -> SpanScanner<'a> {
        let mut scanner = SpanScanner::new(text, settings.limit);
        let mut index = first;
        while index > 0 && self.lines[index].kind == Kind::Continuation {
            index -= 1;
        }
        while let Some(line) = self.lines.get(index).filter(|line| line.start <= reach) {
            let mut from = line.body;
            let mut before = self.before.filter(|_| index == 0);
            let continued = self.lines[index + 1..].iter();
            let more = continued
                .take_while(|line| line.kind == Kind::Continuation)
                .count();
            let end = self.lines[index + more].next;
            if index == 0 {
                scanner.spans.clone_from(&self.carried);
                for span in self.carried.iter().rev() {
                    if span.kind != SpanKind::Code && from <= span.inner.end {
                        let after = text[span.inner.end..].chars().next();
                        scanner.scan(from..span.inner.end, [before, after], false);
                    }
                    from = span.outer.end.clamp(from, end);
                    before = text[..from].chars().next_back();
                }
            }
            index += more + 1;
            if !settings.markdown || line.kind.is_code() || line.kind.is_syntax() {
                continue;
            }
            if matches!(line.kind, Kind::Header | Kind::Row) {
                let origin = from;
                for pipe in unescaped_pipes(&text[origin..end]) {
                    scanner.scan(from..origin + pipe, [before.take(), None], false);
                    from = origin + pipe + 1;
                }
            }
            let may_go_on = self.growing || (line.kind.is_paragraph() && !self.ended);
            scanner.scan(
                from..end,
                [before, None],
                index == self.lines.len() && may_go_on,
            );
        }
        // A line with a pipe may yet turn out to be a header, whose cells no span crosses.
        let unsettled = (self.lines.last()).filter(|last| !self.ended && last.kind.is_paragraph());
        let mut wait_from = |at: usize| {
            scanner.undecided = Some(scanner.undecided.map_or(at, |earlier| earlier.min(at)));
        };
        // Nor does a backslash break the line above a header.
        if let (Some(last), [.., above, _]) = (unsettled, &self.lines[..])
            && last.content(text).starts_with('|')
            && above.content(text).ends_with('\\')
        {
            wait_from(above.end - 1);
        }
        for span in &mut scanner.spans {
            if span.kind == SpanKind::Plain {
                continue;
            }
            let is_new = !span.is_carried();
            let Span { kind, outer, inner } = span;
            if is_new
                && matches!(kind, SpanKind::Link | SpanKind::Image)
                && !settings.can_repeat(&text[inner.clone()], &text[inner.end..outer.end])
            {
                *kind = SpanKind::Opaque;
            }
            if unsettled.is_some_and(|last| outer.end > last.body)
                && text[outer.clone()].contains('|')
            {
                wait_from(outer.start);
            }
        }
        scanner
    }

    /// Forgets the text before `cut`, where the spans `open` go on.
    pub(super) fn remove(
        &mut self,
        text: &str,
        cut: Cut,
        mut open: Vec<Span>,
        settings: &Settings,
    ) {
        let line = &mut self.lines[cut.line];
        if cut.splits_line {
            line.pad = 0;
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

        for line in &mut self.lines {
            line.shift(cut.next);
        }
        open.retain(|span| span.outer.end > cut.next);
        for span in &mut open {
            span.outer = 0..span.outer.end - cut.next;
            span.inner = 0..span.inner.end.saturating_sub(cut.next);
            if span.inner.is_empty() && span.kind != SpanKind::Code {
                span.kind = SpanKind::Opaque;
            }
        }
        self.carried = open;
    }
}
