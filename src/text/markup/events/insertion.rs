//! Writing each insert where its mask stands.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::{Events, Leaf};
use crate::text::markup::inserts::{self, Shown};

impl<V: FnMut(Event<'_>, &str, Range<usize>)> Events<'_, V> {
    pub(super) fn next_mask(&self, range: &Range<usize>) -> Option<usize> {
        self.guarded
            .masks
            .get(self.inserted)
            .copied()
            .filter(|at| range.contains(at))
    }

    /// Whether the next insert is a formula of several lines, where a block may stand.
    pub(super) fn is_block_formula(&self) -> bool {
        let has_lines = matches!(&self.inserts[self.inserted].shown, Shown::Formula(source) if source.contains('\n'));
        has_lines && self.leaf == Leaf::Prose && self.styled == 0
    }

    pub(super) fn insert(&mut self, at: usize) {
        let is_block = self.is_block_formula();
        let shown = &self.inserts[self.inserted].shown;
        self.inserted += 1;
        match shown {
            Shown::Text(text) => self.push(text),
            Shown::Code(code) => self.code(code, at),
            Shown::Break => {
                self.text.truncate(self.text.trim_end_matches(' ').len());
                self.line_break(Event::HardBreak);
            }
            Shown::Formula(source) => match inserts::to_unicode(source, self.leaf == Leaf::Cell) {
                Some(text) => self.formula(&text, at),
                None if is_block => self.formula_block(source, at),
                None => self.code(&source.replace('\n', " "), at),
            },
        }
    }

    fn formula(&mut self, text: &str, at: usize) {
        // A digit next to a fraction would become part of it, as in `3$\frac{1}{2}$`.
        let gap = |neighbour: Option<&u8>| match neighbour {
            Some(byte) if byte.is_ascii_alphanumeric() && text.contains('/') => " ",
            _ => "",
        };
        let bytes = self.source.as_bytes();
        let text = [gap(bytes[..at].last()), text, gap(bytes.get(at + 1))].concat();
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.line_break(Event::HardBreak);
            }
            match reads_as_markup(line, self.is_line_empty) {
                true => self.code(line, at),
                false => self.push(line),
            }
        }
    }

    fn code(&mut self, code: &str, at: usize) {
        self.fill_line();
        self.emit(Event::Code(code.into()), at..at + 1);
    }

    fn formula_block(&mut self, source: &str, at: usize) {
        self.breaks.clear();
        self.emit(
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced("".into()))),
            at..at + 1,
        );
        self.text.push_str(source);
        self.emit(Event::End(TagEnd::CodeBlock), at..at + 1);
        (self.is_line_empty, self.is_block_empty) = (true, true);
    }
}

/// Whether a platform that has no escapes could take part of a formula for an emphasis, an item or
/// a quotation.
fn reads_as_markup(line: &str, starts_line: bool) -> bool {
    let opens = |(at, _)| !line[..at].ends_with(char::is_alphanumeric);
    line.contains('*')
        || line.match_indices('_').any(opens)
        || (starts_line && line.starts_with('>'))
}
