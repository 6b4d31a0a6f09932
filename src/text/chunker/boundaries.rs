//! Where sentences, words and grapheme clusters end.

use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

/// How many quotes and brackets may follow the mark that ends a sentence.
const MAX_CLOSERS: usize = 6;

/// The ends of the sentences in `text[from..]`. The end of the text is never one.
pub(super) fn sentence_ends(text: &str, from: usize) -> impl Iterator<Item = usize> {
    let may_end = |c| matches!(c, '.' | '!' | '?') || is_full_stop(c) || is_closer(c);
    let mut armed = text[..from].ends_with(may_end);
    text[from..].char_indices().filter_map(move |(at, c)| {
        let at = from + at;
        let is_candidate = std::mem::replace(&mut armed, may_end(c));
        (is_candidate && ends_sentence(&text[..at], c) && is_boundary(text, at)).then_some(at)
    })
}

/// The ends of the words in `text` that a space follows.
pub(super) fn word_ends(text: &str) -> impl Iterator<Item = usize> {
    let wide_space = "\u{3000}";
    memchr::memchr3_iter(b' ', b'\t', wide_space.as_bytes()[0], text.as_bytes())
        .filter(move |&at| text.as_bytes()[at].is_ascii() || text[at..].starts_with(wide_space))
        .filter(|&at| text[..at].ends_with(|c: char| !c.is_whitespace()) && is_boundary(text, at))
}

/// The ends of the clauses in `text`, in the scripts that put no space after a comma.
pub(super) fn clause_ends(text: &str) -> impl Iterator<Item = usize> {
    let starts_clause = |c: char| !c.is_whitespace() && !is_closer(c) && !is_full_stop(c);
    (text
        .match_indices(['，', '、', '；'])
        .map(|(at, mark)| at + mark.len()))
    .filter(move |&at| {
        let rest = text[at..].trim_start_matches('*');
        rest.starts_with(starts_clause) && may_wrap("", rest) && is_boundary(text, at)
    })
}

/// The places between two grapheme clusters.
pub(super) fn cluster_ends(text: &str) -> impl Iterator<Item = usize> {
    text.grapheme_indices(true).skip(1).map(|(at, _)| at)
}

/// Whether a line may wrap between two clusters: in a script without spaces, but not before a mark
/// that closes something.
pub(super) fn may_wrap(before: &str, after: &str) -> bool {
    let has_spaces = |c| matches!(c, ..'\u{E00}' | '\u{2000}'..'\u{2600}' | '：' | '가'..='힣');
    let closes =
        |c: char| is_full_stop(c) || (is_closer(c) && !c.is_ascii()) || "、，：；.,".contains(c);
    !before.ends_with(has_spaces) && !after.starts_with(closes)
}

/// The first place at or after `at` that is not inside a character.
pub(super) fn char_end(text: &str, at: usize) -> usize {
    (at..text.len())
        .find(|&at| text.is_char_boundary(at))
        .unwrap_or(text.len())
}

fn ends_sentence(before: &str, next: char) -> bool {
    match before
        .chars()
        .rev()
        .take(MAX_CLOSERS + 1)
        .find(|&c| !is_closer(c))
    {
        Some('.' | '!' | '?') => matches!(next, ' ' | '\t'),
        Some(mark) if is_full_stop(mark) => {
            !is_full_stop(next)
                && !matches!(next, '"' | ')')
                && (next.is_ascii() || !is_closer(next))
        }
        _ => false,
    }
}

/// The marks that end a sentence whether or not a space follows.
fn is_full_stop(c: char) -> bool {
    !c.is_ascii() && "。！？｡।॥؟۔։።፧။។៕".contains(c)
}

fn is_closer(c: char) -> bool {
    matches!(c, '"' | '\'' | ')' | ']' | '*' | '_' | '~')
        || (!c.is_ascii() && "”’»」』）】》".contains(c))
}

fn is_boundary(text: &str, at: usize) -> bool {
    text.as_bytes()[at - 1..=at].is_ascii()
        || GraphemeCursor::new(at, text.len(), true).is_boundary(text, 0) == Ok(true)
}
