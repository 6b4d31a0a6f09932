//! The markers and the indentation before the content of a line.

use super::{Repair, Writer};
use crate::chunker::syntax::{Container, Cursor, Kind};

impl Writer<'_> {
    /// Writes what stands before the content of a line.
    pub(super) fn margin(&mut self, index: usize, resumed: bool) {
        let line = &self.outline.lines[index];
        let source = &self.text[line.start..line.body];
        let reopened = self.fence.as_ref().is_some_and(|fence| fence.reopened);
        let is_stray = (index == 0
            && !self.has_spacer
            && matches!(line.kind, Kind::Continuation | Kind::Header | Kind::Row)
            && !line.opens_container())
            || (line.lazy && index == self.cut.line && self.cut.splits_line);
        let is_unquoted = self.is_rendered && !line.containers().contains(&Container::Quote);
        if is_unquoted && line.kind == Kind::Continuation && index > 0 {
            let below = self.outline.lines.get(index + 1);
            if self.is_squeezed() && below.is_some_and(|below| below.in_formula) {
                return;
            }
            // A platform shows a line that starts left of its item's text where it was written.
            if line.lazy && !self.inherited.is_empty() {
                let width = |container: &Container| match *container {
                    Container::Item { width, .. } => usize::from(width),
                    Container::Quote => 0,
                };
                let outdent: usize = self.inherited.iter().map(width).sum();
                let columns = expand_tabs(source).len().checked_sub(outdent);
                let columns = columns.map_or(0, |columns| self.inset + columns);
                self.out.extend(std::iter::repeat_n(' ', columns));
                return;
            }
        }
        // Repeated on each short line, the markers of deep quotations would outgrow the text.
        if self.is_rendered && line.lazy && index > 0 && self.inherited.contains(&Container::Quote)
        {
            return;
        }
        let is_stray = is_stray && !(is_unquoted && index > 0);
        if self.inherited.is_empty() && !reopened && !is_stray && !resumed {
            if self.outset == 0 {
                return self.out.push_str(source);
            }
            let margin = expand_tabs(source);
            let spaces = margin.len() - margin.trim_start_matches(' ').len();
            return self.out.push_str(&margin[spaces.min(self.outset)..]);
        }
        self.prefix(
            if line.lazy {
                line.containers()
            } else {
                self.inherited
            },
            self.out.is_empty(),
        );
        if resumed && line.kind == Kind::Indented {
            self.out.push_str("    ");
        }
        if resumed || reopened {
            self.out.extend(std::iter::repeat_n(' ', line.pad.into()));
        } else if !is_stray && !line.lazy {
            let mut cursor = Cursor::new(source);
            cursor.enter(self.inherited);
            if line.kind != Kind::Blank {
                self.out.extend(std::iter::repeat_n(' ', self.inset));
            }
            self.out
                .extend(expand_tabs(source).chars().skip(cursor.column()));
        }
    }

    /// Writes the markers that open `containers`, or those that continue them.
    pub(super) fn prefix(&mut self, containers: &[Container], opening: bool) {
        for (depth, container) in containers.iter().enumerate() {
            let is_inherited = depth < self.inherited.len();
            if depth == self.inherited.len() {
                self.out.extend(std::iter::repeat_n(' ', self.inset));
            }
            match *container {
                Container::Quote if is_inherited && self.level == Repair::Minimal => {}
                Container::Quote => self.out.push_str("> "),
                Container::Item { width, .. } if !is_inherited => {
                    self.out.extend(std::iter::repeat_n(' ', width.into()));
                }
                Container::Item {
                    width,
                    number,
                    mark,
                } if self.lists_kept => {
                    let mut marker = number.map(|number| number.to_string()).unwrap_or_default();
                    marker.push(mark.into());
                    let width = usize::from(width).min(marker.len() + 4);
                    let shown = if opening { &marker } else { "" };
                    self.out.push_str(&format!("{shown:width$}"));
                }
                Container::Item { .. } => {}
            }
        }
    }
}

fn expand_tabs(margin: &str) -> String {
    let mut expanded = String::with_capacity(margin.len());
    for c in margin.chars() {
        match c {
            '\t' => expanded.push_str(&"    "[expanded.len() % 4..]),
            _ => expanded.push(c),
        }
    }
    expanded
}
