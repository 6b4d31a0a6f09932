//! Keeping the look of a sub-list or of code whose context is in another piece.
//!
//! Markdown reads no indentation at the start of a text, and platforms trim it from a message. So
//! such a piece starts with a line that shows nothing.

use super::{
    outline::{Outline, own_indentation},
    syntax::{Container, Kind, Line, Span, SpanKind},
};
use crate::markup::{Format, Rendered, is_invisible};

/// Invisible, and keeps backticks off the start of a line. A backslash would do for literal ones,
/// but would break a code span.
pub(super) const WORD_JOINER: char = '\u{2060}';

/// The Markdown to put above the first line of `outline`, if that line is to be indented.
pub(super) fn spacer(text: &str, outline: &Outline, format: &Format) -> Option<String> {
    let first = &outline.lines[0];
    let is_reopened = |span: &Span| span.kind != SpanKind::Opaque;
    if outline.resumed || outline.carried.iter().any(is_reopened) {
        return None;
    }
    // An invisible character would make an SMS need UCS-2.
    let joiner = WORD_JOINER.to_string();
    let has_joiner = format.length(&joiner) == 1;
    let blank = if has_joiner { &joiner } else { "&#32;" };
    let is_top = first.containers().is_empty();
    let is_indented = |least| own_indentation(text, first) >= least;
    Some(match first.kind {
        Kind::Continuation if !first.lazy && is_indented(1) => format!("{blank}\n"),
        // The dashes below this line alone would make it a heading.
        Kind::Continuation
            if outline
                .lines
                .get(1)
                .is_some_and(|it| it.kind == Kind::Underline) =>
        {
            format!("{blank}\n")
        }
        Kind::Text | Kind::Heading if is_top && outline.has_begun && is_indented(2) => {
            format!("{blank}\n")
        }
        Kind::Text
            if first.kept == 0 && outline.has_begun && is_indented(2) && is_sub_item(first, 0) =>
        {
            format!("{blank}\n\n")
        }
        _ if first.is_gap(text) => return None,
        // Below an indented line, the renderer keeps the four spaces of the block.
        Kind::Indented if is_top && outline.follows_code => format!("{blank}\n    {blank}\n\n"),
        kind if kind.is_code() && has_joiner && first.content(text).starts_with([' ', '\t']) => {
            format!("{blank}\n\n")
        }
        _ if first.kept > 0 && is_sub_item(first, first.kept.into()) => format!("{blank}\n\n"),
        _ => return None,
    })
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

/// How far the outermost list is indented, if `first` is in a sub-item of it.
pub(super) fn outset(first: &Line) -> usize {
    match first.containers() {
        [Container::Item { width, number, .. }, _, ..] if first.kept > 0 => {
            let digits = number.map_or(0, |number| number.to_string().len());
            usize::from(*width).saturating_sub(digits + "- ".len())
        }
        _ => 0,
    }
}

/// Keeps a platform from trimming the indentation of code that `message` starts with, below blank
/// lines. No spacer can stand above those, since they are part of the code.
pub(super) fn guard_gap(message: &mut Rendered, format: &Format, limit: usize) {
    let joiner = WORD_JOINER.to_string();
    for text in std::iter::once(&mut message.text).chain(&mut message.fallback) {
        let blank = &text[..text.len() - text.trim_start_matches(is_invisible).len()];
        if blank.ends_with([' ', '\t'])
            && format.length(&joiner) == 1
            && format.length(text) < limit
            && text.len() + joiner.len() <= format.max_bytes()
        {
            text.insert(0, WORD_JOINER);
        }
    }
}

/// Whether `line` is in an item below `depth` others, and in no quotation around that.
fn is_sub_item(line: &Line, depth: usize) -> bool {
    let containers = line.containers().get(..=depth);
    containers.is_some_and(|containers| !containers.contains(&Container::Quote))
}
