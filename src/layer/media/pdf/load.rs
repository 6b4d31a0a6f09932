//! Parses a PDF without letting it inflate past a bound.

use std::cell::Cell;

use lopdf::{DecompressError, Document, Error, LoadOptions, Object, ObjectId};

use crate::layer::media::notices::Problem;

/// What one stream may inflate to. Images are never inflated.
pub(super) const LARGEST_STREAM: usize = 16 << 20;
/// What the streams that hold objects may inflate to together. All are parsed at the start.
const ALL_OBJECT_STREAMS: usize = 16 << 20;

thread_local! {
    /// What is left of [`ALL_OBJECT_STREAMS`]; `None` once it is exceeded. The filter is a plain
    /// function, so it has no other place for state.
    static ROOM: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) fn load(data: &[u8]) -> Result<Document, Problem> {
    let mut options = LoadOptions::with_max_decompressed_size(LARGEST_STREAM);
    options.filter = Some(while_there_is_room);
    ROOM.set(Some(ALL_OBJECT_STREAMS));
    let loaded = Document::load_mem_with_options(data, options);
    match loaded {
        _ if ROOM.get().is_none() => Err(Problem::TooLarge),
        Ok(document) if document.is_encrypted() => Err(Problem::Encrypted),
        Ok(document) => Ok(document),
        Err(error) if is_too_large(&error) => Err(Problem::TooLarge),
        Err(Error::InvalidPassword | Error::Decryption(_)) => Err(Problem::Encrypted),
        Err(_) => Err(Problem::Broken),
    }
}

fn while_there_is_room(id: ObjectId, object: &mut Object) -> Option<(ObjectId, Object)> {
    let room = ROOM.get()?;
    // In an encrypted file, any stream with a `First` can serve as one that holds objects.
    if let Object::Stream(stream) = object
        && (stream.dict.has_type(b"ObjStm") || stream.dict.has(b"First"))
    {
        ROOM.set(match stream.get_plain_content_with_limit(room) {
            Ok(content) => room.checked_sub(content.len()),
            Err(error) => (!is_too_large(&error)).then_some(room),
        });
        ROOM.get()?;
    }
    Some((id, object.clone()))
}

fn is_too_large(error: &Error) -> bool {
    matches!(
        error,
        Error::Decompress(DecompressError::MemoryLimitExceeded { .. })
    )
}
