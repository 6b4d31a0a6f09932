//! CommonMark's block structure and GitHub's tables, one line at a time. HTML is text.

use std::sync::Arc;

use super::{
    Container, Cursor, Fence, Kind, Line,
    cursor::{is_blank, is_rule, run_len},
    formula_in,
    line::Scope,
    step,
};
use crate::markup::Formula;

const SPACES: [char; 2] = [' ', '\t'];

/// Markers nested deeper than this are text.
const MAX_DEPTH: usize = 32;

/// A longer first word of an info string is not the name of a language.
const MAX_LANGUAGE: usize = 32;

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockScanner {
    scope: Option<Arc<Scope>>,
    last: Kind,
    /// Whether the last line opened a container and put nothing in it.
    opened_empty: bool,
    /// Whether the last line was indented too far to start a block of its own.
    indented: bool,
    /// How many of its containers the last line marked, should it be lazy.
    marked: usize,
}

impl BlockScanner {
    /// Reads the next line, `text`, which starts at `start`.
    ///
    /// `above` is the line before with all of its content. This one may show it to be a header.
    #[inline]
    pub(crate) fn scan(
        &mut self,
        text: &str,
        start: usize,
        above: Option<(&mut Line, &str)>,
    ) -> Line {
        let mut line = Line::new(text, start, Kind::Text);
        let content = &text[..line.end - start];
        match self.kind_at_a_glance(content) {
            Some(kind) => (line.kind, self.indented) = (kind, false),
            None => self.read(&mut line, content, above),
        }
        self.opened_empty = line.kind == Kind::Mark && line.body == line.end;
        line.scope.clone_from(&self.scope);
        self.last = line.kind;
        line
    }

    /// Most lines are in no container, and their first character tells what they are.
    #[inline]
    fn kind_at_a_glance(&self, content: &str) -> Option<Kind> {
        if self.scope.is_some() {
            let is_bare = |fence: &&Fence| fence.indent == 0 && self.containers().is_empty();
            let mark = self.open_fence().filter(is_bare)?.mark;
            let first = content.bytes().find(|&byte| byte != b' ');
            return (first != Some(mark)).then_some(Kind::Fenced);
        }
        match content.as_bytes().first() {
            None => Some(Kind::Blank),
            Some(byte) if byte.is_ascii() && !byte.is_ascii_alphabetic() => None,
            Some(_) if self.last.is_paragraph() => Some(Kind::Continuation),
            Some(_) => Some(Kind::Text),
        }
    }

    fn read(&mut self, line: &mut Line, content: &str, above: Option<(&mut Line, &str)>) {
        if let Some(cursor) =
            above.and_then(|(above, header)| self.delimiter(content, above, header))
        {
            (line.kind, line.kept) = (Kind::Delimiter, self.containers().len() as u8);
            line.body = line.start + cursor.at;
            return;
        }
        let mut cursor = Cursor::new(content);
        let kept = cursor.enter(self.containers());
        line.kept = kept as u8;
        line.kind = match self
            .open_fence()
            .filter(|_| kept == self.containers().len())
        {
            Some(fence) => fenced(fence, &mut cursor),
            None => self.unfenced(&mut cursor, line, content),
        };
        line.body = line.start + cursor.at;
        line.pad = cursor.pad as u8;
    }

    /// Reads a line that starts inside a formula, and so goes on with its paragraph.
    pub(crate) fn scan_in_formula(&mut self, text: &str, start: usize) -> Line {
        let mut line = Line::new(text, start, Kind::Continuation);
        let mut cursor = Cursor::new(&text[..line.end - start]);
        self.marked = cursor.enter(self.containers());
        cursor.indent(usize::MAX);
        // It can be no header either.
        (self.last, self.indented) = (line.kind, true);
        (line.body, line.in_formula) = (start + cursor.at, true);
        line.kept = self.containers().len() as u8;
        line.lazy = self.marked < self.containers().len();
        line.scope.clone_from(&self.scope);
        line
    }

    /// Reads a line that is too long to wait for. What follows could be anything, so it is taken
    /// for content, whatever it looks like so far.
    pub(crate) fn scan_unending(&mut self, text: &str, start: usize) -> Line {
        let mut line = self.scan(text, start, None);
        if line.kind == Kind::FenceClose {
            line.kind = Kind::Fenced;
        } else if line.kind.is_syntax() || line.kind == Kind::Blank {
            self.enter(line.containers().to_vec(), None, None);
            line.scope.clone_from(&self.scope);
            line.kind = Kind::Text;
        }
        self.last = line.kind;
        line
    }

    pub(crate) fn is_in_table(&self) -> bool {
        matches!(self.last, Kind::Delimiter | Kind::Row)
    }

    fn containers(&self) -> &[Container] {
        self.scope.as_ref().map_or(&[], |scope| &scope.containers)
    }

    fn open_fence(&self) -> Option<&Fence> {
        let scope = self
            .scope
            .as_ref()
            .filter(|_| self.last != Kind::FenceClose)?;
        scope.fence.as_ref()
    }

    fn unfenced(&mut self, cursor: &mut Cursor, line: &mut Line, text: &str) -> Kind {
        let depth = self.containers().len();
        let mut kept = usize::from(line.kept);
        // An item that opens empty ends at a blank line.
        if self.opened_empty
            && cursor.is_blank()
            && let Some(Container::Item { .. }) = self.containers().last()
        {
            kept = kept.min(depth - 1);
            line.kept = kept as u8;
        }
        let in_paragraph = self.last.is_paragraph() && kept == depth;
        let mut ahead = *cursor;
        if in_paragraph && ahead.indent(4) < 4 && is_underline(ahead.rest()) {
            *cursor = ahead;
            return Kind::Underline;
        }

        let mut opened = Vec::new();
        while kept + opened.len() < MAX_DEPTH
            && let Some(container) = cursor.open(in_paragraph && opened.is_empty())
        {
            opened.push(container);
        }
        let (mut kind, fence) = leaf(cursor, text);
        self.indented = kind == Kind::Indented;
        self.marked = kept;
        if opened.is_empty() && matches!(kind, Kind::Text | Kind::Indented) {
            let in_table = self.is_in_table() && kept == depth;
            let is_row = |row: &str| row != "|" && !opens_block(row);
            if self.last.is_paragraph()
                || (in_table && is_row(text[cursor.at..].trim_matches(SPACES)))
            {
                cursor.indent(usize::MAX);
                (line.kept, line.lazy) = (depth as u8, kept < depth);
                return if in_table {
                    Kind::Row
                } else {
                    Kind::Continuation
                };
            }
        }
        if kind == Kind::Blank && !opened.is_empty() {
            kind = Kind::Mark;
        }

        let leaves_leaf = |scope: &Scope| scope.fence.is_some() || scope.header.is_some();
        let changed = kept < depth || !opened.is_empty() || fence.is_some();
        if changed || self.scope.as_deref().is_some_and(leaves_leaf) {
            if kept > 0 {
                opened = [&self.containers()[..kept], &opened].concat();
            }
            self.enter(opened, fence, None);
        }
        kind
    }

    /// Reads `text` as the second line of a table, if it makes a `header` of the line `above`.
    fn delimiter<'a>(
        &mut self,
        text: &'a str,
        above: &mut Line,
        header: &str,
    ) -> Option<Cursor<'a>> {
        let interrupts =
            self.last == Kind::Continuation && header.starts_with('|') && !self.indented;
        if !(self.last == Kind::Text || interrupts) || !text.trim_end().ends_with(['-', ':', '|']) {
            return None;
        }
        let mut cursor = Cursor::new(text);
        let is_inside = cursor.enter(self.containers()) == self.containers().len();
        let row = &text[cursor.at..];
        if !is_inside || !is_delimiter_row(row) || columns(row.trim_start()) != columns(header) {
            return None;
        }
        // As the renderer reads them, both lines are now read again, as the start of a block.
        (above.kind, self.last) = (Kind::Text, Kind::Text);
        if std::mem::take(&mut above.lazy) {
            self.enter(self.containers()[..self.marked].to_vec(), None, None);
            above.kept = self.marked as u8;
            above.scope.clone_from(&self.scope);
            return self.delimiter(text, above, header);
        }
        if ends_in_escape(header) {
            return None;
        }
        above.kind = Kind::Header;
        let header = header.trim_end_matches(SPACES);
        let newline = if header.ends_with('\\') { " \n" } else { "\n" };
        let rows = [header, newline, row.trim()].concat();
        self.enter(self.containers().to_vec(), None, Some(rows));
        cursor.indent(usize::MAX);
        Some(cursor)
    }

    fn enter(&mut self, containers: Vec<Container>, fence: Option<Fence>, header: Option<String>) {
        let is_top = containers.is_empty() && fence.is_none() && header.is_none();
        let scope = Scope {
            containers,
            fence,
            header,
        };
        self.scope = (!is_top).then(|| Arc::new(scope));
    }
}

/// Whether `text` would be anything but a paragraph at the start of a message.
pub(crate) fn opens_block(text: &str) -> bool {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "#>-+*_`~".contains(c)) {
        return false;
    }
    let mut cursor = Cursor::new(text);
    cursor.open(false).is_some() || leaf(&mut cursor, text).0 != Kind::Text
}

/// Whether `text` ends in a backslash that would escape what came next.
pub(crate) fn ends_in_escape(text: &str) -> bool {
    (text.len() - text.trim_end_matches('\\').len()) % 2 == 1
}

/// Whether a line that its paragraph goes on from ends in a backslash that only breaks the line.
/// This crate's renderer shows the one that continues a command or ends a path.
pub(crate) fn ends_in_break(line: &str, is_rendered: bool) -> bool {
    let is_shown = || {
        let before = &line[..line.len() - 1];
        let word = before
            .rsplit(' ')
            .next()
            .unwrap_or_default()
            .replace("\\\\", "");
        let is_folder = |name: &str| name.starts_with(|c: char| !c.is_ascii_punctuation());
        before.ends_with(' ')
            || matches!(word.as_bytes(), [b'A'..=b'Z', b':'])
            || word.split('\\').skip(1).any(is_folder)
    };
    ends_in_escape(line) && !(is_rendered && is_shown())
}

/// The places where a table row is divided into cells. A formula may hold a pipe.
pub(crate) fn unescaped_pipes(row: &str) -> impl Iterator<Item = usize> {
    settled_pipes(row, false)
}

/// Those that are certain, if the row is still `growing`.
pub(crate) fn settled_pipes(row: &str, growing: bool) -> impl Iterator<Item = usize> {
    let mut done = 0;
    memchr::memchr3_iter(b'|', b'$', b'\\', row.as_bytes()).filter(move |&at| {
        if at < done || row.as_bytes()[at] == b'|' {
            return at >= done && !row[..at].ends_with('\\');
        }
        done = match formula_in(row, at, None, growing) {
            Formula::Len(len) => at + len,
            Formula::Absent => at + step(row, at),
            Formula::NotYet => row.len(),
        };
        false
    })
}

fn fenced(fence: &Fence, cursor: &mut Cursor) -> Kind {
    let mut ahead = *cursor;
    if ahead.indent(4) < 4 && ahead.rest().first() == Some(&fence.mark) {
        let len = run_len(ahead.rest());
        if len >= fence.len && is_blank(&ahead.rest()[len..]) {
            *cursor = ahead;
            return Kind::FenceClose;
        }
    }
    cursor.indent(fence.indent);
    Kind::Fenced
}

/// What a line holds inside its containers, were there no paragraph for it to continue.
fn leaf(cursor: &mut Cursor, text: &str) -> (Kind, Option<Fence>) {
    if cursor.is_blank() {
        cursor.indent(usize::MAX);
        return (Kind::Blank, None);
    }
    let indent = cursor.indent(4);
    if indent == 4 {
        return (Kind::Indented, None);
    }
    let rest = cursor.rest();
    let len = run_len(rest);
    let kind = match rest[0] {
        b'#' if len <= 6 && rest.get(len).is_none_or(|&byte| is_blank(&[byte])) => Kind::Heading,
        mark @ (b'`' | b'~') if len >= 3 && (mark == b'~' || !rest[len..].contains(&b'`')) => {
            let word = text[cursor.at + len..].split_ascii_whitespace().next();
            let language = word.filter(|word| word.len() <= MAX_LANGUAGE && !word.starts_with('~'));
            let language = language.unwrap_or_default().into();
            return (
                Kind::FenceOpen,
                Some(Fence {
                    mark,
                    len,
                    indent,
                    language,
                }),
            );
        }
        _ if is_rule(rest) => Kind::Mark,
        _ => Kind::Text,
    };
    (kind, None)
}

fn is_underline(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(b'=' | b'-')) && is_blank(&bytes[run_len(bytes)..])
}

fn is_delimiter_row(text: &str) -> bool {
    let is_indented = text.starts_with("    ");
    let text = text.trim_matches(' ');
    let cells = text.strip_prefix('|').unwrap_or(text);
    let mut cells = cells.strip_suffix('|').unwrap_or(cells).split('|');
    !is_indented
        && text.contains('|')
        && cells.all(|cell| cell.contains('-') && cell.bytes().all(|byte| b" :-".contains(&byte)))
}

/// The number of cells in a row, or `None` if it has no pipe.
pub(crate) fn columns(row: &str) -> Option<usize> {
    let row = row.trim_end_matches(SPACES);
    let last = unescaped_pipes(row).last()?;
    let outer = usize::from(row.starts_with('|')) + usize::from(last + 1 == row.len());
    Some(unescaped_pipes(row).count() + 1 - outer)
}
