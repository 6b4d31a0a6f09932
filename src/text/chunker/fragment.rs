//! The last resort, for when no repair leaves room: a part of one line that is all code or all
//! prose, written anew in a form that cannot be misread.

use std::ops::Range;

use super::{
    boundaries::cluster_ends,
    choice::{Choice, Chooser, last_that_fits, open_at},
    outline::Cut,
    syntax::{Kind, Span, SpanKind},
};
use crate::markup::{Rendered, is_invisible};

/// A way to write a fragment.
#[derive(Clone, Copy)]
enum Form {
    Fenced,
    Indented,
    Span,
    Escaped,
    /// With nothing around it, because one character fills the message.
    Literal,
}

impl Chooser<'_> {
    /// Cuts a fragment off the first line, or skips markup that shows nothing by itself.
    pub(super) fn fragment(&self, spans: &[Span], reach: usize) -> Choice {
        use Form::*;
        let line = &self.outline.lines[0];
        if line.is_gap(self.text) && self.outline.is_complete(0) && !line.opens_container() {
            return self.shorten_gap();
        }
        let skip = |end| self.cut_first_line(end, spans, None);
        let keeps_margin = line.kind == Kind::Mark || line.is_numbered(self.text);
        let start = if keeps_margin { 0 } else { line.body };
        let visible = line.end
            - self.text[start..line.end]
                .trim_start_matches(is_invisible)
                .len();
        if visible == line.end || (line.kind == Kind::FenceOpen && !keeps_margin) {
            return skip(line.end);
        }
        let is_code = line.kind.is_code() && !keeps_margin;
        if is_code && (visible > 0 || line.pad > 0) {
            let ends = self.ends(cluster_ends(&self.text[..line.end]), visible..reach);
            let indented = |form| self.longest(form, line.pad, start, &ends, spans);
            if let Some(choice) = indented(Fenced).or_else(|| indented(Indented)) {
                return choice;
            }
        }
        if visible > 0 && !keeps_margin {
            return skip(visible);
        }

        let code_spans = spans.iter().filter(|span| span.kind == SpanKind::Code);
        let (forms, end): (&[Form], _) = match code_spans.min_by_key(|span| span.outer.start) {
            _ if !self.settings.markdown => (&[], line.end),
            _ if is_code => (&[Fenced, Indented, Span, Escaped], line.end),
            _ if line.kind.is_code() || line.kind == Kind::FenceOpen => (&[Escaped], line.body),
            Some(code) if code.is_carried() => (&[Span, Indented, Escaped], code.inner.end),
            Some(code) if code.outer.start == 0 => return skip(code.inner.start),
            Some(code) => (&[Escaped], code.outer.start),
            None => (&[Escaped], line.end),
        };
        let text = &self.text[..line.end];
        let in_any_form = |mut ends: Vec<usize>| {
            // Where markup starts inside the first cluster, that is where the cluster ends.
            if let Some(first) = ends.first_mut() {
                *first = end.min(*first);
            }
            let ends = &ends[..ends.partition_point(|&at| at <= end)];
            forms
                .iter()
                .chain(&[Literal])
                .find_map(|&form| self.longest(form, 0, 0, ends, spans))
        };
        in_any_form(self.ends(cluster_ends(text), 0..reach))
            .or_else(|| in_any_form(self.ends(text.char_indices().map(|(at, _)| at), 0..reach)))
            .unwrap_or_else(|| {
                // Only a format of the user's own can make one character exceed the limit.
                let end = text.chars().next().map_or(0, char::len_utf8);
                let message = self.settings.format.fit_literal(&text[..end], usize::MAX);
                self.cut_first_line(end, spans, message)
            })
    }

    /// Drops half of the blank lines of code at the start, which left no room for the code.
    fn shorten_gap(&self) -> Choice {
        let lines = &self.outline.lines;
        let gap = lines.iter().take_while(|line| line.is_gap(self.text));
        let line = (gap.count() - 1) / 2;
        Choice::blank(Cut::after(line, &lines[line]), self.outline)
    }

    /// Those of `places` and the end of the first line that are past the start of `bounds`, and
    /// not past its end.
    fn ends(&self, places: impl Iterator<Item = usize>, bounds: Range<usize>) -> Vec<usize> {
        places
            .chain(
                self.outline
                    .is_complete(0)
                    .then_some(self.outline.lines[0].end),
            )
            .skip_while(|&end| end <= bounds.start)
            .take_while(|&end| end <= bounds.end)
            .filter(|&end| !self.outline.lines[0].frees_pipe(self.text, end))
            .collect()
    }

    /// The longest fragment from `start` to one of `ends`, after `pad` spaces if it is a block.
    fn longest(
        &self,
        form: Form,
        pad: u8,
        start: usize,
        ends: &[usize],
        spans: &[Span],
    ) -> Option<Choice> {
        let (format, limit) = (&self.settings.format, self.settings.limit);
        let pad = " ".repeat(pad.into());
        last_that_fits(ends, None, |&end| {
            let text = &self.text[start..end];
            if text.chars().all(is_invisible) {
                return Some(self.cut_first_line(end, spans, None));
            }
            let in_cell = self.outline.lines[0].kind.has_cells();
            let code = if in_cell {
                &text.replace("\\|", "|")
            } else {
                text
            };
            let fit = |markdown: String| format.fit_markdown(&markdown, limit);
            let (message, end) = match form {
                Form::Fenced if text.contains('`') => (fit(format!("~~~\n{pad}{text}\n~~~")), end),
                Form::Fenced => (fit(format!("```\n{pad}{text}\n```")), end),
                Form::Indented => (fit(format!("    {pad}{code}")), end),
                Form::Span => (fit(code_span(code.trim())), end),
                Form::Escaped => {
                    let (shown, used) = unescape(text, spans);
                    (fit(format.escape(shown.trim())), used)
                }
                Form::Literal => (format.fit_literal(text.trim(), limit), end),
            };
            (end > start).then_some(self.cut_first_line(end, spans, Some(message?)))
        })
    }

    fn cut_first_line(&self, end: usize, spans: &[Span], message: Option<Rendered>) -> Choice {
        let line = &self.outline.lines[0];
        let cut = match end == line.end && self.outline.is_complete(0) {
            true => Cut::after(0, line),
            false => Cut::inside(0, end),
        };
        let open = open_at(spans, end);
        Choice { cut, message, open }
    }
}

fn code_span(code: &str) -> String {
    let longest_run = crate::util::longest_backtick_run(code);
    let marks = "`".repeat(longest_run + 1);
    let pad = if longest_run > 0 { " " } else { "" };
    [&marks, pad, code, pad, &marks].concat()
}

/// What `text` shows once its escapes are read, and its length without half of one.
fn unescape(text: &str, spans: &[Span]) -> (String, usize) {
    let (mut shown, mut done) = (String::with_capacity(text.len()), 0);
    let escapes = spans.iter().filter(|span| span.kind == SpanKind::Escape);
    for at in escapes
        .map(|span| span.outer.start)
        .take_while(|&at| at < text.len())
    {
        shown.push_str(&text[done..at]);
        done = at + 1;
    }
    (
        shown + &text[done..],
        text.len() - usize::from(done == text.len()),
    )
}
