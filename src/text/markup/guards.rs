//! Steering the parser, which has no switch for HTML, link definitions or formulas.
//!
//! A guard character is put where it stops the parser from seeing something, and is taken out of
//! each event again. An insert is replaced by one character of punctuation.

use std::borrow::Cow;

use pulldown_cmark::{CodeBlockKind, CowStr, Event, Tag};

use super::{
    inserts::Insert,
    is_in_word,
    literal::Literals,
    runs_on, table,
    unfenced::{self, GUARDS},
    url,
};

/// Deeper markers are text, as for the chunker. The parser spends time on each for every line.
const MAX_NESTING: usize = 32;

/// What stands for an insert.
const MASK: char = '$';

/// Markdown as the parser gets it.
pub(super) struct Guarded<'a> {
    pub(super) source: Cow<'a, str>,
    /// The character used for guards, if there are any.
    pub(super) guard: Option<char>,
    /// Where each insert stands in the source.
    pub(super) masks: Vec<usize>,
}

impl<'a> Guarded<'a> {
    pub(super) fn new(markdown: &'a str, inserts: &[Insert]) -> Self {
        let (masked, mut masks) = masked(markdown, inserts);
        let places = places(&masked);
        if places.is_empty() {
            return Self {
                source: masked,
                guard: None,
                masks,
            };
        }
        let unused = GUARDS.into_iter().find(|&guard| !masked.contains(guard));
        let guard = unused.unwrap_or(*GUARDS.start());
        let mut source = String::with_capacity(masked.len() + places.len() * guard.len_utf8());
        let mut done = 0;
        for &at in &places {
            source.push_str(&masked[done..at]);
            source.push(guard);
            done = at;
        }
        source.push_str(&masked[done..]);
        for mask in &mut masks {
            *mask += places.partition_point(|at| at <= mask) * guard.len_utf8();
        }
        Self {
            source: source.into(),
            guard: Some(guard),
            masks,
        }
    }

    /// Writes `text` without its guards.
    pub(super) fn push(&self, out: &mut String, text: &str) {
        match self.guard {
            Some(guard) => out.extend(text.split(guard)),
            None => out.push_str(text),
        }
    }

    pub(super) fn unguard<'e>(&self, mut event: Event<'e>) -> Event<'e> {
        if let Event::Code(text)
        | Event::Start(
            Tag::Link { dest_url: text, .. }
            | Tag::Image { dest_url: text, .. }
            | Tag::CodeBlock(CodeBlockKind::Fenced(text)),
        ) = &mut event
            && let Some(guard) = self.guard.filter(|&guard| text.contains(guard))
        {
            *text = CowStr::from(text.replace(guard, ""));
        }
        event
    }
}

fn masked<'a>(markdown: &'a str, inserts: &[Insert]) -> (Cow<'a, str>, Vec<usize>) {
    if inserts.is_empty() {
        return (markdown.into(), Vec::new());
    }
    let (mut masked, mut masks, mut done) = (String::with_capacity(markdown.len()), Vec::new(), 0);
    for insert in inserts {
        masked.push_str(&markdown[done..insert.range.start]);
        masks.push(masked.len());
        masked.push(MASK);
        done = insert.range.end;
    }
    ((masked + &markdown[done..]).into(), masks)
}

/// Where `markdown` needs guards, in order.
fn places(markdown: &str) -> Vec<usize> {
    let bytes = markdown.as_bytes();
    let mut places: Vec<usize> = memchr::memchr2_iter(b'<', b']', bytes)
        .filter(|&at| match (bytes[at], bytes.get(at + 1)) {
            (b']', next) => next == Some(&b':'),
            (_, Some(b'/' | b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z')) => {
                url::autolink_len(&markdown[at..]).is_none()
            }
            _ => false,
        })
        .map(|at| at + 1)
        .collect();
    // The parser takes these for spaces, and so for blank lines, which CommonMark does not. Beside
    // a mark they are whitespace to both.
    let is_mark = |byte: Option<&u8>| matches!(byte, Some(b'*' | b'_' | b'~'));
    for at in memchr::memchr2_iter(b'\x0b', b'\x0c', bytes) {
        places.extend((!is_mark(bytes[..at].last())).then_some(at));
        places.extend((!is_mark(bytes.get(at + 1))).then_some(at + 1));
    }
    // An underscore between two guards is inside a word, so `/_a_/` in an address is no emphasis.
    for address in url::bare_urls(markdown) {
        let underscores = address.filter(|&at| bytes[at] == b'_');
        places.extend(underscores.flat_map(|at| [at, at + 1]));
    }
    let mut literals = Literals::new(markdown);
    // The backslash of `src\__init__.py` escapes nothing.
    let is_file = |at: &usize| {
        let name = markdown[*at..].strip_prefix("__");
        let end = name.map(|name| name.trim_start_matches(|c: char| c.is_ascii_lowercase()));
        end.is_some_and(|end| matches!(end.as_bytes(), [b'_', b'_', b'.', b'p', b'y', ..]))
    };
    let backslashes = memchr::memchr_iter(b'\\', bytes).map(|at| at + 1);
    places.extend(backslashes.filter(is_file));
    for at in memchr::memmem::find_iter(bytes, "**") {
        let end = at + "**".len();
        // The last backslash of `**C:\dir\**` escapes nothing.
        places
            .extend((markdown[..at].ends_with('\\') && literals.is_in_path(at - 1)).then_some(at));
        // A guard takes the place of the punctuation that would keep `**` from closing or opening.
        if let Some(before) = markdown[..at].chars().next_back()
            && let Some(after) = markdown[end..].chars().next()
            && runs_on(before, after)
        {
            places.push(if is_in_word(before) { end } else { at });
        }
    }
    places.extend(unfenced::places(markdown));
    places.extend(table::too_sparse(markdown));
    places.extend(deep_markers(markdown));
    places.sort_unstable();
    places
}

/// Where a line opens more containers than [`MAX_NESTING`].
fn deep_markers(markdown: &str) -> impl Iterator<Item = usize> {
    let starts = memchr::memchr_iter(b'\n', markdown.as_bytes()).map(|end| end + 1);
    std::iter::once(0).chain(starts).filter_map(|start| {
        let mut rest = &markdown[start..];
        for _ in 0..MAX_NESTING {
            rest = after_marker(rest)?;
        }
        // A rule may have any number of dashes or stars.
        let line = rest.split('\n').next()?;
        let is_rule = line.bytes().all(|byte| b"-* \t\r".contains(&byte));
        (!is_rule && after_marker(rest).is_some()).then(|| markdown.len() - rest.len())
    })
}

/// What follows the `>` or the marker of an item that `line` starts with.
pub(super) fn after_marker(line: &str) -> Option<&str> {
    let line = line.trim_start_matches([' ', '\t']);
    let number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let item = match number.len() < line.len() {
        true => number.strip_prefix(['.', ')']),
        false => line.strip_prefix(['-', '+', '*']),
    };
    line.strip_prefix('>')
        .or_else(|| item?.strip_prefix([' ', '\t']))
}
