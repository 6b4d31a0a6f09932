//! Lists a PDF's objects, unparsed, in one pass over the file.
//!
//! The cross-reference table is not read: its entries can overlap, so that the same bytes are parsed
//! many times. An update is appended to a file, so of two objects with one number the later counts.

use std::collections::BTreeMap;

use bytes::Bytes;
use lopdf::{Dictionary, Object, ObjectId, ObjectStream, Stream, dictionary};

use super::{
    budget::{Budget, TooLarge},
    cost,
    syntax::{find, header, number, word, words},
};

/// An entry in a tree whose nodes are half full, and in a list.
const ENTRY: usize = 256;

#[derive(Clone)]
pub(super) struct Entry {
    /// Where in the file it is, or the stream that holds it.
    pub(super) at: usize,
    pub(super) source: Bytes,
    pub(super) stream: Option<Bytes>,
    /// It is in an object stream, and so is not encrypted on its own.
    pub(super) is_packed: bool,
}

pub(super) struct Index {
    pub(super) entries: BTreeMap<ObjectId, Entry>,
    pub(super) object_streams: Vec<(ObjectId, Entry)>,
    /// The trailers that name the catalog, oldest first.
    pub(super) trailers: Vec<Bytes>,
    pub(super) budget: Budget,
}

impl Index {
    pub(super) fn of(data: &Bytes, budget: &Budget) -> Result<Self, TooLarge> {
        let mut index = Self {
            entries: BTreeMap::new(),
            object_streams: Vec::new(),
            trailers: Vec::new(),
            budget: budget.part(0)?,
        };
        let lengths = lengths(data, &mut index.budget)?;
        let mut next = header(data, 0);
        while let Some((id, at)) = next {
            next = header(data, at);
            let body = &data[at..next.map_or(data.len(), |it| it.1)];
            let last = words(body).find(|it| matches!(&body[it.clone()], b"stream" | b"endobj"));
            let last = last.unwrap_or(body.len()..body.len());
            let mut end = at + last.start;
            let mut entry = Entry {
                at,
                source: data.slice(at..end),
                stream: None,
                is_packed: false,
            };
            index.budget.add(ENTRY)?;
            if &body[last.clone()] == b"stream" {
                let dictionary = match parse(&entry.source, budget)? {
                    Some(Object::Dictionary(dictionary)) => dictionary,
                    _ => Dictionary::new(),
                };
                let length = match dictionary.get(b"Length") {
                    Ok(Object::Integer(length)) => usize::try_from(*length).ok(),
                    Ok(Object::Reference(id)) => lengths.get(id).copied(),
                    _ => None,
                };
                let rest = after_line_end(&data[at + last.end..]);
                let start = data.len() - rest.len();
                end = start + stream_length(rest, length);
                entry.stream = Some(data.slice(start..end));
                next = header(data, end);
                if dictionary.has_type(b"ObjStm") {
                    index.budget.add(ENTRY)?;
                    index.object_streams.push((id, entry.clone()));
                } else if dictionary.has_type(b"XRef") {
                    index.add_trailer(entry.source.clone())?;
                }
            }
            index.entries.insert(id, entry);
            let mut gap = data.slice(end..next.map_or(data.len(), |it| it.1));
            while let Some(at) = find(&gap, b"trailer") {
                gap = gap.slice(at + b"trailer".len()..);
                index.add_trailer(gap.slice(..find(&gap, b"trailer").unwrap_or(gap.len())))?;
            }
        }
        Ok(index)
    }

    fn add_trailer(&mut self, source: Bytes) -> Result<(), TooLarge> {
        if find(&source, b"/Root").is_some() {
            self.budget.add(ENTRY)?;
            let end = find(&source, b"startxref").unwrap_or(source.len());
            self.trailers.push(source.slice(..end));
        }
        Ok(())
    }

    /// Lists the objects of the object stream that is at `at`. They start at `first`.
    pub(super) fn unpack(
        &mut self,
        at: usize,
        plain: Vec<u8>,
        first: usize,
    ) -> Result<(), TooLarge> {
        self.budget.add(plain.capacity())?;
        let mut objects = Bytes::from(plain);
        let table = objects.split_to(first.min(objects.len()));
        let mut numbers = words(&table).map(|it| number::<u32>(&table[it]));
        let mut starts = Vec::new();
        while let (Some(number), Some(start)) = (numbers.next(), numbers.next()) {
            self.budget.add(ENTRY)?;
            starts.extend(start.zip(number));
        }
        // Each ends where the next starts, so none overlap.
        starts.sort_unstable();
        for (start, number) in starts.into_iter().rev() {
            let entry = Entry {
                at,
                source: objects.split_off(objects.len().min(start as usize)),
                stream: None,
                is_packed: true,
            };
            if self.entries.get(&(number, 0)).is_none_or(|it| it.at < at) {
                self.entries.insert((number, 0), entry);
            }
        }
        Ok(())
    }
}

/// The object that `source` starts with, if it is well-formed.
pub(super) fn parse(source: &[u8], budget: &Budget) -> Result<Option<Object>, TooLarge> {
    let _parsing = budget.part(cost::of_objects(source))?;
    // lopdf offers its parser only for a whole file or an object stream.
    let table = dictionary! { "N" => 1, "First" => 4 };
    let parsed = ObjectStream::new(&Stream::new(table, [b"0 0 ", source].concat()));
    Ok(parsed.ok().and_then(|it| it.objects.into_values().next()))
}

/// The objects that are one number. A stream's length is often in one that follows the stream.
fn lengths(data: &[u8], budget: &mut Budget) -> Result<BTreeMap<ObjectId, usize>, TooLarge> {
    let (mut lengths, mut from) = (BTreeMap::new(), 0);
    while let Some((id, at)) = header(data, from) {
        let body = data[at..].trim_ascii_start();
        if body.first().is_some_and(u8::is_ascii_digit)
            && let Some(length) = word(&body[..body.len().min(20)], 0)
            && let Some(length) = number(&body[length])
        {
            budget.add(ENTRY)?;
            lengths.insert(id, length);
        }
        from = at;
    }
    Ok(lengths)
}

fn after_line_end(data: &[u8]) -> &[u8] {
    let blanks = data.iter().take_while(|it| b" \t".contains(it)).count();
    match &data[blanks..] {
        [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] => rest,
        _ => data,
    }
}

/// The stated length if the stream does end there.
fn stream_length(data: &[u8], stated: Option<usize>) -> usize {
    let ends_there = |length: &usize| {
        let rest = data.get(*length..).unwrap_or_default();
        find(&rest[..rest.len().min(12)], b"endstream").is_some()
    };
    stated.filter(ends_there).unwrap_or_else(|| {
        let is_end = |it: &[u8]| it == b"endstream" || it.starts_with(b"endobj");
        let end = data.windows(9).position(is_end);
        match &data[..end.unwrap_or(data.len())] {
            [stream @ .., b'\r', b'\n'] | [stream @ .., b'\r' | b'\n'] | stream => stream.len(),
        }
    })
}
