//! How the model wrote a list: its numbers, its indentation and its blank lines.
//!
//! The parser keeps none of these, so they are read from the source.

/// What may stand before a block on its line, apart from the markers of items.
const MARGIN: [char; 3] = [' ', '\t', '>'];

/// Whether the block that `before` leads up to has a blank line above it.
pub(super) fn ends_in_blank_line(before: &str) -> bool {
    let above = before.trim_end_matches(MARGIN).strip_suffix('\n');
    above.is_some_and(|above| {
        let above = above.strip_suffix('\r').unwrap_or(above);
        above.trim_end_matches(MARGIN).ends_with('\n')
    })
}

/// The column at which the first line of `text` has its content.
pub(super) fn indentation(text: &str) -> usize {
    width(&text[..text.len() - text.trim_start_matches([' ', '\t']).len()])
}

/// The width of a line's margin, with a tab stop at every fourth column.
pub(super) fn width(margin: &str) -> usize {
    margin.bytes().fold(0, |column, byte| match byte {
        b'\t' => column / 4 * 4 + 4,
        _ => column + 1,
    })
}

/// The marker of an item.
pub(super) struct Marker<'a> {
    /// Where it is in the source.
    pub(super) at: usize,
    /// Its digits with their `.` or `)`, unless it is a bullet.
    pub(super) number: Option<&'a str>,
    /// Unknown if the marker of another item is before it on the line.
    column: Option<usize>,
}

impl<'a> Marker<'a> {
    /// Reads the item that starts at `start`. After a tab, the parser gives a start that is early.
    pub(super) fn read(source: &'a str, start: usize) -> Self {
        let item = source.get(start..).unwrap_or_default();
        let item = item.trim_start_matches(|c: char| c == '>' || c.is_ascii_whitespace());
        let at = source.len() - item.len();
        let digits = item.bytes().take_while(u8::is_ascii_digit).count();
        let line = source[..at].trim_end_matches(MARGIN);
        Self {
            at,
            number: item.get(..=digits).filter(|_| digits > 0),
            column: (line.is_empty() || line.ends_with('\n'))
                .then(|| width(&source[line.len()..at])),
        }
    }

    /// The column at which the item's text starts.
    pub(super) fn text_column(&self, source: &str) -> Option<usize> {
        let len = self.number.map_or(1, str::len);
        let gap = indentation(source.get(self.at + len..)?);
        Some(self.column? + len + gap.clamp(1, 4))
    }

    fn value(&self) -> Option<u64> {
        self.number?.trim_end_matches(['.', ')']).parse().ok()
    }
}

/// The line that an item is under if it starts further right.
///
/// CommonMark nests an item only if it reaches the text of the one above, so it takes two spaces
/// under `1. ` for a new list.
#[derive(Clone, Copy, Default)]
pub(super) struct Parent {
    column: usize,
    /// The length of its marker as it is shown.
    width: usize,
    /// The number that would continue its list.
    next: Option<u64>,
}

/// How far to indent `marker`, which is shown `width` wide. Otherwise it becomes the `parent`.
pub(super) fn indent(parent: &mut Option<Parent>, marker: &Marker<'_>, width: usize) -> usize {
    let value = marker.value();
    if let Some((parent, column)) = parent.as_mut().zip(marker.column)
        && column > parent.column
        && (value.is_none() || value != parent.next)
    {
        parent.next = None;
        return parent.width.max((column - parent.column).min(3));
    }
    *parent = marker.column.map(|column| Parent {
        column,
        width,
        next: value.map(|value| value + 1),
    });
    0
}
