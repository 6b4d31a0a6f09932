//! Mending the parser's events: inserts go back in, and so does what it wrongly took for markup.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd};

use super::{
    guards::Guarded,
    inserts::{self, Insert, Shown},
    literal::{Literals, line_around, neighbours},
};
use crate::util::looks_like_code;

/// The indentation that makes a block of code.
const CODE_INDENT: &str = "    ";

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
    /// How many quotations and items are open.
    containers: usize,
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
    Code { keeps_indent: bool },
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
            containers: 0,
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
            Event::Start(Tag::BlockQuote(_) | Tag::Item) => self.containers += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::Item) => self.containers -= 1,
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

    /// Whether an indented block is part of more code, in which its depth has a meaning.
    fn is_in_unfenced_code(&self, block: &Range<usize>) -> bool {
        let [above, below] = neighbours(self.source, block.clone());
        self.containers == 0
            && (above.starts_with(CODE_INDENT) || looks_like_code(above) || looks_like_code(below))
    }

    /// Where the line of dashes starts, if it makes a heading of several lines. Models mean a rule.
    fn rule_below(&self, heading: &Range<usize>) -> Option<usize> {
        let (text, _) = self.source[heading.clone()].trim_end().rsplit_once('\n')?;
        text.contains('\n')
            .then_some(heading.start + text.len() + 1)
    }

    fn code_text(&mut self, text: &str, keeps_indent: bool) {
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
    fn indent(&mut self, at: usize) {
        let is_first = self.first.is_none();
        let first = *self.first.get_or_insert(at);
        let starts_line =
            std::mem::take(&mut self.follows_break) || (is_first && self.containers == 0);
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
        let margin = match self.containers {
            0 => 0,
            _ => *self.margin.get_or_insert_with(|| columns(margin_of(first))),
        };
        let unquoted = columns(&indent[..indent.len() - spaces]);
        let width = columns(indent).saturating_sub(margin.max(unquoted));
        if width > 0 {
            self.fill_line();
            match margin {
                0 => self.text.push_str(&indent[indent.len() - spaces..]),
                _ => self.text.extend(std::iter::repeat_n(' ', width)),
            }
        }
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

    fn next_mask(&self, range: &Range<usize>) -> Option<usize> {
        self.guarded
            .masks
            .get(self.inserted)
            .copied()
            .filter(|at| range.contains(at))
    }

    /// Whether the next insert is a formula of several lines, where a block may stand.
    fn is_block_formula(&self) -> bool {
        let has_lines = matches!(&self.inserts[self.inserted].shown, Shown::Formula(source) if source.contains('\n'));
        has_lines && self.leaf == Leaf::Prose && self.styled == 0
    }

    fn insert(&mut self, at: usize) {
        let is_block = self.is_block_formula();
        let shown = &self.inserts[self.inserted].shown;
        self.inserted += 1;
        match shown {
            Shown::Text(text) => self.push(text),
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

    fn code_span(&mut self, event: Event<'_>, range: Range<usize>) {
        self.indent(range.start);
        self.fill_line();
        // The backticks of a template literal are part of the code, and so are its lines.
        let written = &self.source[range.clone()];
        let is_template =
            written.contains("${") || (written.contains('\n') && self.containers == 0);
        if is_template && self.literals.is_code(range.start) {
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

    fn open(&mut self, event: Event<'_>, range: Range<usize>) {
        self.indent(range.start);
        let len = self.marks_len(&event, &range);
        let is_literal = match &event {
            Event::Start(Tag::Link {
                link_type: LinkType::Inline,
                dest_url,
                ..
            }) => self.literals.keeps_brackets(range.start, dest_url),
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

    fn close(&mut self, event: Event<'_>, range: Range<usize>) {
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

/// The width of a line's margin, with a tab stop at every fourth column.
fn columns(margin: &str) -> usize {
    margin.chars().fold(0, |column, c| {
        if c == '\t' {
            column / 4 * 4 + 4
        } else {
            column + 1
        }
    })
}

/// Whether a platform that has no escapes could take part of a formula for an emphasis, an item or
/// a quotation.
fn reads_as_markup(line: &str, starts_line: bool) -> bool {
    let opens = |(at, _)| !line[..at].ends_with(char::is_alphanumeric);
    line.contains('*')
        || line.match_indices('_').any(opens)
        || (starts_line && line.starts_with('>'))
}
