//! Overwrites the providers' keys in a response with stars, so that its length stays the same.
//!
//! [`Secrets`](crate::message::Secrets) is for logs, and hides whatever may be a key. A caller matches
//! the wording of errors, so this leaves every other byte alone.

use std::{collections::HashSet, mem, ops::Range, sync::LazyLock};

use bytes::{Bytes, BytesMut};
use memchr::{memmem, memrchr2};

use crate::message::Credential;

/// A shorter key is a placeholder, such as `none`.
const SHORTEST_KEY: usize = 5;
/// A shorter key may be a word, such as `ollama`, so it is masked only in errors.
const SHORTEST_IN_ANSWER: usize = 12;
/// In an error, this many bytes of a key in a row count as a quotation of it.
const FRAGMENT: usize = 16;
/// The most bytes that are held while a line has not ended.
const MAX_HELD: usize = 64 << 10;

static ERROR: LazyLock<memmem::Finder<'_>> = LazyLock::new(|| memmem::Finder::new("error"));

/// Masks a body as it passes. A key may be split between frames, so it holds back an unfinished line.
#[derive(Default)]
pub(super) struct Masker {
    keys: Vec<Credential>,
    is_error: bool,
    in_error_event: bool,
    /// A line feed that comes next ends the same line, and is no blank one.
    ends_in_return: bool,
    held: BytesMut,
}

impl Masker {
    /// `is_error` says that the whole body is an error.
    pub(super) fn new(mut keys: Vec<Credential>, is_error: bool) -> Self {
        keys.retain(|key| secret(key).len() >= SHORTEST_KEY);
        Self {
            keys,
            is_error,
            ..Self::default()
        }
    }

    pub(super) fn finds_key_in(&self, text: &[u8]) -> bool {
        let mut keys = self.keys.iter();
        keys.any(|key| memmem::find(text, secret(key)).is_some())
    }

    pub(super) fn held(&self) -> usize {
        self.held.len()
    }

    /// Takes the next bytes, and gives those that may be sent now.
    pub(super) fn push(&mut self, data: Bytes, is_last: bool) -> Bytes {
        if self.keys.is_empty() {
            return data;
        }
        let unfinished = match memrchr2(b'\n', b'\r', &data) {
            _ if is_last => 0,
            Some(end) => data.len() - end - 1,
            None => self.held.len() + data.len(),
        };
        if self.held.is_empty() && unfinished == 0 && !self.may_quote(&data) {
            return data;
        }
        self.held.extend_from_slice(&data);
        if unfinished <= MAX_HELD {
            let mut lines = self.held.split_to(self.held.len() - unfinished);
            self.mask(&mut lines);
            return lines.freeze();
        }
        // Only the start of a key at the very end is still in doubt.
        let mut all = self.held.split();
        self.mask(&mut all);
        let longest = self.keys.iter().map(|key| secret(key).len()).max();
        self.held = all.split_off(all.len().saturating_sub(longest.unwrap_or(0)));
        all.freeze()
    }

    fn may_quote(&self, text: &[u8]) -> bool {
        self.is_error
            || self.in_error_event
            || ERROR.find(text).is_some()
            || self.finds_key_in(text)
    }

    fn mask(&mut self, text: &mut [u8]) {
        if !self.may_quote(text) {
            return;
        }
        for line in text.split_inclusive_mut(|&byte| byte == b'\n') {
            let follows_return = mem::replace(&mut self.ends_in_return, line.ends_with(b"\r"));
            self.in_error_event = match line.trim_ascii() {
                _ if follows_return && line == b"\n" => continue,
                b"" => false,
                b"event: error" | b"event:error" => true,
                line if line.starts_with(b"error:") => true,
                line => self.in_error_event || (line.starts_with(b"data:") && holds_error(line)),
            };
            for key in self.keys.iter().map(secret) {
                let quoted = if self.is_error || self.in_error_event {
                    quotations(line, key)
                } else if key.len() >= SHORTEST_IN_ANSWER {
                    occurrences(line, key).collect()
                } else {
                    continue;
                };
                quoted.into_iter().for_each(|range| overwrite(line, range));
            }
        }
    }
}

fn secret(key: &Credential) -> &[u8] {
    key.expose().trim().as_bytes()
}

/// Whether JSON has `error` as a type, or as a field that is not null.
pub(super) fn holds_error(json: &[u8]) -> bool {
    ERROR.find_iter(json).any(|at| {
        let after = json[at..].strip_prefix(b"error\"");
        let Some((before, after)) = json[..at].strip_suffix(b"\"").zip(after) else {
            return false;
        };
        match after.trim_ascii_start().strip_prefix(b":") {
            Some(value) => !value.trim_ascii_start().starts_with(b"null"),
            None => (before.trim_ascii_end().strip_suffix(b":"))
                .is_some_and(|name| name.trim_ascii_end().ends_with(b"\"type\"")),
        }
    })
}

fn occurrences<'a>(text: &'a [u8], key: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text, key).map(|at| at..at + key.len())
}

/// Where `text` has the key, a long part of it, or its ends around a gap.
fn quotations(text: &[u8], key: &[u8]) -> Vec<Range<usize>> {
    let mut found: Vec<_> = if key.len() >= FRAGMENT {
        let fragments: HashSet<_> = key.windows(FRAGMENT).collect();
        (text.windows(FRAGMENT).enumerate())
            .filter(|(_, window)| fragments.contains(window))
            .map(|(at, _)| at..at + FRAGMENT)
            .collect()
    } else {
        let is_in_word = |range: &Range<usize>| {
            let neighbours = [text[..range.start].last(), text.get(range.end)];
            neighbours
                .into_iter()
                .flatten()
                .any(u8::is_ascii_alphabetic)
        };
        occurrences(text, key)
            .filter(|range| key.len() >= SHORTEST_IN_ANSWER || !is_in_word(range))
            .collect()
    };
    let mut end = 0;
    for run in text.chunk_by(|a, b| a == b) {
        let start = end;
        end += run.len();
        if !run.starts_with(b"***") && !run.starts_with(b"...") {
            continue;
        }
        let lengths = || (1..key.len().min(FRAGMENT)).rev();
        let head = lengths().find(|&length| text[..start].ends_with(&key[..length]));
        let tail = lengths().find(|&length| text[end..].starts_with(&key[key.len() - length..]));
        let (head, tail) = (head.unwrap_or(0), tail.unwrap_or(0));
        // Fewer could match by chance.
        if head >= 8 || tail >= 4 {
            found.push(start - head..end + tail);
        }
    }
    found
}

fn overwrite(text: &mut [u8], range: Range<usize>) {
    // A star after the backslash of an escape would not be JSON.
    let before = text[..range.start].iter().rev();
    let backslashes = before.take_while(|&&byte| byte == b'\\').count();
    text[range.start - backslashes % 2..range.end].fill(b'*');
}
