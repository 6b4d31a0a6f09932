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

pub(super) fn trim_start(data: &[u8]) -> &[u8] {
    &data[data.iter().take_while(|it| is_space(it)).count()..]
}

pub(super) fn trim_end(data: &[u8]) -> &[u8] {
    &data[..data.len() - data.iter().rev().take_while(|it| is_space(it)).count()]
}

/// Whether an object can start after `before`. A string may have words that look like a header.
fn is_between_objects(before: &[u8]) -> bool {
    let text = trim_end(before);
    let starts_line = before[text.len()..].iter().any(|it| b"\r\n".contains(it));
    starts_line || text.ends_with(b"endobj") || text.ends_with(b"%%EOF")
}

/// The next `12 0 obj` from `from` on, and where it ends.
pub(super) fn header(data: &[u8], mut from: usize) -> Option<(ObjectId, usize)> {
    fn last_number<T: FromStr>(data: &[u8]) -> Option<(&[u8], T)> {
        let data = data.trim_ascii_end();
        let digits = data.iter().rev().take_while(|it| it.is_ascii_digit());
        let (before, digits) = data.split_at(data.len() - digits.count());
        Some((before, number(digits)?))
    }
    let starts_value = |it: &u8| it.is_ascii_digit() || !(is_regular(it) || *it == b')');
    // The first may be on the line of the file's own header.
    let is_first = from == 0;
    loop {
        let at = from + find(&data[from..], b"obj")?;
        if let Some((before, generation)) = last_number(&data[from..at])
            && let Some((before, number)) = last_number(before)
            && data.get(at + 3).is_none_or(starts_value)
            && (is_first || is_between_objects(&data[..from + before.len()]))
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

/// Takes one operation off a page's content. An inline image comes without its data, and is `None`
/// if it has no end.
pub(super) fn operation<'a>(content: &mut &'a [u8]) -> Option<&'a [u8]> {
    let data = *content;
    let operator = words(data).find(|it| match &data[it.clone()] {
        b"true" | b"false" | b"null" | b"R" | b"BI" => false,
        word => (word.iter()).any(|it| it.is_ascii_alphabetic() || b"'\"".contains(it)),
    });
    let operator = operator.unwrap_or(data.len()..data.len());
    *content = &data[operator.end..];
    if !data[operator.clone()].starts_with(b"ID") {
        return Some(&data[..operator.end]);
    }
    let end = (operator.end..data.len()).find(|at| ends_image(&data[*at..]))?;
    *content = &data[end + 3..];
    Some(b"BI ID  EI")
}

/// Whether `data` starts with the last byte before an image's `EI`. Pixels can spell that word too.
fn ends_image(data: &[u8]) -> bool {
    match data {
        [last, b'E', b'I', rest @ ..] if rest.first().is_none_or(is_space) => {
            let restores = match trim_start(rest) {
                [b'Q', rest @ ..] => !rest.first().is_some_and(is_regular),
                rest => rest.is_empty(),
            };
            is_space(last) || *last == b'>' || restores
        }
        _ => false,
    }
}
