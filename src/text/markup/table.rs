//! Tables, which no platform has, as aligned columns or as one record a row.

use pulldown_cmark::{Event, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::{inline::Inline, plain::Plain, style::Style};

/// The widest grid, in cells of a fixed-width font. A phone wraps longer lines.
const MAX_WIDTH: usize = 60;

const SEPARATOR: &str = " | ";

/// Padding, or headers repeated in each record, may take this many times the table's source.
const MAX_GROWTH: usize = 4;

/// They may take this many bytes besides, so that a small table always has them.
const FREE_GROWTH: usize = 2048;

/// A place in the delimiter row of each table that could have far more cells than it has bytes.
///
/// The parser fills each row up to the header's columns, which takes quadratic time. A guard in
/// that place makes the table text.
pub(super) fn too_sparse(markdown: &str) -> Vec<usize> {
    const FREE_CELLS: usize = 256;
    let (mut places, mut delimiters) = (Vec::new(), Vec::<(usize, usize)>::new());
    if !markdown.contains('|') {
        return places;
    }
    // No table goes on past a blank line, so the lines between two are weighed together.
    let (mut start, mut at, mut lines) = (0, 0, 0_usize);
    for line in markdown.split('\n').chain([""]) {
        if line.bytes().all(|byte| b" \t\r".contains(&byte)) {
            let most = at - start + FREE_CELLS;
            let sparse = delimiters
                .drain(..)
                .filter(|it| it.1.saturating_mul(lines) > most);
            places.extend(sparse.map(|(place, _)| place));
            (start, lines) = (at, 0);
        } else if line.bytes().all(|byte| b"|-: \t>\r".contains(&byte)) {
            let columns = line.split('|').filter(|cell| cell.contains('-')).count();
            delimiters.extend(line.find('|').map(|pipe| (at + pipe + 1, columns)));
        }
        (at, lines) = (at + line.len() + 1, lines + 1);
    }
    places
}

pub(super) enum Shape {
    /// Text for a block of code.
    Grid(String),
    /// Text in the platform's markup.
    Paragraphs(Vec<String>),
}

type Cell = Vec<Event<'static>>;

pub(super) struct Table {
    /// The header comes first. No row ends in an empty cell.
    rows: Vec<Vec<Cell>>,
    /// How many of the last rows have no pipe. They are text that lacks a blank line above it.
    notes: usize,
    cell: Cell,
    column: usize,
    /// The most bytes of padding or of repeated headers.
    allowance: usize,
    /// Whether the last row lacks its closing pipe, as it does if it goes on in the next message.
    is_open: bool,
    /// Whether the first row began in the last message. The chunker then puts tabs in its cells.
    is_resumed: bool,
    is_header_closed: bool,
}

impl Table {
    pub(super) fn new(source: &str) -> Self {
        let lines = source.trim_end().lines().rev();
        Self {
            rows: Vec::new(),
            notes: lines.take_while(|line| !line.contains('|')).count(),
            cell: Cell::new(),
            column: 0,
            is_resumed: source.lines().nth(2).is_some_and(|row| row.contains("|\t")),
            is_header_closed: source
                .lines()
                .next()
                .is_some_and(|header| header.trim_end().ends_with('|')),
            allowance: source.len() * MAX_GROWTH + FREE_GROWTH,
            is_open: source
                .lines()
                .rfind(|line| line.contains('|'))
                .is_some_and(|row| !row.trim_end().ends_with('|')),
        }
    }

    pub(super) fn event(&mut self, event: Event<'_>) {
        match event {
            Event::Start(Tag::TableHead | Tag::TableRow) => {
                self.rows.push(Vec::new());
                self.column = 0;
            }
            Event::End(TagEnd::TableCell) => {
                if let Some(row) = self.rows.last_mut().filter(|_| !self.cell.is_empty()) {
                    row.resize_with(self.column, Cell::new);
                    row.push(std::mem::take(&mut self.cell));
                }
                self.column += 1;
            }
            Event::Start(Tag::TableCell) | Event::End(TagEnd::TableHead | TagEnd::TableRow) => {}
            event => self.cell.push(event.into_static()),
        }
    }

    /// Takes the lines of text that follow the table, in the platform's markup.
    pub(super) fn take_notes(&mut self, style: &dyn Style) -> String {
        let notes = self
            .rows
            .split_off(self.rows.len().saturating_sub(self.notes));
        let mut inline = Inline::new(style);
        let lines = notes.iter().flatten().map(|cell| write(&mut inline, cell));
        lines.collect::<Vec<_>>().join("\n")
    }

    pub(super) fn lay_out(&self, style: &dyn Style) -> Shape {
        let shape = match Grid::new(&self.rows).filter(|_| !self.is_part_of_row()) {
            Some(grid) if style.has_code_blocks() => grid.write(self.allowance).map(Shape::Grid),
            Some(_) => None,
            None => self.records(style).map(Shape::Paragraphs),
        };
        shape.unwrap_or_else(|| Shape::Paragraphs(vec![self.bare_rows(style)]))
    }

    /// Whether the only row lacks its first or its last cells, which are then in other messages.
    fn is_part_of_row(&self) -> bool {
        let [header, row] = &self.rows[..] else {
            return false;
        };
        let empty_at_start = |row: &[Cell]| row.iter().take_while(|cell| cell.is_empty()).count();
        (self.is_open && (self.is_header_closed || row.len() < header.len()))
            || (self.is_resumed && empty_at_start(row) > empty_at_start(header))
    }

    /// One line a row, with no padding.
    fn bare_rows(&self, style: &dyn Style) -> String {
        let mut inline = Inline::new(style);
        let rows = self.rows.iter().filter(|row| !row.is_empty()).map(|row| {
            let cells = row.iter().map(|cell| one_line(write(&mut inline, cell)));
            cells.collect::<Vec<_>>().join(SEPARATOR)
        });
        rows.collect::<Vec<_>>().join("\n")
    }

    /// A paragraph for each row, with a `Header: value` line for each cell that is not empty.
    fn records(&self, style: &dyn Style) -> Option<Vec<String>> {
        let (header, rows) = self.rows.split_first()?;
        let mut inline = Inline::new(style);
        let labels: Vec<_> = header.iter().map(|cell| label(&mut inline, cell)).collect();
        let (mut is_unused, mut repeated) = (vec![true; labels.len()], 0);
        for row in rows {
            for ((cell, label), is_unused) in row.iter().zip(&labels).zip(&mut is_unused) {
                if !cell.is_empty() && !std::mem::take(is_unused) {
                    repeated += label.len();
                }
            }
        }
        if rows.is_empty() || repeated > self.allowance {
            return None;
        }
        // A row alone may be part of one, whose other cells are in other messages.
        if let [row] = rows {
            if self.is_resumed {
                let first = row.iter().position(|cell| !cell.is_empty()).unwrap_or(0);
                is_unused.iter_mut().take(first).for_each(|it| *it = false);
            }
            if self.is_open {
                is_unused.truncate(row.len());
            }
        }
        let record = |row: &Vec<Cell>| {
            // The first record also names the columns that are empty throughout.
            let is_unused = std::mem::take(&mut is_unused);
            let mut record = String::new();
            for column in 0..row.len().max(is_unused.len()) {
                let cell = row.get(column).filter(|cell| !cell.is_empty());
                if cell.is_some() || is_unused.get(column) == Some(&true) {
                    let value = cell.map(|cell| write(&mut inline, cell));
                    let label = labels.get(column).map_or("", String::as_str);
                    push_field(&mut record, label, &value.unwrap_or_default());
                }
            }
            record
        };
        Some(rows.iter().map(record).collect())
    }
}

/// A table that is narrow enough for aligned columns.
struct Grid {
    rows: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl Grid {
    fn new(cells: &[Vec<Cell>]) -> Option<Self> {
        let mut inline = Inline::new(&Plain::UNICODE);
        let (mut rows, mut widths) = (Vec::with_capacity(cells.len()), Vec::new());
        for row in cells {
            let plain = |cell| one_line(write(&mut inline, cell));
            let row: Vec<_> = row.iter().map(plain).collect();
            widths.resize(widths.len().max(row.len()), 1);
            for (width, cell) in widths.iter_mut().zip(&row) {
                *width = cell.width().max(*width);
            }
            let separators = SEPARATOR.len() * widths.len().saturating_sub(1);
            if widths.iter().sum::<usize>() + separators > MAX_WIDTH {
                return None;
            }
            rows.push(row);
        }
        Some(Self { rows, widths })
    }

    /// The columns under a ruled header, unless that takes more padding than `allowance`.
    fn write(&self, mut allowance: usize) -> Option<String> {
        let mut lines = Vec::with_capacity(self.rows.len() + 1);
        for (index, row) in self.rows.iter().enumerate() {
            // Markdown has no table without a header, so models write one of empty cells.
            let Some((last, others)) = row.split_last() else {
                lines.extend((index > 0).then(String::new));
                continue;
            };
            let mut line = String::new();
            for (cell, width) in others.iter().zip(&self.widths) {
                let padding = width - cell.width();
                allowance = allowance.checked_sub(padding)?;
                line.push_str(cell);
                line.extend(std::iter::repeat_n(' ', padding));
                line.push_str(SEPARATOR);
            }
            lines.push(line + last);
            if index == 0 {
                let rule: Vec<_> = self.widths.iter().map(|&it| "-".repeat(it)).collect();
                lines.push(rule.join("-|-"));
            }
        }
        Some(lines.join("\n"))
    }
}

fn write(inline: &mut Inline<'_>, cell: &Cell) -> String {
    cell.iter().for_each(|event| inline.event(event));
    inline.take()
}

/// A header with its colon. Its emphasis only marked it as a header, and is left out.
fn label(inline: &mut Inline<'_>, header: &Cell) -> String {
    for event in header {
        match event {
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => {}
            Event::HardBreak => inline.text(" "),
            event => inline.event(event),
        }
    }
    let mut label = inline.take();
    if !label.is_empty() && !label.ends_with([':', '：']) {
        label.push(':');
    }
    label
}

fn lines(cell: &str) -> impl Iterator<Item = &str> {
    cell.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// A cell with separators for its line breaks.
fn one_line(cell: String) -> String {
    if !cell.contains(['\n', '\t']) {
        return cell;
    }
    let mut joined = String::with_capacity(cell.len());
    for line in lines(&cell) {
        if !joined.is_empty() {
            let is_parted = joined.ends_with([':', ';', ',', '：', '；', '，', '、', '。']);
            joined.push_str(if is_parted { " " } else { "; " });
        }
        joined.push_str(line);
    }
    joined.replace('\t', " ")
}

/// Adds `value` beside its label, or under it if it has several lines.
fn push_field(record: &mut String, label: &str, value: &str) {
    let lead = match lines(value).nth(1) {
        _ if label.is_empty() => "\n",
        Some(_) => "\n  ",
        None => " ",
    };
    let label = (!label.is_empty()).then_some(("\n", label));
    for (lead, text) in label.into_iter().chain(lines(value).map(|it| (lead, it))) {
        record.extend([if record.is_empty() { "" } else { lead }, text]);
    }
}
