//! Markdown as chat replies use it: CommonMark with tables, strikethrough and formulas, in which
//! most HTML, and whatever only looks like markup, is ordinary text.

use std::{borrow::Cow, ops::Range};

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::{events::Events, guards::Guarded, inserts, outdent::outdent_lists};

/// How often the inserts that are not in prose are put back. Once is enough unless that itself
/// changes what is code.
const MAX_ROUNDS: usize = 3;

/// Parses `markdown`, and hands over each event with the source that was parsed and its range in
/// that. Neighbouring texts are joined.
pub(super) fn parse(markdown: &str, visit: impl FnMut(Event<'_>, &str, Range<usize>)) {
    let markdown = replace_lone_crs(markdown);
    let markdown = outdent_lists(&markdown);
    let mut inserts = inserts::find(&markdown);
    for _ in 0..MAX_ROUNDS {
        if inserts.is_empty() {
            break;
        }
        let guarded = Guarded::new(&markdown, &inserts);
        let events: Vec<_> = parser(&guarded.source).collect();
        let in_prose = in_prose(&events, &guarded.masks);
        if !in_prose.contains(&false) {
            return Events::new(&guarded, &inserts, visit).read(events);
        }
        let kept = inserts
            .into_iter()
            .zip(in_prose)
            .filter(|(_, is_kept)| *is_kept);
        inserts = kept.map(|(insert, _)| insert).collect();
    }
    let guarded = Guarded::new(&markdown, &[]);
    Events::new(&guarded, &[], visit).read(parser(&guarded.source));
}

fn parser(source: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    Parser::new_ext(source, options).into_offset_iter()
}

/// For each of `masks`, whether it is in text, and not in code or an address.
fn in_prose(events: &[(Event<'_>, Range<usize>)], masks: &[usize]) -> Vec<bool> {
    let mut found = vec![false; masks.len()];
    let mut is_verbatim = false;
    for (event, range) in events {
        match event {
            Event::Start(
                Tag::CodeBlock(_)
                | Tag::Link {
                    link_type: LinkType::Autolink | LinkType::Email,
                    ..
                },
            ) => is_verbatim = true,
            Event::End(TagEnd::CodeBlock | TagEnd::Link) => is_verbatim = false,
            Event::Text(text) if !is_verbatim && text.len() == range.len() => {
                let [first, end] =
                    [range.start, range.end].map(|at| masks.partition_point(|&mask| mask < at));
                found[first..end].fill(true);
            }
            _ => {}
        }
    }
    found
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
