//! Reads and replaces one field of a JSON body, and leaves every other byte as it is.

use std::{collections::HashMap, ops::Range, sync::Arc};

use bytes::Bytes;
use http::{Request, header};
use serde_json::{Value, value::RawValue};

/// A JSON pointer, as in RFC 6901.
#[derive(Clone, Debug)]
pub(super) struct Pointer(Arc<[String]>);

impl Pointer {
    #[track_caller]
    pub(super) fn new(pointer: &str) -> Self {
        assert!(
            pointer.is_empty() || pointer.starts_with('/'),
            "`{pointer}` is not a JSON pointer: write it with slashes, as in `/message/text`"
        );
        let unescape = |token: &str| token.replace("~1", "/").replace("~0", "~");
        Self(pointer.split('/').skip(1).map(unescape).collect())
    }

    /// The value as it is written, which is a slice of `body`.
    fn find<'a>(&self, body: &'a [u8]) -> Option<&'a str> {
        let root: &RawValue = serde_json::from_slice(body).ok()?;
        self.0.iter().try_fold(root.get(), |parent, token| {
            let child = if parent.starts_with('[') {
                let items: Vec<&RawValue> = serde_json::from_str(parent).ok()?;
                *items.get(token.parse::<usize>().ok()?)?
            } else {
                let fields: HashMap<String, &RawValue> = serde_json::from_str(parent).ok()?;
                *fields.get(token)?
            };
            Some(child.get())
        })
    }

    /// The id there: a string that is not empty, or a number with all of its digits.
    pub(super) fn id(&self, body: &[u8]) -> Option<String> {
        let written = self.find(body)?;
        if written.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            return Some(written.to_owned());
        }
        serde_json::from_str(written)
            .ok()
            .filter(|id: &String| !id.is_empty())
    }

    /// The string there.
    pub(super) fn text(&self, body: &[u8]) -> Option<TextField> {
        let written = self.find(body)?;
        let start = written.as_ptr().addr() - body.as_ptr().addr();
        Some(TextField {
            text: serde_json::from_str(written).ok()?,
            place: start..start + written.len(),
        })
    }
}

/// A string, and where in its body it is written.
pub(super) struct TextField {
    pub(super) text: String,
    place: Range<usize>,
}

impl TextField {
    /// Writes `text` in its place, in the request that it was read from.
    pub(super) fn replace(&self, request: &mut Request<Bytes>, text: &str) {
        if text == self.text {
            return;
        }
        let (old, quoted) = (request.body(), Value::from(text).to_string());
        let (before, after) = (&old[..self.place.start], &old[self.place.end..]);
        let body = [before, quoted.as_bytes(), after].concat();

        let headers = request.headers_mut();
        headers.remove(header::TRANSFER_ENCODING);
        // Only a map that is full refuses, and then it holds no length to be wrong.
        let _full = headers.try_insert(header::CONTENT_LENGTH, body.len().into());
        *request.body_mut() = body.into();
    }
}
