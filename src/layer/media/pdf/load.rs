//! Parses the objects that a PDF's pages need, within the file's budget.
//!
//! lopdf's own loader has no bound: it parses tables, object streams and overlapping objects before
//! its filter sees them.

use std::{mem, time::Instant};

use bytes::Bytes;
use lopdf::{
    DecompressError, Dictionary, Document, EncryptionState, Error, Object, ObjectId, Stream,
    encryption::decrypt_object,
};

use super::{
    budget::{Budget, TooLarge},
    index::{Entry, Index, parse},
    syntax::find,
};
use crate::layer::media::notices::Problem;

/// What one stream may inflate to. Images are never inflated.
pub(super) const LARGEST_STREAM: usize = 16 << 20;
/// What the streams that hold objects may inflate to together. All are inflated at the start.
const ALL_OBJECT_STREAMS: usize = 16 << 20;
/// The most that each parameter of a predictor may be. Its buffers grow with them.
const PREDICTOR: [(&str, i64); 3] = [
    ("Colors", 32),
    ("Columns", 1 << 16),
    ("BitsPerComponent", 16),
];

/// What the document holds is added to `budget`.
pub(super) fn load(
    data: &Bytes,
    budget: &mut Budget,
    deadline: Instant,
) -> Result<Document, Problem> {
    let mut index = Index::of(data, budget)?;
    let mut document = Document::new();
    // The last trailer of a linearized file need not repeat what the first says.
    for source in &index.trailers {
        if let Some(Object::Dictionary(mut trailer)) = parse(source, budget)? {
            for key in ["Root", "Encrypt", "ID"] {
                if let Some(value) = trailer.remove(key.as_bytes()) {
                    budget.add(size(&value, &mut Vec::new()))?;
                    document.trailer.set(key, value);
                }
            }
        }
    }
    if let Ok(encryption) = document.trailer.get(b"Encrypt") {
        let id = encryption.as_reference().map_err(|_| Problem::Broken)?;
        add_objects(id, &mut document, &mut index, budget)?;
        let state = (document.authenticate_password(""))
            .and_then(|()| EncryptionState::decode(&document, ""));
        document.encryption_state = Some(state.map_err(|_| Problem::Encrypted)?);
    }
    if !document.trailer.has(b"Root") && has_encryption(&index, budget)? {
        // The key is made from the trailer.
        return Err(Problem::Broken);
    }
    unpack_all(&mut index, &document, budget, deadline)?;
    // A file that is cut short has no trailer.
    let root = document.trailer.get(b"Root").and_then(Object::as_reference);
    let root = root.ok().or_else(|| {
        let mut entries = index.entries.iter();
        let catalog = entries.rfind(|(_, it)| find(&it.source, b"/Catalog").is_some());
        catalog.map(|(id, _)| *id)
    });
    let root = root.ok_or(Problem::Broken)?;
    document.trailer.set("Root", root);
    add_objects(root, &mut document, &mut index, budget)?;
    Ok(document)
}

fn has_encryption(index: &Index, budget: &Budget) -> Result<bool, TooLarge> {
    for entry in index.entries.values() {
        if find(&entry.source, b"/Standard").is_some()
            && let Some(Object::Dictionary(dictionary)) = parse(&entry.source, budget)?
            && let Ok(b"Standard") = dictionary.get(b"Filter").and_then(Object::as_name)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Lists the objects of every object stream. A damaged one fails the file, since the objects that
/// it replaces would be read as current.
fn unpack_all(
    index: &mut Index,
    document: &Document,
    budget: &Budget,
    deadline: Instant,
) -> Result<(), Problem> {
    let mut room = ALL_OBJECT_STREAMS;
    for (id, entry) in mem::take(&mut index.object_streams) {
        // A chain of filters can work long and give nothing, so the room does not bound the time.
        if Instant::now() >= deadline {
            return Err(Problem::TooLarge);
        }
        let object = read(id, &entry, document, budget)?.ok_or(Problem::Broken)?;
        let _held = budget.part(size(&object, &mut Vec::new()))?;
        let unpacked = object.as_stream().and_then(|stream| {
            let first = stream.dict.get(b"First")?.as_i64()?;
            let count = stream.dict.get(b"N").and_then(Object::as_i64).unwrap_or(1);
            Ok((stream.get_plain_content_with_limit(room)?, first, count))
        });
        let (plain, first, count) = unpacked.map_err(|error| match error {
            Error::Decompress(DecompressError::MemoryLimitExceeded { .. }) => Problem::TooLarge,
            _ => Problem::Broken,
        })?;
        room = room.saturating_sub(plain.len());
        // lopdf gives what it could inflate of a damaged stream, with no error.
        if index.unpack(entry.at, plain, first as usize)? < count as usize {
            return Err(Problem::Broken);
        }
    }
    Ok(())
}

/// Adds an object and all that it leads to.
fn add_objects(
    first: ObjectId,
    document: &mut Document,
    index: &mut Index,
    budget: &mut Budget,
) -> Result<(), Problem> {
    let mut wanted = vec![first];
    while let Some(id) = wanted.pop() {
        if let Some(entry) = index.entries.remove(&id)
            && let Some(mut object) = read(id, &entry, document, budget)?
        {
            // Tags, links and outlines are most of a long document's objects, and draw no text.
            if let Object::Dictionary(dictionary) = &mut object {
                let is_catalog = dictionary.has_type(b"Catalog");
                let is_page = dictionary.has_type(b"Page");
                for (key, value) in dictionary.iter_mut() {
                    let is_kept = key == b"Type" || key == b"Pages";
                    if (is_catalog && !is_kept) || (is_page && key == b"Annots") {
                        *value = Object::Null;
                    }
                }
            }
            budget.add(3 * size_of::<Object>() + size(&object, &mut wanted))?;
            document.objects.insert(id, object);
        }
    }
    Ok(())
}

fn read(
    id: ObjectId,
    entry: &Entry,
    document: &Document,
    budget: &Budget,
) -> Result<Option<Object>, Problem> {
    let mut object = match (parse(&entry.source, budget)?, &entry.stream) {
        (Some(Object::Dictionary(mut dictionary)), Some(content)) => {
            let kind = dictionary.get(b"Subtype").and_then(Object::as_name);
            let is_image = kind.is_ok_and(|it| it == b"Image");
            if is_image {
                dictionary.remove(b"Filter");
            } else if !has_bounded_filters(&dictionary) {
                return Err(Problem::Broken);
            }
            let content = if is_image { &[][..] } else { &content[..] };
            let _copying = budget.part(content.len())?;
            Stream::new(dictionary, content.to_vec()).into()
        }
        (Some(object), _) => object,
        (None, _) => return Ok(None),
    };
    if let Some(state) = &document.encryption_state
        && !entry.is_packed
    {
        let _decrypting = budget.part(size(&object, &mut Vec::new()).saturating_mul(2))?;
        // What cannot be decrypted cannot be decoded either, and its page is told of.
        let _ = decrypt_object(state, id, &mut object);
    }
    Ok(Some(object))
}

/// Brotli and the predictors allocate what the stream asks for, whatever the limit on their output.
fn has_bounded_filters(stream: &Dictionary) -> bool {
    let listed = |key: &[u8]| match stream.get(key) {
        Ok(Object::Array(items)) => items.as_slice(),
        Ok(item) => std::slice::from_ref(item),
        Err(_) => &[],
    };
    let is_brotli = |it: &Object| it.as_name().is_ok_and(|it| it == b"BrotliDecode");
    let is_excessive = |parameters: &Dictionary| {
        PREDICTOR.iter().any(|(key, most)| {
            let value = parameters.get(key.as_bytes()).and_then(Object::as_i64);
            value.is_ok_and(|it| it > *most)
        })
    };
    let mut parameters = listed(b"DecodeParms")
        .iter()
        .filter_map(|it| it.as_dict().ok());
    !listed(b"Filter").iter().any(is_brotli) && !parameters.any(is_excessive)
}

/// The memory that an object holds. Those that it refers to are added to `references`.
fn size(object: &Object, references: &mut Vec<ObjectId>) -> usize {
    /// The least that an allocation takes.
    const BLOCK: usize = 32;
    let (dictionary, content) = match object {
        Object::Dictionary(dictionary) => (dictionary, 0),
        Object::Stream(stream) => (&stream.dict, stream.content.capacity()),
        Object::Name(bytes) | Object::String(bytes, _) => return BLOCK + bytes.capacity(),
        Object::Array(items) => {
            let inner: usize = items.iter().map(|it| size(it, references)).sum();
            return BLOCK + items.capacity() * size_of::<Object>() + inner;
        }
        Object::Reference(id) => {
            references.push(*id);
            return BLOCK;
        }
        _ => return 0,
    };
    let slots = dictionary.as_hashmap().capacity() * (size_of::<Object>() + 2 * BLOCK);
    let entries = dictionary.iter();
    let inner = entries.map(|(key, value)| BLOCK + key.capacity() + size(value, references));
    content + slots + inner.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn no_object_stream_is_inflated_after_the_deadline() {
        let file = Bytes::from_static(
            b"%PDF-1.5\n2 0 obj<</Type/ObjStm/N 1/First 4>>stream\n\
            1 0 <</Type/Catalog>>\nendstream endobj",
        );
        let within = |time| load(&file, &mut Budget::default(), Instant::now() + time);
        assert!(within(Duration::from_secs(3_600)).is_ok());
        assert!(matches!(within(Duration::ZERO), Err(Problem::TooLarge)));
    }
}
