//! Giving lines back the indentation that the parser drops.

use std::ops::Range;

use pulldown_cmark::Event;

use super::{Events, Leaf};
use crate::text::markup::{
    list,
    literal::{line_around, neighbours},
    unfenced::{is_code, is_verbatim},
};

/// The indentation that makes a block of code.
const CODE_INDENT: &str = "    ";

impl<V: FnMut(Event<'_>, &str, Range<usize>)> Events<'_, V> {
    /// Whether an indented block is part of more code, in which its depth has a meaning.
    pub(super) fn is_in_unfenced_code(&self, block: &Range<usize>) -> bool {
        let [above, below] = neighbours(self.source, block.clone());
        self.containers.is_empty()
            && (above.starts_with(CODE_INDENT) || is_code(above) || is_code(below))
    }

    pub(super) fn is_in_listing(&self, block: &Range<usize>) -> bool {
        let [above, _] = neighbours(self.source, block.clone());
        self.containers.is_empty() && is_verbatim(above) && is_verbatim(&self.source[block.clone()])
    }

    pub(super) fn listing_text(&mut self, text: &str) {
        for line in text.split_inclusive('\n') {
            let content = line.trim_end_matches(['\r', '\n']);
            if !content.is_empty() {
                let indent = if self.is_line_empty { CODE_INDENT } else { "" };
                self.fill_line();
                self.text.push_str(indent);
                self.guarded.push(&mut self.text, content);
            }
            if line.ends_with('\n') {
                self.line_break(Event::SoftBreak);
            }
        }
    }

    pub(super) fn code_text(&mut self, text: &str, keeps_indent: bool) {
        if !keeps_indent {
            return self.guarded.push(&mut self.text, text);
        }
        for line in text.split_inclusive('\n') {
            if line != "\n" && (self.text.is_empty() || self.text.ends_with('\n')) {
                self.text.push_str(CODE_INDENT);
            }
            self.guarded.push(&mut self.text, line);
        }
    }

    /// Writes the indentation before the inline event at `at`, if that starts a line.
    pub(super) fn indent(&mut self, at: usize) {
        let is_first = self.first.is_none();
        let first = *self.first.get_or_insert(at);
        let item = self.containers.last().copied();
        let starts_line = std::mem::take(&mut self.follows_break)
            || (is_first && item.is_none_or(|column| self.is_past_item(at, column)));
        // A platform's marks must touch the text.
        if !starts_line || self.leaf != Leaf::Prose || self.styled > 0 {
            return;
        }
        let source = self.source;
        let margin_of = |at| &source[line_around(&source[..at], at)];
        let indent = margin_of(at);
        let spaces = indent.len() - indent.trim_end_matches([' ', '\t']).len();
        // Many models start their answer with a space.
        if spaces == 0 || (at == 1 && indent == " ") {
            return;
        }
        let margin = match item {
            None => 0,
            Some(Some(column)) if self.is_past_item(first, Some(column)) => column,
            Some(_) => *self
                .margin
                .get_or_insert_with(|| list::width(margin_of(first))),
        };
        let unquoted = list::width(&indent[..indent.len() - spaces]);
        let width = list::width(indent).saturating_sub(margin.max(unquoted));
        if width > 0 {
            self.fill_line();
            match margin {
                0 => self.text.push_str(&indent[indent.len() - spaces..]),
                _ => self.text.extend(std::iter::repeat_n(' ', width)),
            }
        }
    }

    /// Whether the paragraph at `at` starts well right of its item's text, which is at `column`. It
    /// is then meant for a sub-item, though it falls short of that one's text.
    fn is_past_item(&self, at: usize, column: Option<usize>) -> bool {
        let line = self.source[..at].trim_end_matches([' ', '\t']);
        line.ends_with('\n')
            && column.is_some_and(|column| list::width(&self.source[line.len()..at]) >= column + 2)
    }
}
