//! Formulas, which are found before Markdown is read, by the renderer's rule.

use crate::markup::{Formula, formula_at, url};

/// How far before a `$` the start of an address is looked for.
const MAX_ADDRESS: usize = 256;

/// The formula that starts at `at`, in a `text` that follows the character `before`.
pub(crate) fn formula_in(text: &str, at: usize, before: Option<char>, growing: bool) -> Formula {
    let before = text[..at].chars().next_back().or(before);
    match formula_at(before, &text[at..], growing) {
        Formula::Absent => Formula::Absent,
        _ if is_in_address(text, at) => Formula::Absent,
        found => found,
    }
}

fn is_in_address(text: &str, at: usize) -> bool {
    let start = (at.saturating_sub(MAX_ADDRESS)..at).find(|&start| text.is_char_boundary(start));
    let near = &text[start.unwrap_or(at)..=at];
    url::bare_urls(near).any(|address| address.end == near.len())
}

/// The length of the escape or the single byte at `at`, where no formula starts.
pub(crate) fn step(text: &str, at: usize) -> usize {
    match text.as_bytes()[at..] {
        [b'\\', b'\\' | b'$', ..] => 2,
        _ => 1,
    }
}
