//! Recognises a tag, and what follows it, in text that may not be complete yet.

/// The most bytes between a tag's name and its `>`.
const MAX_ATTRIBUTES: usize = 128;

/// The most spaces after a tag that are skipped to see what follows it.
const MAX_SPACES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Tag {
    /// The index of its name.
    pub(super) name: usize,
    pub(super) closing: bool,
    pub(super) len: usize,
}

pub(super) enum Match {
    Tag(Tag),
    Partial,
    None,
}

/// The tag that `text`, which starts with `<`, starts with.
pub(super) fn tag_at<'a>(text: &str, names: impl Iterator<Item = &'a str>) -> Match {
    let closing = text[1..].starts_with('/');
    let rest = &text.as_bytes()[1 + usize::from(closing)..];
    let mut best = Match::None;
    for (index, name) in names.enumerate() {
        let shared = name.len().min(rest.len());
        if !rest[..shared].eq_ignore_ascii_case(&name.as_bytes()[..shared]) {
            continue;
        }
        let tail = &rest[shared..rest.len().min(shared + MAX_ATTRIBUTES)];
        if tail
            .first()
            .is_some_and(|byte| !matches!(byte, b' ' | b'>'))
        {
            continue;
        }
        match tail
            .iter()
            .position(|byte| matches!(byte, b'>' | b'<' | b'\r' | b'\n'))
        {
            Some(end) if tail[end] == b'>' && are_attributes(&tail[..end]) => {
                return Match::Tag(Tag {
                    name: index,
                    closing,
                    len: text.len() - rest.len() + shared + end + 1,
                });
            }
            None if tail.len() < MAX_ATTRIBUTES => best = Match::Partial,
            _ => {}
        }
    }
    best
}

/// Tells `<think level="2">` from prose such as `<think about it>`, and from an empty element.
fn are_attributes(text: &[u8]) -> bool {
    text.trim_ascii().is_empty() || (text.contains(&b'=') && !text.ends_with(b"/"))
}

/// What comes after a tag.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    LineEnd,
    /// The rest of a sentence about the tag, as in `<think> opens it` or `<think>, then`.
    Sentence,
    Content,
}

/// What `rest` starts with, if that is clear yet.
pub(super) fn next_after_tag(rest: &str, is_last: bool) -> Option<Next> {
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\t');
    let spaces = rest.bytes().take(MAX_SPACES).take_while(is_space).count();
    Some(match rest[spaces..].chars().next() {
        None if !is_last => return None,
        None | Some('\n' | '\r') => Next::LineEnd,
        Some(',' | ':' | ';' | ')' | '、' | '，') => Next::Sentence,
        Some(next) if spaces > 0 && !next.is_uppercase() && !opens_data(next) => Next::Sentence,
        Some(_) => Next::Content,
    })
}

/// Whether JSON or XML may start with `c`.
pub(super) fn opens_data(c: char) -> bool {
    matches!(c, '{' | '[' | '<')
}
