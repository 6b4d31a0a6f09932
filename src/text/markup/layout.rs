//! Laying out blocks: paragraphs, headings, lists, quotations, code and tables.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::{
    inline::Inline,
    lines::{Container, Lines},
    list::{self, Marker, Parent},
    parse::parse,
    style::{Emphasis, Style},
    table::{Shape, Table},
    unfenced::is_verbatim,
};

pub(super) fn render(markdown: &str, style: &dyn Style) -> String {
    let mut layout = Layout {
        style,
        lines: Lines::with_capacity(markdown.len() + markdown.len() / 8),
        inline: Inline::new(style),
        lists: 0,
        quotes: 0,
        keeps_spacing: false,
        in_paragraph: false,
        column: None,
        parents: Vec::new(),
        opened: None,
        code: None,
        has_unicode_code: false,
        table: None,
    };
    parse(markdown, |event, source, range| {
        layout.event(event, source, range);
    });
    layout.flush();
    style.finish(layout.lines.out, layout.has_unicode_code)
}

struct Layout<'a> {
    style: &'a dyn Style,
    lines: Lines,
    inline: Inline<'a>,
    lists: usize,
    quotes: usize,
    /// Whether the next block has the model's spacing, as after a list and in a listing.
    keeps_spacing: bool,
    in_paragraph: bool,
    /// Where the model started the line being read, if that is a further line of an item.
    column: Option<usize>,
    /// For each depth, what the next item there may be under.
    parents: Vec<Option<Parent>>,
    /// The container whose first text comes next.
    opened: Option<Opened>,
    /// The language and the text of the code block being read.
    code: Option<(String, String)>,
    has_unicode_code: bool,
    table: Option<Table>,
}

#[derive(Clone, Copy, PartialEq)]
enum Opened {
    Item,
    Quote,
}

impl Layout<'_> {
    fn event(&mut self, event: Event<'_>, source: &str, range: Range<usize>) {
        let opened = self.opened.take();
        self.has_unicode_code |= matches!(&event, Event::Code(code) if !code.is_ascii());
        let before = || source.get(..range.start).unwrap_or_default();
        match event {
            Event::Start(Tag::Paragraph) => {
                self.keeps_spacing |= source.get(range.start..).is_some_and(is_verbatim);
                self.start_block(before());
                (self.opened, self.in_paragraph) = (opened, true);
            }
            Event::End(TagEnd::Paragraph) => {
                self.flush();
                self.in_paragraph = false;
            }
            Event::Start(Tag::Heading { level, .. }) => {
                self.start_block(before());
                if self.style.heading(level as usize).is_none() {
                    self.inline.open(Emphasis::Bold);
                }
            }
            Event::End(TagEnd::Heading(level)) => self.end_heading(level as usize),
            Event::Rule => {
                self.start_block(before());
                self.lines.write(self.style.rule());
            }
            Event::Start(Tag::BlockQuote(_)) => {
                self.start_block(before());
                self.start_quote();
            }
            Event::End(TagEnd::BlockQuote(_)) => {
                self.end_container();
                self.quotes -= 1;
            }
            Event::Start(Tag::List(_)) => {
                self.flush();
                self.lists += 1;
            }
            Event::End(TagEnd::List(_)) => {
                self.lists -= 1;
                self.keeps_spacing = true;
            }
            Event::Start(Tag::Item) => self.start_item(source, range.start),
            Event::End(TagEnd::Item) => self.end_container(),
            Event::Start(Tag::CodeBlock(kind)) => {
                self.start_block(before());
                self.code = Some((language(&kind).to_owned(), String::new()));
            }
            Event::End(TagEnd::CodeBlock) => {
                let (language, code) = self.code.take().unwrap_or_default();
                self.code_block(&language, code.strip_suffix('\n').unwrap_or(&code));
            }
            Event::Start(Tag::Table(_)) => {
                self.start_block(before());
                self.table = Some(Table::new(source.get(range).unwrap_or_default()));
            }
            Event::End(TagEnd::Table) => self.end_table(),
            // CommonMark makes a line part of the item above, however far left the model put it.
            Event::SoftBreak | Event::HardBreak
                if self.lists > 0
                    && self.quotes == 0
                    && self.inline.is_outside_spans()
                    && source.get(..range.end).is_some_and(|it| it.ends_with('\n')) =>
            {
                self.flush();
                self.column = Some(list::indentation(&source[range.end..]));
            }
            event => match (event, &mut self.code, &mut self.table) {
                (Event::Text(text), Some((_, code)), _) => code.push_str(&text),
                (event, _, Some(table)) => table.event(event),
                (Event::Text(text), ..) if opened == Some(Opened::Item) => self.task(&text),
                (Event::Text(text), ..) if opened == Some(Opened::Quote) => self.alert(&text),
                (event, ..) => self.inline.event(&event),
            },
        }
    }

    /// Starts any block but a list. Only in a list and next to one does the model's spacing count,
    /// since there a gap shows what belongs together.
    fn start_block(&mut self, before: &str) {
        self.flush();
        // A formula may be a block in the middle of a paragraph.
        if self.in_paragraph {
            return;
        }
        if std::mem::take(&mut self.keeps_spacing) || self.lists > 0 {
            self.keep_spacing(before);
        } else if !self.lines.is_opening() {
            self.lines.leave_gap();
        }
        *self.parent() = (self.lines.depth() == 0).then(Parent::default);
    }

    fn keep_spacing(&mut self, before: &str) {
        if !self.lines.is_opening() && list::ends_in_blank_line(before) {
            self.lines.leave_gap();
        }
    }

    fn parent(&mut self) -> &mut Option<Parent> {
        let depth = self.lines.depth();
        self.parents.resize(depth + 1, None);
        &mut self.parents[depth]
    }

    fn end_heading(&mut self, level: usize) {
        let marks = self.style.heading(level);
        self.inline.close();
        let text = self.inline.take();
        match marks {
            _ if text.is_empty() || text == self.style.emphasis(Emphasis::Bold).concat() => return,
            Some(marks) => (self.lines).write(&format!("{marks}{}", text.replace('\n', " "))),
            None => self.lines.write(&text),
        }
        if self.lists == 0 {
            self.lines.leave_gap();
        }
    }

    fn start_quote(&mut self) {
        self.quotes += 1;
        self.opened = Some(Opened::Quote);
        self.lines.open(match self.quotes {
            1 => Container::quote(self.style.quote_tags()),
            // No platform nests quotations.
            _ => Container::default(),
        });
    }

    fn start_item(&mut self, source: &str, start: usize) {
        let marker = Marker::read(source, start);
        self.keep_spacing(&source[..marker.at]);
        let mut shown = match marker.number {
            Some(number) => [number, " "].concat(),
            None => self.style.bullet().to_owned(),
        };
        let indent = list::indent(self.parent(), &marker, shown.chars().count());
        shown.insert_str(0, &" ".repeat(indent));
        self.lines.open_item(shown);
        self.opened = Some(Opened::Item);
    }

    /// Writes the first text of an item, with a box for its `[ ]` or `[x]`.
    fn task(&mut self, text: &str) {
        let (is_done, rest) = match text.split_at_checked("[ ] ".len()) {
            Some(("[ ] ", rest)) => (false, rest),
            Some(("[x] " | "[X] ", rest)) => (true, rest),
            _ => return self.inline.text(text),
        };
        let text = [self.style.checkbox(is_done), rest].concat();
        self.inline.text(&text);
    }

    /// Writes the first text of a quotation, with a label for GitHub's `[!NOTE]` and the like.
    fn alert(&mut self, text: &str) {
        const KINDS: [&str; 5] = ["NOTE", "TIP", "IMPORTANT", "WARNING", "CAUTION"];
        let alert = text.strip_prefix("[!").and_then(|it| it.split_once(']'));
        match alert {
            Some((kind, rest)) if KINDS.iter().any(|it| it.eq_ignore_ascii_case(kind)) => {
                self.inline.open(Emphasis::Bold);
                self.inline.text(&[kind, ":"].concat());
                self.inline.close();
                self.inline.text(rest);
            }
            _ => self.inline.text(text),
        }
    }

    fn end_container(&mut self) {
        self.flush();
        self.lines.close();
        self.parents.truncate(self.lines.depth() + 1);
    }

    fn end_table(&mut self) {
        let Some(mut table) = self.table.take() else {
            return;
        };
        let notes = table.take_notes(self.style);
        match table.lay_out(self.style) {
            Shape::Grid(grid) => self.code_block("", &grid),
            Shape::Paragraphs(paragraphs) => {
                for paragraph in paragraphs.iter().filter(|it| !it.is_empty()) {
                    self.lines.write(paragraph);
                    self.lines.leave_gap();
                }
            }
        }
        if !notes.is_empty() {
            self.lines.write(&notes);
        }
    }

    fn code_block(&mut self, language: &str, code: &str) {
        if code.trim().is_empty() {
            return;
        }
        self.has_unicode_code |= !code.is_ascii();
        let mut block = String::with_capacity(code.len() + 48);
        self.style.code_block(&mut block, language, code);
        if self.style.nests_code_blocks() {
            self.lines.write(&block);
        } else {
            self.lines.write_at_margin(&block);
        }
    }

    /// Writes the text that has gathered.
    fn flush(&mut self) {
        let (text, column) = (self.inline.take(), self.column.take());
        if !text.is_empty() {
            self.lines.write_by(column.unwrap_or(usize::MAX), &text);
        }
    }
}

/// The language that a fence names, if that is safe to repeat in any markup.
fn language<'a>(kind: &'a CodeBlockKind<'_>) -> &'a str {
    let CodeBlockKind::Fenced(info) = kind else {
        return "";
    };
    let name = info
        .split([' ', '\t', ',', ':', '{'])
        .next()
        .unwrap_or_default();
    let is_name = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+#._-".contains(&byte));
    if is_name && name.len() <= 32 {
        name
    } else {
        ""
    }
}
