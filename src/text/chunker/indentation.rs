//! Keeping the indentation of a piece that starts in a sub-list, or in code that has no fence.
//!
//! Markdown reads no indentation at the start of a text, and platforms trim it from a message. So
//! such a piece starts with a line that shows nothing.

use super::{
    outline::Outline,
    repair::WORD_JOINER,
    syntax::{Container, Cursor, Kind, Line},
};
use crate::markup::{Format, Rendered};

/// The Markdown to put above the first line of `outline`, if that line is to be indented.
pub(super) fn spacer(text: &str, outline: &Outline, format: &Format) -> Option<String> {
    let first = &outline.lines[0];
    if outline.resumed || !outline.carried.is_empty() {
        return None;
    }
    let is_top = first.containers().is_empty();
    let gap = match first.kind {
        Kind::Continuation if !first.lazy && own_indentation(text, first) > 0 => "\n",
        Kind::Text if is_top && outline.has_begun && own_indentation(text, first) > 1 => "\n",
        _ if first.kept > 0 && is_sub_item(first, first.kept.into()) => "\n\n",
        _ => return None,
    };
    // An invisible character would make an SMS need UCS-2.
    let joiner = WORD_JOINER.to_string();
    let blank = if format.length(&joiner) == 1 {
        &joiner
    } else {
        "&#32;"
    };
    Some([blank, gap].concat())
}

/// Takes the line breaks that a [`spacer`] left in `message` and that it does not need.
pub(super) fn tighten(message: &mut Rendered) {
    for text in [Some(&mut message.text), message.fallback.as_mut()]
        .into_iter()
        .flatten()
    {
        let start = if text.starts_with(WORD_JOINER) {
            WORD_JOINER.len_utf8() + 1
        } else {
            0
        };
        let Some(rest) = text.get(start..) else {
            continue;
        };
        let blank = &rest[..rest.len() - rest.trim_start().len()];
        if let Some(last) = blank.rfind('\n') {
            text.drain(start..=start + last);
        }
    }
}

/// The columns to add before `line` and the rest of its item, if it opens one right inside the
/// `inherited` containers. The renderer nests an item that is indented at all.
pub(super) fn inset(text: &str, line: &Line, inherited: usize) -> usize {
    // Four would make it code.
    let column = (inherited + 1).min(3);
    match inherited > 0 && is_sub_item(line, inherited) {
        true => column.saturating_sub(own_indentation(text, line)),
        false => 0,
    }
}

/// Whether `line` is in an item below `depth` others, and in no quotation around that.
fn is_sub_item(line: &Line, depth: usize) -> bool {
    let containers = line.containers().get(..=depth);
    containers.is_some_and(|containers| !containers.contains(&Container::Quote))
}

/// How far `line` is indented inside the containers that it continues.
fn own_indentation(text: &str, line: &Line) -> usize {
    let mut cursor = Cursor::new(&text[line.start..line.body]);
    cursor.enter(&line.containers()[..line.kept.into()]);
    cursor.indent(usize::MAX)
}
