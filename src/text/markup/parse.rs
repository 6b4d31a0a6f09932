//! Markdown as chat replies use it: CommonMark with tables and strikethrough, in which HTML and
//! link definitions are ordinary text.
//!
//! The parser has no switch for those two, so a guard character is put where it stops the parser
//! from seeing them, and is taken out of each event again.

use std::{
    borrow::Cow,
    ops::{Range, RangeInclusive},
};

use pulldown_cmark::{CodeBlockKind, CowStr, Event, Options, Parser, Tag, TagEnd};

use super::{is_in_word, runs_on, table, url};

/// Noncharacters, which Unicode sets aside for such internal use.
const GUARDS: RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

/// Parses `markdown`, and hands over each event with the source and its place there. Neighbouring
/// texts are joined.
pub(super) fn parse(markdown: &str, mut visit: impl FnMut(Event<'_>, &str, Range<usize>)) {
    let markdown = replace_lone_crs(markdown);
    let (source, guard) = guarded(&markdown);
    let mut options = Options::ENABLE_STRIKETHROUGH;
    options.set(Options::ENABLE_TABLES, !table::is_too_sparse(&source));
    let mut text = String::new();
    let mut cell_end = 0;
    for (event, range) in Parser::new_ext(&source, options).into_offset_iter() {
        match &event {
            Event::Text(part) | Event::Html(part) | Event::InlineHtml(part) => {
                match guard {
                    Some(guard) => text.extend(part.split(guard)),
                    None => text.push_str(part),
                }
                continue;
            }
            Event::End(TagEnd::TableCell) => cell_end = range.end,
            // The parser drops the cells that the header has no column for.
            Event::End(TagEnd::TableRow) => {
                let excess = source.get(cell_end..range.end).unwrap_or_default();
                let excess = excess.trim_matches(|c: char| c == '|' || c.is_whitespace());
                if !excess.is_empty() {
                    visit(
                        Event::Text(unguard(excess.into(), guard)),
                        &source,
                        range.clone(),
                    );
                    visit(Event::End(TagEnd::TableCell), &source, range.clone());
                }
            }
            _ => {}
        }
        if let Some(marks) = literal_marks(&event, &source, &range) {
            text.push_str(marks);
            continue;
        }
        if !text.is_empty() {
            visit(Event::Text(text.as_str().into()), &source, range.clone());
            text.clear();
        }
        let event = unguard_event(event, guard);
        visit(event, &source, range);
    }
}

/// Writes LF for each CR that ends a line by itself, which parsers and platforms read unevenly.
pub(crate) fn replace_lone_crs(text: &str) -> Cow<'_, str> {
    let is_lone = |at: usize| !text[at + 1..].starts_with('\n');
    if !memchr::memchr_iter(b'\r', text.as_bytes()).any(is_lone) {
        return text.into();
    }
    let replace = |(at, c)| if c == '\r' && is_lone(at) { '\n' } else { c };
    text.char_indices().map(replace).collect()
}

/// The marks of the emphasis that `event` starts or ends, if they are arithmetic or part of a path.
/// CommonMark would make `234` of `2*3*4`, and `init.py` of `__init__.py`.
fn literal_marks<'a>(event: &Event<'_>, source: &'a str, range: &Range<usize>) -> Option<&'a str> {
    let len = match event {
        Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => 1,
        Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
        _ => return None,
    };
    let (before, after) = (source.get(..range.start)?, source.get(range.end..)?);
    let (marks, rest) = source.get(range.clone())?.split_at_checked(len)?;
    let inner = rest.strip_suffix(marks)?;
    let is_between_operands = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == ')')
        && after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '(');
    let is_literal = match marks {
        "*" => is_between_operands || (before.ends_with('/') && inner.ends_with('/')),
        // Letters alone are more likely the bold part of a word.
        "**" => is_between_operands && !inner.chars().all(char::is_alphabetic),
        _ => {
            let is_folder = before.ends_with('/') && after.starts_with('/');
            let is_file = matches!(after.as_bytes(), [b'.', b'a'..=b'z', ..]);
            (is_folder || is_file) && !inner.contains(char::is_whitespace)
        }
    };
    is_literal.then_some(marks)
}

/// `markdown` with its guards, and the character used for them if there are any.
fn guarded(markdown: &str) -> (Cow<'_, str>, Option<char>) {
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
    // A guard takes the place of the punctuation that would keep `**` from closing or opening.
    for (at, marks) in markdown.match_indices("**") {
        let end = at + marks.len();
        if let Some(before) = markdown[..at].chars().next_back()
            && let Some(after) = markdown[end..].chars().next()
            && runs_on(before, after)
        {
            places.push(if is_in_word(before) { end } else { at });
        }
    }
    if places.is_empty() {
        return (markdown.into(), None);
    }
    places.sort_unstable();
    let unused = GUARDS.into_iter().find(|&guard| !markdown.contains(guard));
    let guard = unused.unwrap_or(*GUARDS.start());
    let mut guarded = String::with_capacity(markdown.len() + places.len() * guard.len_utf8());
    let mut done = 0;
    for at in places {
        guarded.push_str(&markdown[done..at]);
        guarded.push(guard);
        done = at;
    }
    guarded.push_str(&markdown[done..]);
    (guarded.into(), Some(guard))
}

fn unguard_event(mut event: Event<'_>, guard: Option<char>) -> Event<'_> {
    if let Event::Code(text)
    | Event::Start(
        Tag::Link { dest_url: text, .. }
        | Tag::Image { dest_url: text, .. }
        | Tag::CodeBlock(CodeBlockKind::Fenced(text)),
    ) = &mut event
    {
        *text = unguard(std::mem::replace(text, "".into()), guard);
    }
    event
}

fn unguard(text: CowStr<'_>, guard: Option<char>) -> CowStr<'_> {
    match guard {
        Some(guard) if text.contains(guard) => text.replace(guard, "").into(),
        _ => text,
    }
}
