//! Keeping the look of a sub-list or of code whose context is in another piece.
//!
//! Markdown reads no indentation at the start of a text, and platforms trim it from a message. So
//! such a piece starts with a line that shows nothing.

use std::borrow::Cow;

use super::{
    outline::{Cut, Outline},
    repair::{Repaired, WORD_JOINER},
    syntax::{Container, Cursor, Kind, Line},
};
use crate::{
    markup::{Format, Rendered, is_invisible},
    util::looks_like_code,
};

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

/// Whether the last of `lines` that is no indented block is code without a fence, if there is one.
pub(super) fn ends_in_unfenced_code(text: &str, lines: &[Line]) -> Option<bool> {
    let last = (lines.iter()).rfind(|line| !matches!(line.kind, Kind::Blank | Kind::Indented))?;
    let is_code = || own_indentation(text, last) >= 4 || looks_like_code(last.content(text));
    Some(last.kind.is_paragraph() && last.containers().is_empty() && is_code())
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

/// Takes out of `message` the blank lines that only the Markdown of `piece` needed.
pub(super) fn tighten(message: &mut Rendered, piece: &Repaired) {
    for text in [Some(&mut message.text), message.fallback.as_mut()]
        .into_iter()
        .flatten()
    {
        if piece.has_spacer {
            let blank = &text[..text.len() - text.trim_start_matches(is_invisible).len()];
            let start = blank.rfind('\n').map_or(0, |last| last + 1);
            let is_needed = start < blank.len() && blank.starts_with(WORD_JOINER);
            let kept = if is_needed && start > 0 {
                WORD_JOINER.len_utf8() + 1
            } else {
                0
            };
            text.drain(kept..start);
        }
        if piece.has_added_gap
            && let Some(gap) = text.find("\n\n")
            && text[gap + 2..]
                .trim_start()
                .starts_with(|c: char| c.is_ascii_digit())
        {
            text.remove(gap);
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
