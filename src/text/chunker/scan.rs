//! Finding the spans of the uncut text, which may start in the middle of one.

use super::{
    outline::{Cut, Outline},
    settings::Settings,
    syntax::{Kind, Opener, Span, SpanKind, SpanScanner, settled_pipes},
};
use crate::markup::Literals;

impl Outline {
    /// Finds the spans of the lines from `first` on that start before `reach`.
    pub(super) fn spans<'a>(
        &'a self,
        text: &'a str,
        first: usize,
        reach: usize,
        settings: &Settings,
    ) -> SpanScanner<'a> {
        let mut scanner = self.span_scanner(text, settings);
        self.scan(&mut scanner, text, first, reach, settings);
        scanner.spans.retain(|span| span.outer.start <= reach);
        if settings.format.is_rendered() {
            // The renderer shows the marks of `a*b + c*d`, so a cut must add none.
            let mut literals = Literals::new(text);
            scanner.spans.retain(|Span { kind, outer, inner }| {
                let marks = inner.start - outer.start;
                *kind != SpanKind::Emphasis
                    || marks == 0
                    || !literals.keeps_marks(outer.clone(), marks)
            });
        }
        // A line with a pipe may yet turn out to be a header, whose cells no span crosses.
        let unsettled = self
            .lines
            .last()
            .filter(|last| !self.ended && last.kind.is_paragraph());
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
            let is_new_link = span.is_link() && !span.is_carried();
            let Span { kind, outer, inner } = span;
            if is_new_link {
                let (label, tail) = (&text[inner.clone()], &text[inner.end..outer.end]);
                let is_web = tail.starts_with("](http") && settings.format.is_rendered();
                // An SMS spells the address out, so to repeat it would only cost more segments.
                let is_sms = settings.format.longest_link(settings.limit).is_some();
                if (is_web && is_sms) || !settings.can_repeat(label, tail) {
                    *kind = if is_web {
                        SpanKind::Label
                    } else {
                        SpanKind::Opaque
                    };
                }
            }
            if unsettled.is_some_and(|last| outer.end > last.body)
                && text[outer.clone()].contains('|')
            {
                wait_from(outer.start);
            }
        }
        scanner
    }

    /// The runs of marks that are open at `cut`, on which the reading of the rest depends.
    pub(super) fn openers_at(&self, text: &str, cut: Cut, settings: &Settings) -> Vec<Opener> {
        let below = self.lines.get(cut.line + 1);
        let goes_on = cut.splits_line || below.is_none_or(|line| line.kind == Kind::Continuation);
        let has_marks =
            || memchr::memchr3(b'*', b'_', b'~', &text.as_bytes()[..cut.next]).is_some();
        if !goes_on || (self.openers.is_empty() && !has_marks()) {
            return Vec::new();
        }
        let mut scanner = self.span_scanner(text, settings);
        scanner.cut = Some(cut.next);
        self.scan(&mut scanner, text, cut.line, cut.end, settings);
        scanner.openers
    }

    fn span_scanner<'a>(&'a self, text: &'a str, settings: &Settings) -> SpanScanner<'a> {
        SpanScanner::new(
            text,
            &self.lines,
            settings.limit,
            settings.format.is_rendered(),
        )
    }

    fn scan(
        &self,
        scanner: &mut SpanScanner<'_>,
        text: &str,
        first: usize,
        reach: usize,
        settings: &Settings,
    ) {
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
            if index == 0 && (self.resumed || line.kind == Kind::Continuation) {
                scanner.spans.clone_from(&self.carried);
                // The openers find the end of an emphasis again.
                let carried = self.carried.iter().rev();
                for span in carried.filter(|span| span.kind != SpanKind::Emphasis) {
                    if span.kind != SpanKind::Code && from <= span.inner.end {
                        let after = text[span.inner.end..].chars().next();
                        scanner.resume(&self.openers, Some(span.inner.end));
                        scanner.scan(from..span.inner.end, [before, after], false);
                    }
                    from = span.outer.end.clamp(from, end);
                    before = text[..from].chars().next_back();
                }
                scanner.resume(&self.openers, None);
            }
            index += more + 1;
            if !settings.markdown || line.kind.is_code() || line.kind.is_syntax() {
                continue;
            }
            if line.kind.has_cells() {
                let origin = from;
                let is_growing = self.growing && index == self.lines.len();
                for pipe in settled_pipes(&text[origin..end], is_growing) {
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
    }
}
