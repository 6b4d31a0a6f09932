use std::ops::Range;

use super::{
    marks::{self, ZERO_WIDTH_SPACE},
    style::{Emphasis, Style},
    url,
};

/// Discord's subset of Markdown.
#[derive(Debug)]
pub(super) struct Discord;

impl Style for Discord {
    fn text(&self, out: &mut String, text: &str) {
        // Discord would take a backslash in an address as part of it. It links none without a scheme.
        let mut done = 0;
        for address in url::bare_urls(text).filter(|it| text[it.start..].starts_with("http")) {
            push_escaped(out, text, done..address.start);
            done = address.end;
            for c in text[address].chars() {
                push_disarmed(out, c);
            }
        }
        push_escaped(out, text, done..text.len());
    }

    fn italic_prose(&self, out: &mut String, text: &str) {
        // Italics cannot hold a bare star, even between spaces.
        for (index, part) in text.split(" *").enumerate() {
            out.push_str(if index > 0 { " \\*" } else { "" });
            self.prose(out, part);
        }
    }

    fn emphasis(&self, emphasis: Emphasis) -> [&'static str; 2] {
        match emphasis {
            Emphasis::Bold => ["**"; 2],
            Emphasis::Italic => ["*"; 2],
            Emphasis::Strike => ["~~"; 2],
        }
    }

    fn code(&self, out: &mut String, code: &str) {
        marks::code_span(out, code, "``");
    }

    fn code_block(&self, out: &mut String, language: &str, code: &str) {
        marks::fenced(out, language, code);
    }

    fn link(&self, url: &str) -> Option<[String; 2]> {
        let mut close = String::from("](");
        let url = url.replace("@everyone", "%40everyone");
        url::push_encoded(&mut close, &url.replace("@here", "%40here"), "<>()`\\");
        close.push(')');
        Some(["[".into(), close])
    }

    fn heading(&self, level: usize) -> Option<&'static str> {
        ["# ", "## ", "### "].get(level - 1).copied()
    }

    fn nests_code_blocks(&self) -> bool {
        true
    }

    fn bullet(&self) -> &'static str {
        "- "
    }
}

/// Writes a part of `text`, with a backslash wherever Discord would otherwise see markup.
fn push_escaped(out: &mut String, text: &str, part: Range<usize>) {
    for (at, c) in text[part.clone()].char_indices() {
        if c == ' ' || c.is_ascii_alphabetic() || !c.is_ascii() {
            push_disarmed(out, c);
            continue;
        }
        let at = part.start + at;
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let between = |class: fn(char) -> bool| before.ends_with(class) && after.starts_with(class);
        let starts_line = |before: &str| {
            let before = before.trim_end_matches(' ');
            before.is_empty() || before.ends_with('\n')
        };
        let ends_word = after.is_empty() || after.starts_with(char::is_whitespace);
        let is_markup = match c {
            '`' => true,
            '\\' => !after.starts_with(|c: char| c.is_ascii_alphanumeric()),
            '*' => starts_line(out) || !between(char::is_whitespace),
            // To Discord, only ASCII makes a word.
            '_' => !between(|c| c.is_ascii_alphanumeric()),
            '~' | '|' => after.is_empty() || after.starts_with(c) || out.ends_with(c),
            ']' => after.starts_with('('),
            '<' => {
                after.is_empty() || after.starts_with(['@', '#', '/']) || starts_with_scheme(after)
            }
            '>' => starts_line(out),
            '#' | '-' | '+' => starts_line(out) && (ends_word || after.starts_with([c, '#'])),
            '.' | ')' => {
                let digits = out.trim_end_matches(|c: char| c.is_ascii_digit());
                ends_word && digits.len() < out.len() && starts_line(digits)
            }
            _ => false,
        };
        if is_markup {
            out.push('\\');
        }
        push_disarmed(out, c);
    }
}

/// After a `<`, a name and a colon begin an emoji, a time or an address, which runs to the next `>`.
fn starts_with_scheme(text: &str) -> bool {
    const LONGEST_SCHEME: usize = 32;
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"+.-".contains(byte);
    let mut start = text.bytes().take(LONGEST_SCHEME + 1);
    start.find(|byte| !is_in_name(byte)) == Some(b':')
}

/// Writes `c`, after breaking any mention that it would complete. A backslash would
/// change how the mention looks, but not whether it notifies.
#[inline]
fn push_disarmed(out: &mut String, c: char) {
    out.push(c);
    let after_at = match c {
        'e' if out.ends_with("@everyone") => "everyone".len(),
        'e' if out.ends_with("@here") => "here".len(),
        '0'..='9' | '!' | '&' if out[..out.len() - 1].ends_with("<@") => 1,
        _ => return,
    };
    out.insert(out.len() - after_at, ZERO_WIDTH_SPACE);
}
