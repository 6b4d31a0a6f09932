//! Mending the parser's events: inserts go back in, and so does what it wrongly took for markup.

mod indentation;
mod insertion;
mod spans;

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::{guards::Guarded, inserts::Insert, list::Marker, literal::Literals};

pub(super) struct Events<'a, V> {
    guarded: &'a Guarded<'a>,
    source: &'a str,
    inserts: &'a [Insert],
    /// How many of the inserts are written.
    inserted: usize,
    literals: Literals<'a>,
    visit: V,
    /// The text that waits for its neighbours.
    text: String,
    /// The breaks that wait to see whether anything follows them.
    breaks: Vec<Event<'static>>,
    /// Whether the line has nothing on it yet.
    is_line_empty: bool,
    /// Whether the paragraph, item or cell has nothing in it since its start or the last block.
    is_block_empty: bool,
    /// Where the last inline event ended.
    end: usize,
    /// The open emphases and links, and whether each one is shown as written.
    spans: Vec<bool>,
    /// How many of them are not.
    styled: usize,
    /// The open quotations and items, and for an item the column of its text.
    containers: Vec<Option<usize>>,
    /// Where the text of a paragraph in a container starts.
    first: Option<usize>,
    /// Its column, once that is needed.
    margin: Option<usize>,
    /// Whether the next inline event starts a line of the source.
    follows_break: bool,
    leaf: Leaf,
    cell_end: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Leaf {
    Prose,
    Heading,
    Cell,
    /// An indented part of a listing. It is text, so that it looks like the other parts.
    Listing,
    Code {
        keeps_indent: bool,
    },
}

impl<'a, V: FnMut(Event<'_>, &str, Range<usize>)> Events<'a, V> {
    pub(super) fn new(guarded: &'a Guarded<'a>, inserts: &'a [Insert], visit: V) -> Self {
        Self {
            guarded,
            source: &guarded.source,
            inserts,
            inserted: 0,
            literals: Literals::new(&guarded.source),
            visit,
            text: String::new(),
            breaks: Vec::new(),
            is_line_empty: true,
            is_block_empty: true,
            end: 0,
            spans: Vec::new(),
            styled: 0,
            containers: Vec::new(),
            first: None,
            margin: None,
            follows_break: false,
            leaf: Leaf::Prose,
            cell_end: 0,
        }
    }

    pub(super) fn read(mut self, events: impl IntoIterator<Item = (Event<'a>, Range<usize>)>) {
        for (event, range) in events {
            match event {
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                    match self.leaf {
                        Leaf::Code { keeps_indent } => self.code_text(&text, keeps_indent),
                        Leaf::Listing => self.listing_text(&text),
                        _ => self.prose(&text, range),
                    }
                }
                Event::SoftBreak | Event::HardBreak => self.line_end(event, range),
                Event::Code(_) => self.code_span(event, range),
                Event::Start(
                    Tag::Emphasis
                    | Tag::Strong
                    | Tag::Strikethrough
                    | Tag::Link { .. }
                    | Tag::Image { .. },
                ) => self.open(event, range),
                Event::End(
                    TagEnd::Emphasis
                    | TagEnd::Strong
                    | TagEnd::Strikethrough
                    | TagEnd::Link
                    | TagEnd::Image,
                ) => self.close(event, range),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
                    if self.is_in_listing(&range) =>
                {
                    self.block(Event::Start(Tag::Paragraph), range);
                    self.leaf = Leaf::Listing;
                }
                Event::End(TagEnd::CodeBlock) if self.leaf == Leaf::Listing => {
                    self.block(Event::End(TagEnd::Paragraph), range);
                }
                Event::Start(Tag::Heading { .. }) if self.rule_below(&range).is_some() => {
                    self.block(Event::Start(Tag::Paragraph), range);
                }
                Event::End(TagEnd::Heading(_)) => match self.rule_below(&range) {
                    Some(rule) => {
                        self.block(Event::End(TagEnd::Paragraph), range.start..rule);
                        self.block(Event::Rule, rule..range.end);
                    }
                    None => self.block(event, range),
                },
                _ => self.block(event, range),
            }
        }
    }

    fn flush(&mut self) {
        if !self.text.is_empty() {
            (self.visit)(
                Event::Text(self.text.as_str().into()),
                self.source,
                self.end..self.end,
            );
            self.text.clear();
        }
    }

    fn emit(&mut self, event: Event<'_>, range: Range<usize>) {
        self.flush();
        (self.visit)(self.guarded.unguard(event), self.source, range);
    }

    /// Writes the breaks that waited, since the line after them has something on it.
    fn fill_line(&mut self) {
        while let Some(event) = self.breaks.pop() {
            self.emit(event, self.end..self.end);
        }
        (self.is_line_empty, self.is_block_empty) = (false, false);
    }

    fn push(&mut self, text: &str) {
        let text = match self.is_line_empty {
            true => text.trim_start_matches(' '),
            false => text,
        };
        if !text.is_empty() {
            self.fill_line();
            self.guarded.push(&mut self.text, text);
        }
    }

    fn block(&mut self, event: Event<'a>, range: Range<usize>) {
        match &event {
            Event::Start(Tag::BlockQuote(_)) => self.containers.push(None),
            Event::Start(Tag::Item) => {
                let marker = Marker::read(self.source, range.start);
                self.containers.push(marker.text_column(self.source));
            }
            Event::End(TagEnd::BlockQuote(_) | TagEnd::Item) => drop(self.containers.pop()),
            Event::End(TagEnd::TableCell) => self.cell_end = range.end,
            // The parser drops the cells that the header has no column for.
            Event::End(TagEnd::TableRow) => {
                let excess = self
                    .source
                    .get(self.cell_end..range.end)
                    .unwrap_or_default();
                let excess = excess.trim_matches(|c: char| c == '|' || c.is_whitespace());
                if !excess.is_empty() {
                    self.push(excess);
                    self.emit(Event::End(TagEnd::TableCell), range.clone());
                }
            }
            _ => {}
        }
        self.leaf = match &event {
            Event::Start(Tag::Heading { .. }) => Leaf::Heading,
            Event::Start(Tag::TableCell) => Leaf::Cell,
            Event::Start(Tag::CodeBlock(kind)) => Leaf::Code {
                keeps_indent: *kind == CodeBlockKind::Indented && self.is_in_unfenced_code(&range),
            },
            _ => Leaf::Prose,
        };
        self.breaks.clear();
        (self.is_line_empty, self.is_block_empty) = (true, true);
        (self.first, self.margin, self.follows_break) = (None, None, false);
        self.end = if matches!(event, Event::Start(_)) {
            range.start
        } else {
            range.end
        };
        self.emit(event, range);
    }

    /// Where the line of dashes starts, if it makes a heading of several lines. Models mean a rule.
    fn rule_below(&self, heading: &Range<usize>) -> Option<usize> {
        let (text, _) = self.source[heading.clone()].trim_end().rsplit_once('\n')?;
        text.contains('\n')
            .then_some(heading.start + text.len() + 1)
    }

    fn prose(&mut self, text: &str, range: Range<usize>) {
        // The parser starts a text after each backslash that it drops.
        let is_escaped = range.start > self.end && self.source[..range.start].ends_with('\\');
        let start = range.start - usize::from(is_escaped);
        let is_formula_first = self.next_mask(&range) == Some(start);
        if is_formula_first && self.is_block_formula() {
            (self.first, self.follows_break) = (self.first.or(Some(start)), false);
        }
        self.indent(start);
        if is_escaped && self.literals.keeps_backslash(start) {
            self.push("\\");
        }
        let written = self.source.get(range.clone()).unwrap_or(text);
        let is_named_entity =
            matches!(written.as_bytes(), [b'&', b'a'..=b'z', .., b';']) && written != text;
        let mut done = 0;
        while let Some(at) = self.next_mask(&range) {
            self.push(&written[done..at - range.start]);
            self.insert(at);
            done = at - range.start + 1;
        }
        match done > 0 || (is_named_entity && self.literals.is_code(start)) {
            true => self.push(&written[done..]),
            false => {
                self.fill_line();
                self.guarded.push(&mut self.text, text);
            }
        }
        self.end = range.end;
    }

    fn line_end(&mut self, event: Event<'_>, range: Range<usize>) {
        if self.source[range.clone()].starts_with('\\')
            && (self.is_block_empty || self.literals.keeps_backslash(range.start))
        {
            self.indent(range.start);
            self.push("\\");
        }
        // A `<br>` at the end of a line is that line's break.
        if self.breaks.is_empty() {
            self.line_break(if event == Event::SoftBreak {
                Event::SoftBreak
            } else {
                Event::HardBreak
            });
        }
        self.follows_break = true;
        self.end = range.end;
    }

    fn line_break(&mut self, event: Event<'static>) {
        if !self.is_block_empty {
            self.breaks.push(event);
        }
        self.is_line_empty = true;
    }
}
