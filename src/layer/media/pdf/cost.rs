//! The most memory that lopdf can take to parse some bytes.
//!
//! Strings and comments are counted like all else, so nothing can hide in what only looks like one.

/// A value is 120 bytes, in a list that doubles and is copied as it grows.
const VALUE: usize = 448;
/// An array or a dictionary starts with room for four values.
const LIST: usize = 640;
const BYTE: usize = 6;

/// For objects, or for the operations of a page.
pub(super) fn of_objects(source: &[u8]) -> usize {
    let (mut cost, mut previous) = (LIST, b' ');
    for &byte in source {
        let starts = match (previous, byte) {
            (_, b'[') => VALUE + LIST,
            (b'<', b'<') => LIST,
            (_, b'/' | b'(' | b'<' | b'+' | b'-' | b'.') => VALUE,
            (b'n', b'u') | (b't', b'r') | (b'f', b'a') => VALUE,
            (b'0'..=b'9' | b'A'..=b'F' | b'<' | b'+' | b'-' | b'.', _) => 0,
            (_, b'0'..=b'9') => VALUE,
            _ => 0,
        };
        (cost, previous) = (cost.saturating_add(starts + BYTE), byte);
    }
    cost
}

/// For a font's map to Unicode, without the table of single codes that lopdf makes of it.
pub(super) fn of_map(source: &[u8]) -> usize {
    // Each entry can split a range, and each split copies the range's array.
    let start = source.windows(7).position(|it| it == b"beginbf");
    let end = source.windows(5).rposition(|it| it == b"endbf");
    let entries = start.zip(end).and_then(|(from, to)| source.get(from..to));
    let entries = entries.unwrap_or_default();
    let strings = |part: &[u8]| part.iter().filter(|it| **it == b'<').count();
    let (mut longest, mut splits) = (0, strings(entries));
    if entries.contains(&b'%') && entries.contains(&b'[') {
        // A comment can hide where an array ends.
        longest = entries.len();
    } else {
        for part in entries.split(|it| *it == b'[').skip(1) {
            let array = part.split(|it| *it == b']').next().unwrap_or_default();
            longest = longest.max(array.len());
            splits -= strings(array);
        }
    }
    // An entry has two strings or more, and a copy takes up to eight times its source.
    of_objects(source).saturating_add(longest.saturating_mul(splits).saturating_mul(4))
}
