use super::Container;

/// Reads the start of a line, where indentation is counted in columns and a tab can be split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    line: &'a [u8],
    pub(super) at: usize,
    column: usize,
    /// Columns of the last tab that have not been read yet.
    pub(super) pad: usize,
}

impl<'a> Cursor<'a> {
    /// `line` has no line ending.
    pub(crate) fn new(line: &'a str) -> Self {
        Self {
            line: line.as_bytes(),
            at: 0,
            column: 0,
            pad: 0,
        }
    }

    pub(crate) fn column(&self) -> usize {
        self.column
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        &self.line[self.at..]
    }

    pub(super) fn is_blank(&self) -> bool {
        is_blank(self.rest())
    }

    /// Reads up to `most` columns of indentation, and returns how many there were.
    pub(crate) fn indent(&mut self, most: usize) -> usize {
        let from = self.column;
        while self.column - from < most {
            if self.pad == 0 {
                self.pad = match self.line.get(self.at) {
                    Some(b' ') => 1,
                    Some(b'\t') => 4 - self.column % 4,
                    _ => break,
                };
                self.at += 1;
            }
            self.pad -= 1;
            self.column += 1;
        }
        self.column - from
    }

    /// Reads the markers of `containers`, and returns how many of them the line continues.
    pub(crate) fn enter(&mut self, containers: &[Container]) -> usize {
        let continues = |container: &&Container| {
            let mut ahead = *self;
            let matched = match **container {
                Container::Quote => {
                    ahead.indent(3);
                    ahead.quote()
                }
                Container::Item { width, .. } => {
                    ahead.indent(width.into()) == usize::from(width) || ahead.rest().is_empty()
                }
            };
            if matched {
                *self = ahead;
            }
            matched
        };
        containers.iter().take_while(continues).count()
    }

    /// Reads the marker of a new container. Only some list items may interrupt a paragraph.
    pub(super) fn open(&mut self, in_paragraph: bool) -> Option<Container> {
        let mut ahead = *self;
        if ahead.indent(4) == 4 {
            return None;
        }
        let container = if ahead.quote() {
            Container::Quote
        } else {
            ahead.item(self.column, in_paragraph)?
        };
        *self = ahead;
        Some(container)
    }

    fn quote(&mut self) -> bool {
        let found = self.rest().first() == Some(&b'>');
        if found {
            self.skip(1);
            self.indent(1);
        }
        found
    }

    fn item(&mut self, margin: usize, in_paragraph: bool) -> Option<Container> {
        let rest = self.rest();
        let digits = rest
            .iter()
            .take(10)
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let mark = *rest.get(digits)?;
        let number = match (digits, mark) {
            (0, b'-' | b'+' | b'*') if !is_rule(rest) => None,
            (1..=9, b'.' | b')') => Some(
                rest[..digits]
                    .iter()
                    .fold(0, |n, digit| n * 10 + u32::from(digit - b'0')),
            ),
            _ => return None,
        };
        self.skip(digits + 1);
        let width = self.column + 1 - margin;
        let empty = self.is_blank();
        let may_open = !in_paragraph || (!empty && number.is_none_or(|number| number == 1));
        if !may_open || (self.indent(1) == 0 && !empty) {
            return None;
        }
        // Four more columns would be code, which is no part of the marker.
        let padding = if empty || { *self }.indent(4) == 4 {
            0
        } else {
            self.indent(3)
        };
        Some(Container::Item {
            width: u8::try_from(width + padding).ok()?,
            number,
            mark,
        })
    }

    fn skip(&mut self, bytes: usize) {
        self.at += bytes;
        self.column += bytes;
    }
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, b' ' | b'\t'))
}

pub(super) fn is_rule(bytes: &[u8]) -> bool {
    let Some(&mark @ (b'-' | b'*' | b'_')) = bytes.first() else {
        return false;
    };
    bytes.iter().all(|&byte| byte == mark || is_blank(&[byte]))
        && memchr::memchr_iter(mark, bytes).count() >= 3
}

/// How often `bytes` repeats its first byte at its start.
pub(super) fn run_len(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&byte| *byte == bytes[0]).count()
}
