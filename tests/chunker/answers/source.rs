//! An answer's lines, as a reader of its Markdown would take them.

use super::{
    inline::{Part, Role, formula_at, is_code, part, parts, unclear},
    judge::{Excuse, Fault},
    pattern::{Pattern, all, any, indentation, maybe, one_of, text},
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Prose,
    Heading,
    Item,
    Rule,
    Fenced,
    Unfenced,
    Row,
}

/// A line that is not blank. A formula of several lines is one.
#[derive(Default)]
pub struct Line<'a> {
    pub kind: Kind,
    /// The line without its margin.
    pub text: &'a str,
    /// In a fence this counts from the fence.
    pub indent: usize,
    pub blanks_before: usize,
    pub is_quoted: bool,
    /// Whether it goes on with the fence or the table of the line before.
    pub continues: bool,
    /// The header of the table that it is a row of.
    pub header: &'a str,
    /// The ways to show it. A row has three: [`RECORD`], [`HEADED_ROW`] and [`BARE_ROW`].
    pub forms: Vec<Vec<Part>>,
    /// What a message may repeat if it starts within this line.
    pub repeated: Option<Pattern>,
}

pub const RECORD: usize = 0;
pub const HEADED_ROW: usize = 1;
pub const BARE_ROW: usize = 2;

impl Line<'_> {
    /// Whether it is a heading, or announces what follows.
    pub fn introduces(&self) -> bool {
        let is_bold = self.text.starts_with("**")
            && self.text.ends_with("**")
            && self.text.matches("**").count() == 2;
        let bare = self.text.trim_end_matches(['*', '_']);
        match self.kind {
            Kind::Heading => true,
            Kind::Prose | Kind::Item => {
                bare.ends_with([':', '：']) || is_bold && !bare.ends_with(['.', '!', '?', '。'])
            }
            _ => false,
        }
    }

    /// Whether it is a short paragraph with no stop, which may be a title or may be a remark.
    pub fn may_introduce(&self) -> bool {
        let bare = self.text.trim_end_matches(['*', '_']);
        self.kind == Kind::Prose
            && self.blanks_before > 0
            && bare.chars().count() <= 40
            && !bare.ends_with(['.', '!', '?', '。', '！', '？', '$', ']'])
    }
}

fn unquoted(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('>')?;
    // Deep in unfenced HTML, it ends a tag.
    if indentation(line) >= 4 && rest.starts_with('<') {
        return None;
    }
    let rest = rest.strip_prefix(' ').unwrap_or(rest);
    Some(unquoted(rest).unwrap_or(rest))
}

/// A list's marker, and the text after it.
fn item(line: &str) -> Option<(&str, &str)> {
    let (marker, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let number = marker
        .strip_suffix(['.', ')'])
        .filter(|it| it.parse::<u32>().is_ok());
    (number.is_some() || ["-", "*", "+"].contains(&marker)).then(|| (marker, rest.trim_start()))
}

fn fence_at(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = line.trim_start_matches(mark);
    Some(&line[..line.len() - info.len()]).filter(|it| it.len() >= 3 && !info.contains('`'))
}

/// The length of the first line of `text`, which a formula may take past a line break.
fn line_len(text: &str) -> usize {
    let (mut at, mut in_code) = (0, false);
    while let Some(c) = text[at..].chars().next().filter(|&c| c != '\n') {
        in_code ^= c == '`';
        let formula =
            (matches!(c, '$' | '\\') && !in_code).then(|| formula_at(&text[..at], &text[at..]));
        at += formula.flatten().map_or(c.len_utf8(), |it| it.0.len());
    }
    at
}

pub fn read(answer: &str) -> Vec<Line<'_>> {
    let mut lines: Vec<Line> = Vec::new();
    // The open fence, with its indentation and whether it is quoted.
    let mut fence: Option<(&str, usize, bool)> = None;
    let mut header: Option<&str> = None;
    let (mut rest, mut blanks, mut continues) = (answer, 0, false);
    while !rest.is_empty() {
        let first = rest.lines().next().unwrap();
        let len = if fence.is_some() || is_code(first) {
            first.len()
        } else {
            line_len(rest)
        };
        let raw = &rest[..len];
        rest = rest[len..].split_once('\n').map_or("", |it| it.1);
        let next = rest.lines().next().unwrap_or("");
        let quoted = unquoted(raw).filter(|_| fence.is_none_or(|it| it.2));
        let raw = quoted.unwrap_or(raw);
        let mut line = Line {
            text: raw.trim(),
            indent: indentation(raw),
            blanks_before: blanks,
            is_quoted: quoted.is_some(),
            continues,
            ..Line::default()
        };
        if !line.text.contains('|') && header.take().is_some() {
            (continues, line.continues) = (false, false);
        }
        if line.text.is_empty() {
            blanks += 1;
            continue;
        }
        if let Some((marks, indent, _)) = fence {
            if fence_at(line.text) == Some(line.text)
                && line.text.starts_with(marks)
                && line.indent < indent + 4
            {
                (fence, blanks, continues) = (None, 0, false);
                continue;
            }
            line.kind = Kind::Fenced;
            line.indent = line.indent.saturating_sub(indent);
            line.forms = vec![vec![part(Fault::Code, text(line.text))]];
        } else if let Some(marks) = fence_at(line.text) {
            fence = Some((marks, line.indent, line.is_quoted));
            continue;
        } else if let Some(header) = header {
            line.header = header;
            row(&mut line, rest, answer);
        } else if line.text.contains('|')
            && next.contains('|')
            && next.contains('-')
            && next.chars().all(|c| "|-:> \t".contains(c))
        {
            rest = rest.split_once('\n').map_or("", |it| it.1);
            if rest.lines().next().is_some_and(|it| it.contains('|')) {
                header = Some(line.text);
                continue;
            }
            line.forms = vec![[grid_row(&cells(line.text, answer)), vec![rule()]].concat()];
        } else {
            let is_unfenced = |it: &Line| it.kind == Kind::Unfenced;
            let code = if lines.last().is_some_and(is_unfenced) && blanks == 0 || is_code(next) {
                Code::Beside
            } else if lines.iter().rev().take(4).any(is_unfenced)
                || rest.lines().take(4).any(is_code)
            {
                Code::Near
            } else {
                Code::Far
            };
            let above = lines
                .last()
                .filter(|it| blanks == 0 && it.indent == line.indent);
            let next_beside = Some(next.trim()).filter(|_| indentation(next) == line.indent);
            let mut beside = above.map(|it| it.text).into_iter().chain(next_beside);
            let is_sign = beside.any(|it| {
                matches!(
                    [it.get(..2), line.text.get(..2)],
                    [Some("+ "), Some("- ")] | [Some("- "), Some("+ ")]
                )
            }) || line.text.starts_with("* * * ")
                || next.trim().starts_with("---")
                    && line.text.ends_with(|c: char| c.is_ascii_digit())
                    && !line.text.contains(char::is_alphabetic);
            prose(&mut line, code, is_sign, answer);
            // Two rules in a row may show as one.
            if line.kind == Kind::Rule && lines.last().is_some_and(|it| it.kind == Kind::Rule) {
                line.forms.push(vec![unclear("", Excuse::RuleLeftOut)]);
            }
        }
        (blanks, continues) = (0, matches!(line.kind, Kind::Fenced | Kind::Row));
        lines.push(line);
    }
    lines
}

fn rule() -> Part {
    part(Fault::Marks, Pattern::Run(0, "-─+|┼"))
}

/// How close a line is to unfenced code, where `#` starts a comment and `<br>` is meant.
#[derive(PartialEq)]
enum Code {
    Beside,
    Near,
    Far,
}

/// With `is_sign`, a `+`, `-` or `*` at its start is no bullet.
fn prose(line: &mut Line, code: Code, is_sign: bool, answer: &str) {
    let mut rest = line.text;
    let mut form = Vec::new();
    let is_all = |mark| rest.chars().all(|c| c == mark || c == ' ');
    if rest.len() >= 3 && ['-', '*', '_', '='].into_iter().any(is_all) {
        line.kind = Kind::Rule;
        line.forms = vec![vec![part(Fault::Words, Pattern::Run(3, "-—─_=*"))]];
        // Right below text, it may make that a heading.
        if line.blanks_before == 0 {
            line.forms.push(vec![unclear("", Excuse::RuleLeftOut)]);
        }
        return;
    }
    if is_code(rest) || code == Code::Beside && (rest.starts_with("# ") || rest.starts_with("<br"))
    {
        line.kind = Kind::Unfenced;
        line.forms = vec![parts(rest, true, answer)];
        return;
    }
    while let Some((marker, after)) = item(rest) {
        line.kind = Kind::Item;
        let bullets = [marker, "-", "•", "◦", "▪"];
        let is_bullet = marker.len() == 1 && !is_sign;
        form.push(part(
            Fault::List,
            one_of(&bullets[..if is_bullet { 5 } else { 1 }]),
        ));
        rest = after;
    }
    if let Some((marks, title)) = rest
        .split_once(' ')
        .filter(|it| it.0.bytes().all(|it| it == b'#'))
    {
        if code != Code::Far && (marks == "#" || line.indent >= 4) {
            form.push(unclear(marks, Excuse::MarkInUnfencedCode));
            rest = title;
        } else {
            line.kind = Kind::Heading;
            rest = title.trim_end_matches('#').trim();
        }
    }
    for (task, boxes) in [("[ ] ", ["[ ]", "☐", "⬜"]), ("[x] ", ["[x]", "☑", "✅"])] {
        if let Some(after) = rest.strip_prefix(task).filter(|_| line.kind == Kind::Item) {
            form.push(part(Fault::Marks, one_of(&boxes)));
            rest = after;
        }
    }
    if let Some((alert, after)) = rest.strip_prefix("[!").and_then(|it| it.split_once(']'))
        && line.is_quoted
    {
        form.push(part(Fault::Marks, all([text(alert), maybe(text(":"))])));
        rest = after;
    }
    let rendered = parts(rest, false, answer);
    line.forms = vec![[&form[..], &rendered].concat()];
    // Where the marks do not pair up, the exact source will do too.
    if rendered
        .iter()
        .any(|it| it.role == Role::Unclear(Excuse::UnpairedMark))
    {
        form.extend([
            unclear("", Excuse::UnpairedMark),
            part(Fault::Words, text(rest)),
        ]);
        line.forms.push(form);
    }
}

fn cells(row: &str, answer: &str) -> Vec<Vec<Part>> {
    let mut row = row.strip_prefix('|').unwrap_or(row).replace(r"\|", "\0");
    // A pipe in code parts no cells.
    if row.matches('`').count().is_multiple_of(2) {
        let parts = row.split('`').enumerate();
        let parts = parts.map(|(at, it)| it.replace('|', ["|", "\0"][at % 2]));
        row = Vec::from_iter(parts).join("`");
    }
    let cells = row.strip_suffix('|').unwrap_or(&row).split('|');
    cells
        .map(|it| parts(&it.trim().replace('\0', "|"), false, answer))
        .collect()
}

fn joined(parts: &[Part]) -> Pattern {
    all(parts.iter().map(|it| it.pattern.clone()))
}

fn grid_row(cells: &[Vec<Part>]) -> Vec<Part> {
    let bars = || part(Fault::Table, Pattern::Run(0, "|│"));
    let mut parts = Vec::new();
    for (column, cell) in cells.iter().enumerate().filter(|it| !it.1.is_empty()) {
        parts.extend([
            bars(),
            Part {
                role: Role::Cell(column),
                ..part(Fault::Table, text(" "))
            },
        ]);
        parts.extend_from_slice(cell);
    }
    parts.push(bars());
    parts
}

fn row(line: &mut Line, below: &str, answer: &str) {
    let header = &cells(line.header, answer);
    let is_filled_below = |column: usize| {
        let mut rows = below.lines().take_while(|it| it.contains('|'));
        rows.any(|it| {
            cells(it.trim(), answer)
                .get(column)
                .is_some_and(|it| !it.is_empty())
        })
    };
    let cells = cells(line.text, answer);
    let label = |column: usize| match header.get(column).filter(|it| !it.is_empty()) {
        Some(name) => all([
            text(" "),
            joined(name),
            maybe(text(":")),
            Pattern::After(":："),
        ]),
        None => text(""),
    };
    let mut record = Vec::new();
    for (column, cell) in cells.iter().enumerate() {
        // Each header shows at least once.
        let label = if cell.is_empty() && (line.continues || is_filled_below(column)) {
            maybe(label(column))
        } else {
            label(column)
        };
        record.push(part(Fault::Table, label));
        record.extend_from_slice(cell);
    }
    let head = [grid_row(header), vec![rule()]].concat();
    let again = all([joined(&head), Pattern::Run(0, "|│")]);
    line.kind = Kind::Row;
    line.repeated = Some(any((0..header.len()).map(label).chain([again])));
    line.forms = vec![record, [head, grid_row(&cells)].concat(), grid_row(&cells)];
}
