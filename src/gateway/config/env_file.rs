//! Reads a `.env` file without changing a value in silence.
//!
//! dotenvy alone would expand `$` in a secret, drop the quotes inside one, and quote a bad line in
//! its error. So it gets only the values in quotes.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::ConfigError;

const DOLLAR: &str =
    "has a `$`, which is not expanded here; put the value in single quotes to keep it as it is";
const BAD_QUOTES: &str = "has a quote that is not closed, text after it, or an unknown `\\` escape";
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
    pub(super) fn parse(path: &Path, text: &str) -> Self {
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

/// The value that starts with `written`, and how many of the `next` lines it takes.
fn value_of(written: &str, next: &[&str]) -> (Result<String, &'static str>, usize) {
    let start = written.trim();
    let Some(quote) = start.chars().next().filter(|c| "'\"".contains(*c)) else {
        return (unquoted(written), 0);
    };
    if start[1..].contains(quote) {
        return (quoted(start), 0);
    }
    let Some(last) = next.iter().position(|line| line.contains(quote)) else {
        return (Err(BAD_QUOTES), 0);
    };
    match quoted(&format!("{start}\n{}", next[..=last].join("\n"))) {
        Err(BAD_QUOTES) => (Err(BAD_QUOTES), 0),
        value => (value, last + 1),
    }
}

fn unquoted(written: &str) -> Result<String, &'static str> {
    let is_comment = |(at, _): &(usize, &str)| written[..*at].ends_with(char::is_whitespace);
    let comment = written.match_indices('#').find(is_comment);
    match written[..comment.map_or(written.len(), |(at, _)| at)].trim() {
        value if value.contains('$') => Err(DOLLAR),
        value if value.starts_with(['“', '‘', '„']) => Err(CURLY_QUOTES),
        value => Ok(value.to_owned()),
    }
}

fn quoted(written: &str) -> Result<String, &'static str> {
    let parse = |written: &str| {
        let line = format!("VALUE={written}\n");
        let entries: Result<Vec<_>, _> = dotenvy::from_read_iter(line.as_bytes()).collect();
        match entries.as_deref() {
            Ok([(_, value)]) => Ok(value.clone()),
            _ => Err(BAD_QUOTES),
        }
    };
    // A `$` has expanded if the value differs from that with NUL, which no text has, in its place.
    let masked = parse(&written.replace("\\$", "\0").replace('$', "\0"))?;
    let value = parse(written).map_err(|_| DOLLAR)?;
    match masked.replace('\0', "$") == value.replace("\\$", "$") {
        true => Ok(value),
        false => Err(DOLLAR),
    }
}
