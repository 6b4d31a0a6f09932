//! Code spans, emphases and links, which keep their marks where they only look like markup.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use super::Events;

impl<V: FnMut(Event<'_>, &str, Range<usize>)> Events<'_, V> {
    pub(super) fn code_span(&mut self, event: Event<'_>, range: Range<usize>) {
        self.indent(range.start);
        self.fill_line();
        // The backticks of a template literal are part of the code, and so are its lines.
        let written = &self.source[range.clone()];
        let is_template =
            written.contains("${") || (written.contains('\n') && self.containers.is_empty());
        if (is_template && self.literals.is_code(range.start))
            || self.literals.is_verbatim(range.start)
        {
            for (index, line) in written.lines().enumerate() {
                if index > 0 {
                    self.emit(Event::SoftBreak, range.clone());
                }
                self.guarded.push(&mut self.text, line);
            }
        } else {
            self.emit(event, range.clone());
        }
        self.end = range.end;
    }

    pub(super) fn open(&mut self, event: Event<'_>, range: Range<usize>) {
        self.indent(range.start);
        let len = self.marks_len(&event, &range);
        let is_literal = match &event {
            Event::Start(Tag::Link {
                link_type: LinkType::Inline,
                dest_url,
                ..
            }) => self.literals.keeps_brackets(range.start, dest_url),
            // `vector<std::string>` and `<user@host>` have no address in them.
            Event::Start(Tag::Link {
                link_type: LinkType::Autolink,
                dest_url,
                ..
            }) => {
                dest_url.ends_with(|c: char| c.is_ascii_alphanumeric())
                    && !dest_url.contains("://")
                    && !dest_url.starts_with("mailto:")
            }
            Event::Start(Tag::Link {
                link_type: LinkType::Email,
                dest_url,
                ..
            }) => !dest_url.contains('.'),
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => false,
            _ => self.literals.keeps_marks(range.clone(), len),
        };
        self.spans.push(is_literal);
        self.styled += usize::from(!is_literal);
        self.end = range.start + len;
        self.fill_line();
        match is_literal {
            true => self.push(&self.source[range.start..self.end]),
            false => self.emit(event, range),
        }
    }

    pub(super) fn close(&mut self, event: Event<'_>, range: Range<usize>) {
        let marks = match event {
            Event::End(TagEnd::Link) => self.end,
            _ => range.end - self.marks_len(&event, &range),
        };
        match self.spans.pop() {
            Some(true) => self.push(self.source.get(marks..range.end).unwrap_or_default()),
            _ => {
                self.styled -= 1;
                self.emit(event, range.clone());
            }
        }
        (self.end, self.follows_break) = (range.end, false);
    }

    fn marks_len(&self, event: &Event<'_>, range: &Range<usize>) -> usize {
        match event {
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => {
                1 + usize::from(self.source[range.clone()].starts_with("~~"))
            }
            _ => 1,
        }
    }
}
