//! The `(address "title")` that follows the label of a link.

use super::Line;

/// The most parentheses that may be open in an address.
const MAX_NESTING: usize = 32;

/// The outcome of looking for the end of something.
pub(super) enum End {
    At(usize),
    Absent,
    /// The text ran out first.
    NotYet,
}

/// Finds the end of the address and title that start at `at`, somewhere in `lines`.
pub(super) fn link_tail(bytes: &[u8], at: usize, lines: &[Line]) -> End {
    let mut reader = Reader { bytes, at, lines };
    match reader.tail() {
        Some(()) => End::At(reader.at),
        None if reader.at > bytes.len() => End::NotYet,
        None => End::Absent,
    }
}

/// Each method fails on what does not belong. If that is the end, `at` is left past it.
struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    lines: &'a [Line],
}

impl Reader<'_> {
    fn tail(&mut self) -> Option<()> {
        (self.next()? == b'(').then_some(())?;
        match self.next_visible()? {
            b'<' => self.enclosed(b'>', b"<\r\n")?,
            _ => self.bare_address()?,
        }
        match self.next_visible()? {
            b')' => return Some(()),
            b'(' => self.enclosed(b')', b"(")?,
            quote @ (b'"' | b'\'') => self.enclosed(quote, b"")?,
            _ => return None,
        }
        (self.next_visible()? == b')').then_some(())
    }

    /// Reads an address from its first byte, which has been read once already.
    fn bare_address(&mut self) -> Option<()> {
        self.at -= 1;
        let mut depth = 0;
        loop {
            match self.next_unescaped()? {
                b'(' if depth == MAX_NESTING => return None,
                b'(' => depth += 1,
                b')' if depth > 0 => depth -= 1,
                b')' | ..=b' ' => {
                    self.at -= 1;
                    return (depth == 0).then_some(());
                }
                _ => {}
            }
        }
    }

    fn enclosed(&mut self, closer: u8, forbidden: &[u8]) -> Option<()> {
        loop {
            match self.next_unescaped()? {
                byte if byte == closer => return Some(()),
                byte if forbidden.contains(&byte) => return None,
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Option<u8> {
        if matches!(self.bytes.get(self.at - 1), Some(b'\n' | b'\r')) {
            self.at = self.at.max(Line::body_at(self.lines, self.at));
        }
        self.at += 1;
        self.bytes.get(self.at - 1).copied()
    }

    fn next_visible(&mut self) -> Option<u8> {
        std::iter::from_fn(|| self.next())
            .find(|byte| !matches!(byte, b' ' | b'\t' | b'\r' | b'\n'))
    }

    /// Reads an escape as its backslash alone.
    fn next_unescaped(&mut self) -> Option<u8> {
        let byte = self.next()?;
        if byte == b'\\'
            && self
                .bytes
                .get(self.at)
                .is_some_and(u8::is_ascii_punctuation)
        {
            self.at += 1;
        }
        Some(byte)
    }
}
