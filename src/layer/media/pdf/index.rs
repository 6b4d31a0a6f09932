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
    ends::Ends,
    syntax::{find, header, number, words},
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
        let ends = Ends::of(data, budget)?;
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
                let rest = after_line_end(&data[at + last.end..]);
                let start = data.len() - rest.len();
                end = start + ends.length(start, &dictionary);
                entry.stream = Some(data.slice(start..end));
                next = header(data, end);
                // One whose dictionary is damaged is listed too, so that it is not passed over.
                let is_damaged = dictionary.is_empty() && find(&entry.source, b"/ObjStm").is_some();
                if dictionary.has_type(b"ObjStm") || is_damaged {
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

    /// Lists the objects of the object stream that is at `at`. They start at `first`. Returns how
    /// many are there.
    pub(super) fn unpack(
        &mut self,
        at: usize,
        plain: Vec<u8>,
        first: usize,
    ) -> Result<usize, TooLarge> {
        self.budget.add(plain.capacity())?;
        let mut objects = Bytes::from(plain);
        let table = objects.split_to(first.min(objects.len()));
        let mut numbers = words(&table).map(|it| number::<u32>(&table[it]));
        let mut starts = Vec::new();
        while let (Some(number), Some(start)) = (numbers.next(), numbers.next()) {
            self.budget.add(ENTRY)?;
            starts.extend(start.zip(number));
        }
        let found = starts
            .iter()
            .filter(|it| (it.0 as usize) < objects.len())
            .count();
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
        Ok(found)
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

fn after_line_end(data: &[u8]) -> &[u8] {
    let blanks = data.iter().take_while(|it| b" \t".contains(it)).count();
    match &data[blanks..] {
        [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] => rest,
        _ => data,
    }
}
