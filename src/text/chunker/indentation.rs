//! Keeping the look of a sub-list or of code whose context is in another piece.
//!
//! Markdown reads no indentation at the start of a text, and platforms trim it from a message. So
//! such a piece starts with a line that shows nothing.

use std::borrow::Cow;

use super::{
    outline::{Cut, Outline, own_indentation},
    syntax::{Container, Kind, Line},
};
use crate::{markup::Format, util::looks_like_code};

/// Invisible, and keeps backticks off the start of a line. A backslash would do for literal ones,
/// but would break a code span.
pub(super) const WORD_JOINER: char = '\u{2060}';

/// How many lines are looked at for the code that a comment is about.
const MAX_COMMENTS: usize = 8;

/// The Markdown to put above the first line of `outline`, if that line is to be indented.
pub(super) fn spacer(text: &str, outline: &Outline, format: &Format) -> Option<String> {
    let first = &outline.lines[0];
    if outline.resumed || !outline.carried.is_empty() {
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
        Kind::Text | Kind::Heading if is_top && outline.has_begun && is_indented(2) => {
            format!("{blank}\n")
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

/// `markdown` with an escape before the comments at its end, if `cut` takes from them the code by
/// which the renderer tells them from headings.
pub(super) fn keep_comments<'a>(
    markdown: &'a str,
    text: &str,
    outline: &Outline,
    cut: Cut,
) -> Cow<'a, str> {
    let is_comment =
        |line: &&Line| line.kind == Kind::Heading && line.content(text).starts_with("# ");
    let has_part = cut.splits_line && !is_comment(&&outline.lines[cut.line]);
    let (above, below) = outline.lines.split_at(cut.line + usize::from(!has_part));
    let comments = above.iter().rev().take_while(is_comment).count();
    let code = below
        .iter()
        .take(MAX_COMMENTS)
        .find(|line| !is_comment(line));
    if comments == 0 || !code.is_some_and(|line| looks_like_code(line.content(text))) {
        return markdown.into();
    }
    let mut lines: Vec<Cow<'_, str>> = markdown.split('\n').map(Cow::from).collect();
    for line in lines.iter_mut().rev().skip(has_part.into()).take(comments) {
        if line.trim_start().starts_with("# ") {
            *line = line.replacen('#', "\\#", 1).into();
        }
    }
    lines.join("\n").into()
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
