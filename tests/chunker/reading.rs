//! What a reader sees in Markdown, according to pulldown-cmark, and in Telegram's HTML.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const GUARD: char = '\u{FDD1}';

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Prose,
    Span,
    Block,
}

/// A character that is shown, and the byte of the source at which it stands.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    pub c: char,
    pub role: Role,
    pub at: usize,
    /// The start of the table that it is in, and whether it is in the header.
    pub table: Option<(usize, bool)>,
    /// The start of the block of code that it is in, and whether that has a fence.
    pub block: Option<(usize, bool)>,
}

pub struct Document {
    pub shown: Vec<Shown>,
    /// Each table, link and fence, with what any part of it may repeat: its header, address or
    /// language.
    pub repeats: Vec<(Range<usize>, String)>,
    /// Whether a table has backticks in cells past its last column, which are not shown.
    pub hides_code: bool,
}

/// Reads Markdown as the crate defines it, where HTML and link definitions are text. Entities are
/// left as they are, so that each character has a place in the source.
pub fn read_markdown(markdown: &str) -> Document {
    read(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    )
}

/// Discord has no tables.
pub fn read_discord(markdown: &str) -> Vec<Shown> {
    read(markdown, Options::ENABLE_STRIKETHROUGH).shown
}

fn read(markdown: &str, options: Options) -> Document {
    let (mut guarded, mut origins) = (String::new(), Vec::new());
    for (at, c) in markdown.char_indices() {
        let rest = &markdown[at + c.len_utf8()..];
        // CommonMark ends a line at a lone CR. In code, pulldown-cmark does not.
        let is_lone_cr = c == '\r' && !rest.starts_with('\n');
        guarded.push(if is_lone_cr { '\n' } else { c });
        let starts_tag = rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?#".contains(c));
        let starts_tag = starts_tag && !(c == '<' && starts_with_autolink(&markdown[at..]));
        if (matches!(c, '<' | '&') && starts_tag) || (c == ']' && rest.starts_with(':')) {
            guarded.push(GUARD);
        }
        origins.resize(guarded.len(), at);
    }
    // Without a line ending, pulldown-cmark overlooks a last line of code that is only spaces.
    if !guarded.ends_with('\n') {
        guarded.push('\n');
        origins.push(markdown.len().saturating_sub(1));
    }
    origins.push(markdown.len());

    let (mut cell_end, mut hides_code) = (0, false);
    let (mut shown, mut role, mut table) = (Vec::new(), Role::Prose, None);
    let (mut block, mut repeats, mut whole_table) = (None, Vec::new(), 0..0);
    for (event, range) in Parser::new_ext(&guarded, options).into_offset_iter() {
        let (text, role, mut at) = match &event {
            Event::Text(text) => (text, role, range.start),
            Event::Code(code) => {
                let content = guarded[range.clone()].trim_start_matches('`');
                (code, Role::Span, range.end - content.len())
            }
            other => {
                let source = origins[range.start]..origins[range.end];
                match other {
                    Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                        repeats.push((source, dest_url.to_string()));
                    }
                    Event::Start(Tag::CodeBlock(kind)) => {
                        (role, block) = (Role::Block, Some((source.start, kind.is_fenced())));
                        if let CodeBlockKind::Fenced(info) = kind {
                            repeats.push((source, info.to_string()));
                        }
                    }
                    Event::End(TagEnd::CodeBlock) => {
                        (role, block) = (Role::Prose, None);
                        let unended = |last: &&Shown| last.role == Role::Block && last.c != '\n';
                        let last = shown.last().filter(unended).copied();
                        shown.extend(last.map(|last| Shown { c: '\n', ..last }));
                    }
                    Event::Start(Tag::Table(_)) => {
                        (table, whole_table) = (Some((source.start, true)), source)
                    }
                    Event::Start(Tag::TableHead) => {
                        repeats.push((whole_table.clone(), guarded[range].to_owned()))
                    }
                    Event::End(TagEnd::TableHead) => table = table.map(|(at, _)| (at, false)),
                    Event::End(TagEnd::TableCell) => cell_end = range.end,
                    Event::End(TagEnd::TableRow) => {
                        let excess = guarded.get(cell_end..range.end).unwrap_or_default();
                        hides_code |= excess.contains('`');
                        repeats.push((source, excess.to_owned()));
                    }
                    Event::End(TagEnd::Table) => table = None,
                    _ => {}
                }
                continue;
            }
        };
        for c in text.chars().filter(|&c| c != GUARD) {
            let found = guarded[at..range.end]
                .find(c)
                .filter(|&skip| skip == 0 || c != ' ');
            at += found.unwrap_or(0);
            shown.push(Shown {
                c,
                role,
                at: origins[at],
                table,
                block,
            });
            at += found.map_or(0, |_| c.len_utf8());
        }
    }
    Document {
        shown,
        repeats,
        hides_code,
    }
}

fn starts_with_autolink(text: &str) -> bool {
    let tag = text
        .split_inclusive(['>', ' ', '\n'])
        .next()
        .unwrap_or_default();
    matches!(
        Parser::new(tag).nth(1),
        Some(Event::Start(Tag::Link { .. }))
    )
}

/// Reads HTML as Telegram does, and fails where Telegram would refuse it or act on it.
pub fn read_html(html: &str) -> Result<Vec<(char, Role)>, String> {
    let (mut shown, mut open, mut rest) = (Vec::new(), Vec::new(), html);
    while let Some(c) = rest.chars().next() {
        let role = match (open.contains(&"pre"), open.contains(&"code")) {
            (true, _) => Role::Block,
            (_, true) => Role::Span,
            _ => Role::Prose,
        };
        let entities = [("&lt;", '<'), ("&gt;", '>'), ("&amp;", '&')];
        if let Some((entity, c)) = entities
            .into_iter()
            .find(|(name, _)| rest.starts_with(name))
        {
            shown.push((c, role));
            rest = &rest[entity.len()..];
        } else if c == '<' {
            let (tag, after) = rest[1..].split_once('>').ok_or("a tag has no end")?;
            rest = after;
            if let Some(name) = tag.strip_prefix('/') {
                if open.pop() != Some(name) {
                    return Err(format!("<{tag}> closes nothing"));
                }
                continue;
            }
            let (name, attribute) = tag.split_once(' ').unwrap_or((tag, ""));
            let is_known = match name {
                "a" => attribute.to_ascii_lowercase().starts_with("href=\"http"),
                "code" => attribute.is_empty() || attribute.starts_with("class=\"language-"),
                _ => attribute.is_empty() && ["b", "i", "s", "pre", "blockquote"].contains(&name),
            };
            let may_nest = !open.contains(&name) && (role == Role::Prose || name == "code");
            if !is_known || !may_nest || ![0, 2].contains(&attribute.matches('"').count()) {
                return Err(format!("<{tag}> is not allowed inside {open:?}"));
            }
            open.push(name);
        } else if matches!(c, '>' | '&') {
            return Err(format!("a bare {c}"));
        } else {
            shown.push((c, role));
            rest = &rest[c.len_utf8()..];
        }
    }
    if open.is_empty() {
        Ok(shown)
    } else {
        Err(format!("{open:?} stay open"))
    }
}
