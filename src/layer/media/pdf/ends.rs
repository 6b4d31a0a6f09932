//! Finds where a PDF's streams end.
//!
//! A stream can hold any bytes, even a whole PDF, and its stated length can be wrong or out of reach.

use std::collections::BTreeMap;

use lopdf::{Dictionary, Object, ObjectId};

use super::{
    budget::{Budget, TooLarge},
    syntax::{find, header, number, trim_end, trim_start, word},
};

/// An update, or a file inside a stream, can use the number of a length's object again.
const LENGTHS_OF_ONE_ID: usize = 8;
/// An entry in a tree whose nodes are half full, with its list.
const LENGTH: usize = 256;
/// An entry in two lists that double.
const END: usize = 6 * size_of::<usize>();
const KEYWORD: &[u8] = b"endstream";

pub(super) struct Ends<'a> {
    data: &'a [u8],
    /// The objects that are one number, oldest first.
    lengths: BTreeMap<ObjectId, Vec<usize>>,
    /// Each `endstream` that `endobj` follows.
    of_streams: Vec<usize>,
    /// Those of them that follow `%%EOF`.
    of_files: Vec<usize>,
    held: Budget,
}

impl<'a> Ends<'a> {
    pub(super) fn of(data: &'a [u8], budget: &Budget) -> Result<Self, TooLarge> {
        let mut ends = Self {
            data,
            lengths: BTreeMap::new(),
            of_streams: Vec::new(),
            of_files: Vec::new(),
            held: budget.part(0)?,
        };
        ends.list_lengths()?;
        ends.list_keywords()?;
        Ok(ends)
    }

    /// A stream's length is often in an object that follows the stream.
    fn list_lengths(&mut self) -> Result<(), TooLarge> {
        let mut from = 0;
        while let Some((id, at)) = header(self.data, from) {
            let body = trim_start(&self.data[at..]);
            if body.first().is_some_and(u8::is_ascii_digit)
                && let Some(length) = word(&body[..body.len().min(20)], 0)
                && let Some(length) = number(&body[length])
            {
                self.held.add(LENGTH)?;
                let lengths = self.lengths.entry(id).or_default();
                if lengths.len() == LENGTHS_OF_ONE_ID {
                    lengths.remove(0);
                }
                lengths.push(length);
            }
            from = at;
        }
        Ok(())
    }

    fn list_keywords(&mut self) -> Result<(), TooLarge> {
        let mut from = 0;
        while let Some(at) = find(&self.data[from..], KEYWORD) {
            let at = from + at;
            from = at + KEYWORD.len();
            if trim_start(&self.data[from..]).starts_with(b"endobj") {
                self.held.add(END)?;
                self.of_streams.push(at);
                if trim_end(&self.data[..at]).ends_with(b"%%EOF") {
                    self.of_files.push(at);
                }
            }
        }
        Ok(())
    }

    /// The length of the stream whose data is at `start`: a stated one, if it does end there.
    pub(super) fn length(&self, start: usize, dictionary: &Dictionary) -> usize {
        let data = &self.data[start..];
        let ends_there = |length: &usize| {
            let rest = data.get(*length..).unwrap_or_default();
            trim_start(&rest[..rest.len().min(12)]).starts_with(KEYWORD)
        };
        let stated = match dictionary.get(b"Length") {
            Ok(Object::Integer(length)) => usize::try_from(*length).ok().filter(ends_there),
            Ok(Object::Reference(id)) => {
                (self.lengths.get(id)).and_then(|it| it.iter().copied().rfind(ends_there))
            }
            _ => None,
        };
        stated.unwrap_or_else(|| match &data[..self.search(start)] {
            [stream @ .., b'\r', b'\n'] | [stream @ .., b'\r' | b'\n'] | stream => stream.len(),
        })
    }

    /// How far from `start` the likeliest end is.
    fn search(&self, start: usize) -> usize {
        let data = &self.data[start..];
        let next = |ends: &[usize]| {
            let end = ends.get(ends.partition_point(|it| *it < start));
            end.map(|it| it - start)
        };
        let is_end = |it: &[u8]| it == KEYWORD || it.starts_with(b"endobj");
        next(&self.of_files)
            .filter(|_| data.starts_with(b"%PDF-"))
            .or_else(|| next(&self.of_streams))
            .or_else(|| data.windows(KEYWORD.len()).position(is_end))
            .unwrap_or(data.len())
    }
}
