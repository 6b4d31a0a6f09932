//! Finds where a PDF's objects and operations start and end, without parsing them.

use std::{iter, ops::Range, str::FromStr};

use lopdf::ObjectId;

pub(super) fn find(data: &[u8], word: &[u8]) -> Option<usize> {
    data.windows(word.len()).position(|it| it == word)
}

pub(super) fn number<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

fn is_space(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || *byte == 0
}

fn is_regular(byte: &u8) -> bool {
    !is_space(byte) && !b"()<>[]{}/%".contains(byte)
}

/// The next `12 0 obj` from `from` on, and where it ends.
pub(super) fn header(data: &[u8], mut from: usize) -> Option<(ObjectId, usize)> {
    fn last_number<T: FromStr>(data: &[u8]) -> Option<(&[u8], T)> {
        let data = data.trim_ascii_end();
        let digits = data.iter().rev().take_while(|it| it.is_ascii_digit());
        let (before, digits) = data.split_at(data.len() - digits.count());
        Some((before, number(digits)?))
    }
    loop {
        let at = from + find(&data[from..], b"obj")?;
        if let Some((before, generation)) = last_number(&data[from..at])
            && let Some((_, number)) = last_number(before)
        {
            return Some(((number, generation), at + 3));
        }
        from = at + 3;
    }
}

/// The next number or keyword from `at` on. Names, strings and comments are passed over.
pub(super) fn word(data: &[u8], mut at: usize) -> Option<Range<usize>> {
    let run = |at: usize, goes_on: fn(&u8) -> bool| {
        at + data[at..].iter().take_while(|it| goes_on(it)).count()
    };
    let mut depth = 0_usize;
    loop {
        let (start, byte) = (at, data.get(at)?);
        at += 1;
        match byte {
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            b'\\' if depth > 0 => at += 1,
            _ if depth > 0 => {}
            b'%' => at = run(at, |it| !b"\r\n".contains(it)),
            b'/' => at = run(at, is_regular),
            b'<' if data.get(at) == Some(&b'<') => at += 1,
            b'<' => at = run(at, |it| *it != b'>'),
            _ if is_regular(byte) => return Some(start..run(at, is_regular)),
            _ => {}
        }
    }
}

pub(super) fn words(data: &[u8]) -> impl Iterator<Item = Range<usize>> {
    iter::successors(word(data, 0), |last| word(data, last.end))
}

/// Takes one operation off a page's content. An inline image comes without its data.
pub(super) fn operation<'a>(content: &mut &'a [u8]) -> &'a [u8] {
    let data = *content;
    let operator = words(data).find(|it| match &data[it.clone()] {
        b"true" | b"false" | b"null" | b"R" | b"BI" => false,
        word => (word.iter()).any(|it| it.is_ascii_alphabetic() || b"'\"".contains(it)),
    });
    let operator = operator.unwrap_or(data.len()..data.len());
    *content = &data[operator.end..];
    if !data[operator.clone()].starts_with(b"ID") {
        return &data[..operator.end];
    }
    let is_end =
        |it: &[u8]| (is_space(&it[0]) || it[0] == b'>') && it[1..3] == *b"EI" && is_space(&it[3]);
    let end = content.windows(4).position(is_end);
    *content = &content[end.map_or(content.len(), |at| at + 3)..];
    b"BI ID  EI"
}
