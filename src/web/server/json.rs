//! Reads and replaces one field of a JSON body, and leaves every other byte as it is.

use std::{collections::HashMap, fmt, ops::Range, str::FromStr, sync::Arc};

use bytes::Bytes;
use http::{Request, header};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Value, value::RawValue};

/// The place of a field in a JSON body, as RFC 6901 writes it: `/message/text`.
///
/// It is parsed from a string, also by serde, so a config can hold one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JsonPointer(Arc<str>);

/// A string is not a [`JsonPointer`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{text}` is not a JSON pointer: {advice}")]
pub struct InvalidPointer {
    text: String,
    advice: &'static str,
}

impl FromStr for JsonPointer {
    type Err = InvalidPointer;

    fn from_str(text: &str) -> Result<Self, InvalidPointer> {
        let mut escapes = text.split('~').skip(1);
        let advice = if !text.is_empty() && !text.starts_with('/') {
            "write it with slashes, as in `/message/text`"
        } else if escapes.any(|rest| !rest.starts_with(['0', '1'])) {
            "within a name, write `~` as `~0` and `/` as `~1`"
        } else {
            return Ok(Self(text.into()));
        };
        let text = text.to_owned();
        Err(InvalidPointer { text, advice })
    }
}

impl fmt::Display for JsonPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for JsonPointer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for JsonPointer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(D::Error::custom)
    }
}

impl JsonPointer {
    /// The value as it is written, which is a slice of `body`.
    fn find<'a>(&self, body: &'a [u8]) -> Option<&'a str> {
        let root: &RawValue = serde_json::from_slice(body).ok()?;
        let mut tokens = self.0.split('/').skip(1);
        tokens.try_fold(root.get(), |parent, token| {
            let child = if parent.starts_with('[') {
                let items: Vec<&RawValue> = serde_json::from_str(parent).ok()?;
                *items.get(token.parse::<usize>().ok()?)?
            } else {
                let fields: HashMap<String, &RawValue> = serde_json::from_str(parent).ok()?;
                *fields.get(&token.replace("~1", "/").replace("~0", "~"))?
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
