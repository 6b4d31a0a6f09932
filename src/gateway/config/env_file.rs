//! Reads a `.env` file without changing a value in silence, or quoting one in an error.
//!
//! Nothing is expanded, since a secret may hold a `$`.

use std::{
    collections::BTreeMap,
    iter,
    path::{Path, PathBuf},
};

use super::{ConfigError, text::read_text};

const REFERENCE: &str = "refers to a variable or a command, and this file expands nothing; write \
    the value itself, or use single quotes if these characters are the value";
const NOT_CLOSED: &str = "has a quote that is not closed";
const AFTER_QUOTE: &str = "has text after its closing quote; remove that, or use the other kind of \
    quotes if the value holds one. A comment needs a space before its `#`";
const UNKNOWN_ESCAPE: &str = "has an unknown `\\` escape; single quotes keep a backslash as it is";
const CURLY_QUOTES: &str = "is in curly quotes; use straight ones, or none";

#[derive(Default)]
pub(super) struct EnvFile {
    pub(super) path: PathBuf,
    pub(super) entries: BTreeMap<String, Entry>,
    /// What could not be read, and belongs to no variable.
    pub(super) unread: Vec<ConfigError>,
}

pub(super) struct Entry {
    pub(super) line: usize,
    /// As it was written, if it has a problem.
    pub(super) value: String,
    pub(super) problem: Option<&'static str>,
    /// An earlier line that gave it another value.
    pub(super) replaces: Option<usize>,
}

impl EnvFile {
    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path).map_err(|error| error.in_file(Some(path)))?;
        Ok(Self::parse(path, &text))
    }

    fn parse(path: &Path, text: &str) -> Self {
        let mut file = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        let lines: Vec<_> = text.lines().collect();
        let mut number = 0;
        while let Some(line) = lines.get(number) {
            number += 1;
            if line.trim().is_empty() || line.trim_start().starts_with('#') {
                continue;
            }
            let Some((name, written)) = assignment(line) else {
                let problem = format!("line {number}: expected `NAME=value`, so it is skipped");
                let error = ConfigError::new(problem).in_file(Some(path));
                file.unread.push(error);
                continue;
            };
            let (value, more_lines) = value_of(written, &lines[number..]);
            let mut entry = Entry {
                line: number,
                problem: value.as_ref().err().copied(),
                value: value.unwrap_or_else(|_| written.to_owned()),
                replaces: None,
            };
            let earlier = file.entries.get(name);
            let earlier = earlier.filter(|it| !it.value.is_empty() && it.value != entry.value);
            entry.replaces = earlier.map(|it| it.line);
            file.entries.insert(name.to_owned(), entry);
            number += more_lines;
        }
        file
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (before, written) = line.split_once('=')?;
    let name = match before.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return None,
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    name.chars().all(is_plain).then_some((name, written))
}

type Parsed = Result<String, &'static str>;

/// The value that starts with `written`, and how many of the `next` lines it takes.
fn value_of(written: &str, next: &[&str]) -> (Parsed, usize) {
    let start = written.trim_start();
    let Some(quote) = start.chars().next().filter(|c| "'\"".contains(*c)) else {
        return (unquoted(written), 0);
    };
    let mut inside = String::new();
    for (taken, line) in iter::once(&start[1..])
        .chain(next.iter().copied())
        .enumerate()
    {
        let Some(end) = closing_quote(line, quote) else {
            inside.extend([line, "\n"]);
            continue;
        };
        inside += &line[..end];
        return match (without_comment(&line[end + 1..]), taken) {
            ("", _) if quote == '\'' => (Ok(inside), taken),
            ("", _) => (unescaped(&inside), taken),
            (_, 0) => (Err(AFTER_QUOTE), 0),
            // That quote opens a later variable's value.
            _ => break,
        };
    }
    (Err(NOT_CLOSED), 0)
}

fn closing_quote(line: &str, quote: char) -> Option<usize> {
    let mut characters = line.char_indices();
    loop {
        match characters.next()? {
            (at, found) if found == quote => return Some(at),
            (_, '\\') if quote == '"' => _ = characters.next(),
            _ => {}
        }
    }
}

fn without_comment(text: &str) -> &str {
    let is_comment = |(at, _): &(usize, &str)| text[..*at].ends_with(char::is_whitespace);
    let comment = text.match_indices('#').find(is_comment);
    text[..comment.map_or(text.len(), |(at, _)| at)].trim()
}

fn unquoted(written: &str) -> Parsed {
    match without_comment(written) {
        value if has_reference(value) => Err(REFERENCE),
        value if value.starts_with(['“', '‘', '„']) => Err(CURLY_QUOTES),
        value => Ok(value.to_owned()),
    }
}

/// The value of what stands between double quotes.
fn unescaped(inside: &str) -> Parsed {
    if has_reference(inside) {
        return Err(REFERENCE);
    }
    let (mut value, mut characters) = (String::new(), inside.chars());
    while let Some(character) = characters.next() {
        value.push(match character {
            '\\' => match characters.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some(plain @ ('"' | '\'' | '\\' | '$')) => plain,
                _ => return Err(UNKNOWN_ESCAPE),
            },
            plain => plain,
        });
    }
    Ok(value)
}

/// Whether it holds `${NAME}`, or is `$NAME`, `$NAME/path` or `$(command)`.
fn has_reference(value: &str) -> bool {
    let is_braced = |(at, _): (usize, &str)| !value[..at].ends_with('\\');
    let is_bare = |rest: &str| {
        let name = rest.split('/').next().unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        let is_name = name.starts_with(char::is_uppercase) && name.chars().all(is_plain);
        is_name || (rest.starts_with('(') && rest.ends_with(')'))
    };
    let closed = &value[..value.rfind('}').unwrap_or(0)];
    closed.match_indices("${").any(is_braced) || value.strip_prefix('$').is_some_and(is_bare)
}
