//! Tables, which no platform has, as rows of text.

use unicode_width::UnicodeWidthStr;

/// The widest grid that is still padded. A phone wraps long lines, and padding then only hurts.
const MAX_ALIGNED_WIDTH: usize = 72;

#[derive(Debug, Default)]
pub(super) struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn start_row(&mut self) {
        self.rows.push(Vec::new());
    }

    pub(super) fn push_cell(&mut self, cell: String) {
        if let Some(row) = self.rows.last_mut() {
            row.push(cell);
        }
    }

    /// One line a row, for a proportional font.
    pub(super) fn rows(&self) -> String {
        self.join(&[]).join("\n")
    }

    /// Aligned columns under a ruled header, for a fixed-width font.
    pub(super) fn grid(&self) -> String {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 1);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        if widths.iter().map(|width| width + 3).sum::<usize>() > MAX_ALIGNED_WIDTH {
            return self.rows();
        }
        let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
        let mut lines = self.join(&widths);
        if self.has_header() {
            lines.insert(1, rule.join("-|-"));
        }
        lines.join("\n")
    }

    /// Markdown has no table without a header, so models write one of empty cells.
    fn has_header(&self) -> bool {
        self.rows
            .first()
            .is_some_and(|header| header.iter().any(|cell| !cell.is_empty()))
    }

    fn join(&self, widths: &[usize]) -> Vec<String> {
        let line = |row: &Vec<String>| {
            let filled = row
                .iter()
                .rposition(|cell| !cell.is_empty())
                .map_or(0, |last| last + 1);
            let mut line = String::new();
            for (column, cell) in row[..filled].iter().enumerate() {
                line.push_str(cell);
                if column + 1 < filled {
                    let width = widths.get(column).copied().unwrap_or(0);
                    line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width())));
                    line.push_str(" | ");
                }
            }
            line
        };
        let skipped = usize::from(!self.has_header());
        self.rows.iter().skip(skipped).map(line).collect()
    }
}
