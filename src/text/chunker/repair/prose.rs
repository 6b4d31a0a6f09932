//! Writing a line of prose, whose spans may be cut.

use std::{borrow::Cow, ops::Range};

use super::Writer;
use crate::chunker::{
    indentation::WORD_JOINER,
    syntax::{Kind, Line, Span, SpanKind, columns, ends_in_break, ends_in_escape, opens_block},
};

impl Writer<'_> {
    pub(super) fn prose(&mut self, index: usize, content: &str) {
        let line = &self.outline.lines[index];

        let start = self.out.len();
        if index == 0 {
            if self.has_header && line.kind == Kind::Row && self.outline.resumed {
                // Past the last column, more empty cells would only crowd out the text.
                let delimiters = line.header().and_then(|header| header.lines().last());
                let most = delimiters.and_then(columns).unwrap_or(1);
                let cells = self.outline.cells_done.min(most);
                // Tabs tell the renderer that these cells are in the last piece, and not empty.
                let cell = if self.is_rendered { "|\t" } else { "| " };
                self.out.push_str(&cell.repeat(cells + 1));
                self.added = self.out.len();
            }
            for span in self.level.repaired(&self.outline.carried) {
                let closer = &self.text[span.inner.end..span.outer.end];
                self.out.push_str(match span.kind {
                    SpanKind::Link => "[",
                    SpanKind::Image => "![",
                    _ => closer,
                });
                if span.kind == SpanKind::Code && content.starts_with('`') {
                    self.out.push(' ');
                }
            }
        }
        let written = self.rewritten(line, content);
        if line.kind.has_cells() && !self.has_header {
            // Only a table would take the backslash out of a code span.
            self.out.push_str(&written.replace("\\|", "|"));
        } else {
            self.out.push_str(&written);
        }
        if index == self.cut.line {
            self.close_spans(&written);
        }

        let moved = (index == 0 && !self.has_spacer) || (line.lazy && !self.inherited.is_empty());
        let shortened = index == self.cut.line && self.cut.splits_line;
        let may_change =
            moved || (shortened && (line.lazy || !opens_block(line.content(self.text))));
        if may_change && !line.in_formula && (line.kind.is_paragraph() || line.kind.has_cells()) {
            self.keep_as_text(
                start,
                (index > 0 || self.has_spacer) && line.kind == Kind::Continuation,
            );
        }
    }

    /// The formulas and links that the piece cannot show as they are written.
    pub(super) fn to_rewrite(&self) -> impl Iterator<Item = &Span> {
        let begun = self.open.iter().filter(|span| !span.is_carried());
        let spans = self.outline.carried.iter().chain(begun);
        spans.filter(|span| matches!(span.kind, SpanKind::Formula | SpanKind::Label))
    }

    /// The `content` of `line`, with each part of such a formula as code, and such a link without
    /// its brackets.
    fn rewritten<'c>(&self, line: &Line, content: &'c str) -> Cow<'c, str> {
        let within = |range: Range<usize>| {
            let place = |at: usize| at.saturating_sub(line.body).min(content.len());
            place(range.start)..place(range.end)
        };
        let mut edits = Vec::new();
        for span in self.to_rewrite() {
            if span.kind == SpanKind::Label {
                let [open, close] = span.brackets().map(within);
                let gap = if close.end < content.len() { " " } else { "" };
                edits.extend([(open, String::new()), (close, gap.to_owned())]);
                continue;
            }
            let range = within(span.outer.clone());
            let part = content[range.clone()].trim();
            if !part.is_empty() {
                // Outside its formula, a pipe would end the cell.
                let pipe = if line.kind.has_cells() { "\\|" } else { "|" };
                edits.push((range, format!("`{}`", part.replace('|', pipe))));
            }
        }
        edits.sort_by_key(|(range, _)| range.start);
        let (mut written, mut done) = (String::new(), 0);
        for (range, new) in edits {
            if done <= range.start && !range.is_empty() {
                written.extend([&content[done..range.start], &new]);
                done = range.end;
            }
        }
        match done {
            0 => content.into(),
            _ => (written + &content[done..]).into(),
        }
    }

    /// Ends the piece, whose last line is `content`, inside the spans that are open.
    fn close_spans(&mut self, content: &str) {
        let in_code = self
            .open
            .last()
            .is_some_and(|span| span.kind == SpanKind::Code);
        if ends_in_escape(content) && !in_code {
            let below = self
                .outline
                .lines
                .get(self.cut.line + 1)
                .filter(|_| !self.cut.splits_line);
            let ends_line = self.cut.end == self.outline.lines[self.cut.line].end;
            if ends_line
                && content.len() > 1
                && ends_in_break(content, self.is_rendered)
                && below.is_some_and(|line| line.kind == Kind::Continuation)
            {
                // It is a line break, which the cut now makes.
                self.out.pop();
            } else if self.level.repaired(self.open).next().is_some() {
                self.out.push('\\');
            }
        }
        if in_code && content.ends_with('`') {
            self.out.push(' ');
        }
        for span in self.level.repaired(self.open).rev() {
            self.out
                .push_str(&self.text[span.inner.end..span.outer.end]);
        }
    }

    /// Escapes the line that starts at `start`, if it has come to look like another block.
    fn keep_as_text(&mut self, start: usize, continues: bool) {
        let line = &self.out[start..];
        let may_end_paragraph = continues && line.starts_with(['=', '-', '|', ':']);
        if !opens_block(line) && !may_end_paragraph {
            return;
        }
        if continues && !self.is_rendered {
            // So far indented, a line can only continue the paragraph.
            self.out.insert_str(start, "    ");
        } else {
            let digits = line.bytes().take_while(u8::is_ascii_digit).count();
            let guard = if line.starts_with('`') {
                WORD_JOINER
            } else {
                '\\'
            };
            self.out.insert(start + digits, guard);
        }
    }
}
