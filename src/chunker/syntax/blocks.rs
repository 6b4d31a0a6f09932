//! CommonMark's block structure and GitHub's tables, one line at a time. HTML is text.

use std::sync::Arc;

use super::{
    Container, Cursor, Fence, Kind, Line,
    cursor::{is_blank, is_rule, run_len},
    line::Scope,
};

/// Markers nested deeper than this are text.
const MAX_DEPTH: usize = 32;

/// A longer first word of an info string is not the name of a language.
const MAX_LANGUAGE: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct BlockScanner {
    scope: Option<Arc<Scope>>,
    last: Kind,
    /// Whether the last line opened a container and put nothing in it.
    opened_empty: bool,
    /// Whether the last line was indented too far to start a block of its own.
    indented: bool,
}

impl Default for BlockScanner {
    fn default() -> Self {
        Self {
            scope: None,
            last: Kind::Blank,
            opened_empty: false,
            indented: false,
        }
    }
}

impl BlockScanner {
    /// Reads the next line, `text`, which starts at `start`.
    ///
    /// `above` is the content of the line before. If this line is a [`Kind::Delimiter`], that one
    /// has turned out to be a [`Kind::Header`].
    #[inline]
    pub(crate) fn scan(&mut self, text: &str, start: usize, above: Option<&str>) -> Line {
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

    fn read(&mut self, line: &mut Line, content: &str, above: Option<&str>) {
        let mut cursor = Cursor::new(content);
        let kept = cursor.enter(self.containers());
        line.kept = kept as u8;
        line.kind = match self
            .open_fence()
            .filter(|_| kept == self.containers().len())
        {
            Some(fence) => fenced(fence, &mut cursor),
            None => self.unfenced(&mut cursor, line, content, above.unwrap_or_default()),
        };
        line.body = line.start + cursor.at;
        line.pad = cursor.pad as u8;
    }

    /// Reads a line that is too long to wait for. What follows could be anything, so it is taken
    /// for content, whatever it looks like so far.
    pub(crate) fn scan_unending(&mut self, text: &str, start: usize) -> Line {
        let mut line = self.scan(text, start, None);
        if line.kind == Kind::FenceClose {
            line.kind = Kind::Fenced;
        } else if line.kind.is_syntax() || line.kind == Kind::Blank {
            self.enter(Scope {
                containers: line.containers().to_vec(),
                ..Scope::default()
            });
            line.scope.clone_from(&self.scope);
            line.kind = Kind::Text;
        }
        self.last = line.kind;
        line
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

    fn unfenced(&mut self, cursor: &mut Cursor, line: &mut Line, text: &str, above: &str) -> Kind {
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
        if in_paragraph {
            let mut ahead = *cursor;
            if ahead.indent(4) < 4
                && let Some(kind) = self.below_paragraph(&text[ahead.at..], above)
            {
                *cursor = ahead;
                return kind;
            }
        }

        let mut opened = Vec::new();
        while kept + opened.len() < MAX_DEPTH {
            match cursor.open(in_paragraph && opened.is_empty()) {
                Some(container) => opened.push(container),
                None => break,
            }
        }
        let (mut kind, fence) = leaf(cursor, text);
        self.indented = kind == Kind::Indented;
        if opened.is_empty() && matches!(kind, Kind::Text | Kind::Indented) {
            let in_table = matches!(self.last, Kind::Delimiter | Kind::Row) && kept == depth;
            let is_row = |row: &str| row != "|" && !opens_block(row);
            if self.last.is_paragraph() || (in_table && is_row(text[cursor.at..].trim())) {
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
            self.enter(Scope {
                containers: opened,
                fence,
                header: None,
            });
        }
        kind
    }

    /// Recognises the lines that change the meaning of the paragraph above them.
    fn below_paragraph(&mut self, text: &str, above: &str) -> Option<Kind> {
        let bytes = text.as_bytes();
        if !matches!(bytes.first()?, b'=' | b'-' | b'|' | b':') {
            return None;
        }
        // A backslash at its end breaks the line, and so has made it a paragraph's.
        let is_broken = (above.len() - above.trim_end_matches('\\').len()) % 2 == 1;
        let interrupts = above.starts_with('|') && !self.indented;
        let may_be_header = !is_broken && (self.last == Kind::Text || interrupts);
        if may_be_header && is_delimiter_row(text) && columns(text) == columns(above) {
            let header = above.trim_end();
            let newline = if header.ends_with('\\') { " \n" } else { "\n" };
            self.enter(Scope {
                containers: self.containers().to_vec(),
                fence: None,
                header: Some([header, newline, text.trim_end()].concat()),
            });
            return Some(Kind::Delimiter);
        }
        let is_underline = matches!(bytes[0], b'=' | b'-') && is_blank(&bytes[run_len(bytes)..]);
        is_underline.then_some(Kind::Underline)
    }

    fn enter(&mut self, scope: Scope) {
        let is_top = scope.containers.is_empty() && scope.fence.is_none() && scope.header.is_none();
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

/// The places where a table row is divided into cells.
pub(crate) fn unescaped_pipes(row: &str) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'|', row.as_bytes()).filter(|&at| !row[..at].ends_with('\\'))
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

fn is_delimiter_row(text: &str) -> bool {
    let text = text.trim_end_matches(' ');
    let cells = text.strip_prefix('|').unwrap_or(text);
    let mut cells = cells.strip_suffix('|').unwrap_or(cells).split('|');
    text.contains('|')
        && cells.all(|cell| cell.contains('-') && cell.bytes().all(|byte| b" :-".contains(&byte)))
}

/// The number of cells in a row, or `None` if it has no pipe.
pub(crate) fn columns(row: &str) -> Option<usize> {
    let row = row.trim_end_matches([' ', '\t']);
    let last = unescaped_pipes(row).last()?;
    let outer = usize::from(row.starts_with('|')) + usize::from(last + 1 == row.len());
    Some(unescaped_pipes(row).count() + 1 - outer)
}
