//! What a reader sees in Markdown, according to pulldown-cmark, and in Telegram's HTML.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use unicode_general_category::get_general_category;
use unicode_script::{Script, UnicodeScript};
use unicode_width::UnicodeWidthChar;

use super::formulas::{clear_formulas, has_doubtful_formula};

const GITHUB: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH);
const GUARD: char = '\u{10FFFF}';

/// Stands for each mark in a formula. It is punctuation with no meaning.
pub const INERT: char = '%';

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
    /// The start of the block of code that it is in.
    pub block: Option<usize>,
    /// Whether it is whitespace for which no piece has room.
    pub may_go: bool,
    /// Whether it ends a line of code that is not blank.
    pub ends_code: bool,
    /// Whether it is in a formula, and not in code.
    pub in_formula: bool,
}

pub struct Document {
    pub shown: Vec<Shown>,
    /// Each link and fence, with what any part of it may repeat: its address or language.
    pub repeats: Vec<(Range<usize>, String)>,
    /// Each table, with the header that each of its records may repeat.
    pub headers: Vec<(Range<usize>, String)>,
    /// The rows that have backticks in cells past the table's last column, which are not shown.
    pub hidden_code: Vec<Range<usize>>,
    /// The digits of the items' numbers, with their places.
    pub numbers: Vec<(usize, char)>,
}

/// Reads Markdown as the crate defines it, where HTML and link definitions are text. Entities are
/// left as they are, so that each character has a place in the source.
pub fn read_markdown(markdown: &str) -> Document {
    read(markdown, GITHUB, false)
}

/// The same, but that `**` needs no space where Chinese, Japanese, Korean or Thai runs on.
pub fn read_for_a_platform(markdown: &str) -> Document {
    read(markdown, GITHUB, true)
}

/// Whether the reading can be trusted. pulldown-cmark overlooks a backslash that starts a line in
/// the title of a link, and one before a pipe in an autolink in a table. Nor does it know a price
/// from a formula, or an indented list from code.
pub fn is_readable(markdown: &str) -> bool {
    let mut prose = markdown.to_owned();
    for formula in clear_formulas(markdown).into_iter().rev() {
        prose.replace_range(formula, "$");
    }
    let after_link = prose.split_once("](").map_or("", |(_, rest)| rest);
    let starts_with_escape = |line: &str| {
        let content = line.trim_start_matches([' ', '\t', '>']).strip_prefix('\\');
        content.is_some_and(|rest| rest.starts_with(['"', '\'', '(', ')', '\\']))
    };
    let has_escaped_pipe = |(at, _)| {
        let rest = &markdown[at..];
        starts_with_autolink(rest) && rest.split('>').take(1).any(|url| url.contains("\\|"))
    };
    !markdown.contains(GUARD)
        && !has_doubtful_formula(markdown)
        && !has_list_for_code(markdown)
        && !markdown.match_indices('<').any(has_escaped_pipe)
        && !after_link
            .split(['\r', '\n'])
            .skip(1)
            .any(starts_with_escape)
}

/// Whether an indented block of code starts like a list, and may have bold text.
fn has_list_for_code(markdown: &str) -> bool {
    let is_marker = |c: char| "-+*".contains(c) || c.is_ascii_digit();
    Parser::new(markdown)
        .into_offset_iter()
        .any(|(event, range)| {
            event == Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
                && markdown[range.clone()].trim_start().starts_with(is_marker)
                && markdown[range].contains(" **")
        })
}

/// Discord has no tables, and no indented code.
pub fn read_discord(markdown: &str) -> Vec<Shown> {
    read(
        markdown.trim_start_matches([' ', '\t']),
        Options::ENABLE_STRIKETHROUGH,
        true,
    )
    .shown
}

fn read(markdown: &str, options: Options, runs_on: bool) -> Document {
    let (mut guarded, mut origins) = (String::new(), Vec::new());
    // Discord knows no formulas.
    let formulas = clear_formulas(if options == GITHUB { markdown } else { "" });
    let in_formula = |at: usize| {
        let next = formulas.partition_point(|formula| formula.end <= at);
        formulas.get(next).is_some_and(|it| it.contains(&at))
    };
    for (at, c) in markdown.char_indices() {
        let rest = &markdown[at + c.len_utf8()..];
        // Where pulldown-cmark departs from CommonMark, it gets what it reads rightly.
        let (is_feed, marks) = (matches!(c, '\x0b' | '\x0c'), ['*', '_', '~']);
        if is_feed && !markdown[..at].ends_with(marks) {
            guarded.push(GUARD);
        }
        guarded.push(match c {
            '\r' if !rest.starts_with('\n') => '\n',
            '\t' if follows_closer(&markdown[..at]) && ends_line(rest) => ' ',
            c if c.is_ascii_punctuation() && c != '>' && in_formula(at) => INERT,
            c => c,
        });
        let starts_tag = rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?#".contains(c));
        let starts_tag = starts_tag && !(c == '<' && starts_with_autolink(&markdown[at..]));
        let is_no_space = is_feed && !rest.starts_with(marks);
        if (matches!(c, '<' | '&') && starts_tag)
            || (c == ']' && rest.starts_with(':'))
            || is_no_space
        {
            guarded.push(GUARD);
        }
        if runs_on && parts_bold_from_punctuation(markdown.split_at(at + c.len_utf8())) {
            guarded.push(GUARD);
        }
        origins.resize(guarded.len(), at);
    }
    // Without a line ending, pulldown-cmark overlooks a last line of code that is only spaces.
    if !guarded.ends_with('\n') {
        guarded.push('\n');
        origins.push(origins.last().copied().unwrap_or(0));
    }
    origins.push(markdown.len());

    let (mut cell_end, mut hidden_code, mut numbers) = (0, Vec::new(), Vec::new());
    let (mut shown, mut role, mut table) = (Vec::new(), Role::Prose, None);
    let mut headers = Vec::new();
    let (mut block, mut repeats, mut whole_table) = (None, Vec::new(), 0..0);
    for (event, range) in Parser::new_ext(&guarded, options).into_offset_iter() {
        let (text, role, mut at) = match &event {
            // A backslash that breaks the line at the end of a label is taken for text.
            Event::Text(text) if &**text == "\\" && guarded[range.clone()].ends_with('\n') => {
                continue;
            }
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
                    Event::Start(Tag::CodeBlock(kind)) if kind.is_fenced() || options == GITHUB => {
                        (role, block) = (Role::Block, Some(source.start));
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
                    Event::Start(Tag::Item) => {
                        let marker = markdown[source.start..]
                            .char_indices()
                            .skip_while(|(_, c)| c.is_whitespace());
                        let digits = marker.take_while(|(_, c)| c.is_ascii_digit());
                        numbers.extend(digits.map(|(at, c)| (source.start + at, c)));
                    }
                    Event::Start(Tag::Table(_)) => {
                        (table, whole_table) = (Some((source.start, true)), source)
                    }
                    Event::Start(Tag::TableHead) => {
                        headers.push((whole_table.clone(), guarded[range].to_owned()))
                    }
                    Event::End(TagEnd::TableHead) => table = table.map(|(at, _)| (at, false)),
                    Event::End(TagEnd::TableCell) => cell_end = range.end,
                    Event::End(TagEnd::TableRow) => {
                        let excess = guarded.get(cell_end..range.end).unwrap_or_default();
                        hidden_code.extend(excess.contains('`').then(|| source.clone()));
                        repeats.push((source, excess.to_owned()));
                    }
                    Event::End(TagEnd::Table) => table = None,
                    _ => {}
                }
                continue;
            }
        };
        for c in text.chars().filter(|&c| c != GUARD) {
            at = range.end - guarded[at..range.end].trim_start_matches(GUARD).len();
            let found = guarded[at..range.end]
                .find(c)
                .filter(|&skip| skip == 0 || c != ' ');
            at += found.unwrap_or(0);
            let in_formula = in_formula(origins[at]);
            shown.push(Shown {
                c: match c {
                    INERT if in_formula => char::from(markdown.as_bytes()[origins[at]]),
                    c => c,
                },
                in_formula: in_formula && role == Role::Prose,
                role,
                at: origins[at],
                table,
                block,
                may_go: false,
                ends_code: false,
            });
            at += found.map_or(0, |_| c.len_utf8());
        }
    }
    Document {
        shown,
        repeats,
        headers,
        hidden_code,
        numbers,
    }
}

/// Whether punctuation is on one side, and on the other `**` and then a word, in a script that
/// runs on or after a colon.
fn parts_bold_from_punctuation((before, after): (&str, &str)) -> bool {
    let sides = match (before.strip_suffix("**"), after.strip_prefix("**")) {
        (Some(before), None) => after.chars().next().zip(before.chars().next_back()),
        (None, Some(after)) => before.chars().next_back().zip(after.chars().next()),
        _ => None,
    };
    // Only before punctuation does a star that follows a letter open nothing.
    let is_punctuation = |c: char| {
        let probe = format!("a*{c}a*");
        !Parser::new(&probe).any(|event| event == Event::Start(Tag::Emphasis))
    };
    sides.is_some_and(|(mark, word)| {
        let is_plain = |c: char| !c.is_whitespace() && !"*_~\\|>".contains(c);
        let ends_label = before.ends_with(':') && after.starts_with("**");
        (ends_label || takes_no_spaces(mark) || takes_no_spaces(word))
            && is_plain(mark)
            && is_plain(word)
            && is_punctuation(mark)
            && !is_punctuation(word)
    })
}

/// Whether `c` belongs to Chinese, Japanese, Korean or Thai, by Unicode's properties.
fn takes_no_spaces(c: char) -> bool {
    use Script::{Bopomofo, Han, Hangul, Hiragana, Katakana, Thai};
    let scripts = [Bopomofo, Han, Hangul, Hiragana, Katakana, Thai];
    // The full-width marks and the like are of no script. Emoji are wide too, but are `So`.
    let is_full_width = c.width() == Some(2)
        && !matches!(get_general_category(c).abbreviation(), "So" | "Sk" | "Cn");
    scripts.contains(&c.script()) || is_full_width
}

fn follows_closer(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    before.ends_with("```") || before.ends_with("~~~") || before.ends_with('#')
}

fn ends_line(rest: &str) -> bool {
    let rest = rest.trim_start_matches([' ', '\t']);
    rest.is_empty() || rest.starts_with(['\r', '\n'])
}

pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || "\u{200B}\u{200E}\u{200F}\u{2060}\u{FEFF}".contains(c)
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

pub fn read_slack(text: &str) -> String {
    let text = text.replace("&lt;", "<").replace("&gt;", ">");
    text.replace("&amp;", "&")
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
