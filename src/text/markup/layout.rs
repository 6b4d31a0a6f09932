//! Laying out blocks: paragraphs, headings, lists, quotations, code and tables.

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::{
    inline::Inline,
    parse::parse,
    plain::Plain,
    style::{Emphasis, Style},
    table::Table,
};

/// Deeper containers add no indentation, which would otherwise outgrow the text.
const MAX_INDENTED_DEPTH: usize = 8;

pub(super) fn render(markdown: &str, style: &dyn Style) -> String {
    let mut layout = Layout {
        style,
        out: String::with_capacity(markdown.len() + markdown.len() / 8),
        inline: Inline::new(style),
        containers: Vec::new(),
        numbers: Vec::new(),
        quotes: 0,
        gap: Gap::None,
        at_margin: false,
        code: None,
        table: None,
    };
    parse(markdown, |event, source| layout.event(event, source));
    layout.out
}

struct Layout<'a> {
    style: &'a dyn Style,
    out: String,
    inline: Inline<'a>,
    containers: Vec<Container>,
    /// One entry for each open list.
    numbers: Vec<Option<Numbering>>,
    quotes: usize,
    /// What separates the next block from the last.
    gap: Gap,
    /// Whether the last block was code that stands outside its containers.
    at_margin: bool,
    /// The language and the text of the code block being read.
    code: Option<(String, String)>,
    table: Option<Table>,
}

struct Numbering {
    first: u64,
    next: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Gap {
    /// Nothing has been written yet.
    None,
    Line,
    Paragraph,
}

/// A quotation or a list item, as what it writes around its lines.
#[derive(Default)]
struct Container {
    first_line: String,
    other_lines: String,
    end: &'static str,
    is_item: bool,
    begun: bool,
}

impl Container {
    fn is_empty_item(&self) -> bool {
        self.is_item && !self.begun
    }
}

impl Layout<'_> {
    fn event(&mut self, event: Event<'_>, source: &str) {
        match event {
            Event::End(TagEnd::Paragraph) => {
                self.flush();
                self.end_paragraph();
            }
            Event::Start(Tag::Heading { level, .. }) => {
                self.flush();
                if self.style.heading(level as usize).is_none() {
                    self.inline.open(Emphasis::Bold);
                }
            }
            Event::End(TagEnd::Heading(level)) => self.end_heading(level as usize),
            Event::Rule => {
                self.flush();
                self.block(self.style.rule());
            }
            Event::Start(Tag::BlockQuote(_)) => self.start_quote(),
            Event::End(TagEnd::BlockQuote(_)) => {
                self.end_container();
                self.quotes -= 1;
                // A line right below a quotation would read as part of it.
                self.end_paragraph();
            }
            Event::Start(Tag::List(first)) => {
                self.flush();
                self.numbers
                    .push(first.map(|first| Numbering { first, next: first }));
            }
            Event::End(TagEnd::List(_)) => {
                self.numbers.pop();
                self.end_block();
            }
            Event::Start(Tag::Item) => self.start_item(source),
            Event::End(TagEnd::Item) => self.end_container(),
            Event::Start(Tag::CodeBlock(kind)) => {
                self.flush();
                self.code = Some((language(&kind).to_owned(), String::new()));
            }
            Event::End(TagEnd::CodeBlock) => {
                let (language, code) = self.code.take().unwrap_or_default();
                self.code_block(&language, code.strip_suffix('\n').unwrap_or(&code));
            }
            Event::Start(Tag::Table(_)) => {
                self.flush();
                self.table = Some(Table::default());
                self.inline = Inline::new(&Plain::UNICODE);
            }
            Event::End(TagEnd::Table) => self.end_table(),
            event => match (event, &mut self.code, &mut self.table) {
                (Event::Text(text), Some((_, code)), _) => code.push_str(&text),
                (Event::Start(Tag::TableHead | Tag::TableRow), _, Some(table)) => table.start_row(),
                (Event::End(TagEnd::TableCell), _, Some(table)) => {
                    table.push_cell(self.inline.take());
                }
                (event, ..) => self.inline.event(event),
            },
        }
    }

    fn end_heading(&mut self, level: usize) {
        let marks = self.style.heading(level);
        self.inline.close();
        let text = self.inline.take();
        match marks {
            _ if text.is_empty() || text == self.style.emphasis(Emphasis::Bold).concat() => {}
            Some(marks) => self.block(&format!("{marks}{}", text.replace('\n', " "))),
            None => self.block(&text),
        }
    }

    fn start_quote(&mut self) {
        self.flush();
        self.quotes += 1;
        let mut quote = Container::default();
        match self.style.quote_tags() {
            // No platform nests quotations.
            _ if self.quotes > 1 => {}
            Some([open, close]) => (quote.first_line, quote.end) = (open.into(), close),
            None => (quote.first_line, quote.other_lines) = ("> ".into(), "> ".into()),
        }
        self.containers.push(quote);
    }

    fn start_item(&mut self, source: &str) {
        let marker = match self.numbers.last_mut() {
            Some(Some(Numbering { first, next })) => {
                // An item keeps its own number, unless all are written with the same.
                let written = source
                    .trim_start()
                    .split(['.', ')'])
                    .next()
                    .and_then(|n| n.parse().ok());
                let number = written.filter(|number| number != first).unwrap_or(*next);
                *next = number + 1;
                format!("{number}. ")
            }
            _ => self.style.bullet().to_owned(),
        };
        let indented = self.containers.len() < MAX_INDENTED_DEPTH;
        self.containers.push(Container {
            other_lines: " ".repeat(if indented { marker.chars().count() } else { 0 }),
            first_line: marker,
            is_item: true,
            ..Container::default()
        });
    }

    fn end_container(&mut self) {
        self.flush();
        // An empty item still shows its number.
        if self.containers.last().is_some_and(Container::is_empty_item) {
            self.bare_markers();
        }
        if let Some(container) = self.containers.pop().filter(|last| last.begun) {
            self.out.push_str(container.end);
        }
    }

    fn end_table(&mut self) {
        let table = self.table.take().unwrap_or_default();
        self.inline = Inline::new(self.style);
        if self.style.has_code_blocks() {
            self.code_block("", &table.grid());
        } else {
            self.block(&table.rows());
        }
    }

    fn code_block(&mut self, language: &str, code: &str) {
        if code.trim().is_empty() {
            return;
        }
        let mut block = String::with_capacity(code.len() + 48);
        self.style.code_block(&mut block, language, code);
        if self.style.nests_code_blocks() {
            return self.block(&block);
        }
        // Indentation would become part of the code, so the block starts at the margin.
        if self.containers.iter().any(Container::is_empty_item) {
            self.bare_markers();
        }
        self.part(false);
        for container in &mut self.containers {
            if !std::mem::replace(&mut container.begun, true) && !container.end.is_empty() {
                self.out.push_str(&container.first_line);
            }
        }
        self.out.push_str(&block);
        self.at_margin = true;
        self.end_block();
    }

    /// Writes the text that has gathered outside any other block.
    fn flush(&mut self) {
        let text = self.inline.take();
        if !text.is_empty() {
            self.block(&text);
        }
    }

    fn block(&mut self, text: &str) {
        for line in text.split('\n') {
            self.start_line();
            self.out.push_str(line);
        }
        self.end_block();
    }

    fn end_block(&mut self) {
        if self.numbers.is_empty() {
            self.end_paragraph();
        }
    }

    fn end_paragraph(&mut self) {
        if self.gap != Gap::None {
            self.gap = Gap::Paragraph;
        }
    }

    fn start_line(&mut self) {
        let quoted = !std::mem::take(&mut self.at_margin);
        self.part(quoted);
        for container in &mut self.containers {
            let begun = std::mem::replace(&mut container.begun, true);
            self.out.push_str(if begun {
                &container.other_lines
            } else {
                &container.first_line
            });
        }
    }

    /// Ends the last line, and leaves a blank one if that is due, with or without its `> `.
    fn part(&mut self, quoted: bool) {
        let gap = std::mem::replace(&mut self.gap, Gap::Line);
        if gap == Gap::None {
            return;
        }
        self.out.push('\n');
        if gap == Gap::Paragraph {
            let begun = self
                .containers
                .iter()
                .filter(|container| quoted && container.begun);
            let prefix: String = begun
                .map(|container| container.other_lines.as_str())
                .collect();
            // Discord shows a `>` that no space follows.
            self.out.push_str(if prefix.trim().is_empty() {
                ""
            } else {
                &prefix
            });
            self.out.push('\n');
        }
    }

    /// Writes a line with only the markers of its containers.
    fn bare_markers(&mut self) {
        self.start_line();
        self.out.truncate(self.out.trim_end_matches(' ').len());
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
