//! Telegram takes the markup out of a text, and lists it as entities. This puts back, as Markdown,
//! what changes the meaning. Bold, italics and underlining do not, and would break a command.

use std::{cmp::Reverse, iter::Peekable, ops::Range, vec};

use serde_json::Value;

use super::{content::Content, json::string, markdown};
use crate::channel::inbound::{items, without_commands};

/// Each level copies its text. No entity nests in its own kind, so a real text has fewer.
const DEEPEST: usize = 8;

/// In the order in which they nest when they cover the same words.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Quotation,
    Spoiler,
    Strikethrough,
    Link,
    Mention,
    DateTime,
    CodeBlock,
    Code,
}

struct Span<'a> {
    kind: Kind,
    bytes: Range<usize>,
    entity: &'a Value,
}

/// Adds `text` to `content`, and notes whom it mentions.
pub(super) fn read(text: &Value, entities: &Value, content: &mut Content) {
    let text = text.as_str().unwrap_or_default();
    let mut spans = Vec::new();
    for (bytes, entity) in located(text, items(entities)) {
        let kind = match entity["type"].as_str().unwrap_or_default() {
            "blockquote" | "expandable_blockquote" => Kind::Quotation,
            "spoiler" => Kind::Spoiler,
            "strikethrough" => Kind::Strikethrough,
            "text_link" => Kind::Link,
            "date_time" => Kind::DateTime,
            "pre" => Kind::CodeBlock,
            "code" => Kind::Code,
            "text_mention" => {
                content.mentioned_ids.extend(string(&entity["user"]["id"]));
                Kind::Mention
            }
            "mention" | "bot_command" => {
                content.note_mention(&text[bytes]);
                continue;
            }
            _ => continue,
        };
        spans.push(Span {
            kind,
            bytes,
            entity,
        });
    }
    spans.sort_by_key(|span| (span.bytes.start, Reverse(span.bytes.end), span.kind));
    let spans = spans.into_iter().peekable();
    content.push_line(&Writer { text, spans }.write(0..text.len(), 0, false));
}

/// The text under `key`, with the entities under `entities_key`.
pub(super) fn formatted(value: &Value, key: &str, entities_key: &str) -> Option<String> {
    let mut content = Content::default();
    read(&value[key], &value[entities_key], &mut content);
    Some(content.text).filter(|text| !text.is_empty())
}

/// Each entity that fits `text`, with the bytes that it covers. Telegram counts in UTF-16 units.
fn located<'a>(text: &str, entities: &'a [Value]) -> Vec<(Range<usize>, &'a Value)> {
    if entities.is_empty() {
        return Vec::new();
    }
    let units = |(at, c): (usize, char)| [Some(at), None].into_iter().take(c.len_utf16());
    let units = text.char_indices().flat_map(units);
    let offsets: Vec<_> = units.chain([Some(text.len())]).collect();
    let byte = |unit: u64| *offsets.get(usize::try_from(unit).ok()?)?;
    let locate = |entity: &'a Value| {
        let start = entity["offset"].as_u64()?;
        let end = start.checked_add(entity["length"].as_u64()?)?;
        (start < end).then_some((byte(start)?..byte(end)?, entity))
    };
    entities.iter().filter_map(locate).collect()
}

struct Writer<'a> {
    text: &'a str,
    spans: Peekable<vec::IntoIter<Span<'a>>>,
}

impl Writer<'_> {
    /// The text in `range`, with the spans that start in it. One that crosses another is skipped.
    ///
    /// Words that are quoted or struck out are `inert`: they are not the sender's orders.
    fn write(&mut self, range: Range<usize>, depth: usize, inert: bool) -> String {
        let text = self.text;
        let plain = |range: Range<usize>| match inert {
            true => without_commands(&text[range]),
            false => text[range].to_owned(),
        };
        let (mut written, mut done) = (String::new(), range.start);
        while let Some(span) = self.spans.next_if(|span| span.bytes.start < range.end) {
            if span.bytes.start < done || span.bytes.end > range.end || depth == DEEPEST {
                continue;
            }
            written += &plain(done..span.bytes.start);
            done = span.bytes.end;
            let is_block = matches!(span.kind, Kind::Quotation | Kind::CodeBlock);
            if is_block && !written.is_empty() && !written.ends_with('\n') {
                written.push('\n');
            }
            written += &self.marked(span, depth, inert);
            if is_block && done < range.end && !text[done..].starts_with('\n') {
                written.push('\n');
            }
        }
        written + &plain(done..range.end)
    }

    fn marked(&mut self, span: Span<'_>, depth: usize, inert: bool) -> String {
        let (raw, entity) = (&self.text[span.bytes.clone()], span.entity);
        let inert = inert || matches!(span.kind, Kind::Quotation | Kind::Strikethrough);
        let words = self.write(span.bytes, depth + 1, inert);
        match span.kind {
            Kind::Quotation => markdown::block_quote(&words),
            Kind::Spoiler => format!("||{words}||"),
            Kind::Strikethrough => format!("~~{words}~~"),
            Kind::Link => markdown::link(&words, &entity["url"]),
            Kind::Mention => markdown::mention(&words, &entity["user"]),
            Kind::DateTime => markdown::date_time(&words, &entity["unix_time"]),
            Kind::CodeBlock => markdown::code_block(raw, &entity["language"]),
            Kind::Code => markdown::code_span(raw),
        }
    }
}
