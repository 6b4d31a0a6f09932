//! Reads and replaces one field of a JSON body, and leaves every other byte as it is.

use std::{collections::BTreeMap, fmt, ops::Range, str::FromStr, sync::Arc};

use bytes::Bytes;
use http::{Request, header};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Value, value::RawValue};

/// The place of a field in a JSON body, as RFC 6901 writes it: `/message/text`.
///
/// In an array, `*` stands for each element: `/events/*/id`.
///
/// It is parsed from a string, also by serde, so a config can hold one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JsonPointer {
    text: Arc<str>,
    /// The names and indexes on the way, without their escapes.
    pub(crate) steps: Arc<[String]>,
}

/// The step that stands for each element of an array.
pub(crate) const EACH: &str = "*";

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
            let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
            let steps = text.split('/').skip(1).map(unescape).collect();
            let text = text.into();
            return Ok(Self { text, steps });
        };
        let text = text.to_owned();
        Err(InvalidPointer { text, advice })
    }
}

impl fmt::Display for JsonPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Serialize for JsonPointer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for JsonPointer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(D::Error::custom)
    }
}

impl JsonPointer {
    /// The raw JSON that it points to, as a slice of `body`, unless it matches several values.
    fn find<'a>(&self, body: &'a [u8]) -> Option<&'a str> {
        let mut values = Vec::from_iter(root(body));
        for step in self.steps.iter() {
            let select = |value| Children::of(value).select(step);
            values = values.into_iter().flat_map(select).collect();
        }
        values.pop().filter(|_| values.is_empty())
    }

    /// The id that it points to, unless it matches several values.
    pub(crate) fn id(&self, body: &[u8]) -> Option<String> {
        as_id(self.find(body)?)
    }

    /// The string that it points to, unless it matches several values.
    pub(crate) fn text(&self, body: &[u8]) -> Option<TextField> {
        let written = self.find(body)?;
        Some(TextField {
            text: serde_json::from_str(written).ok()?,
            place: place_in(body, written),
        })
    }
}

/// The value that a body holds, if it is JSON.
pub(crate) fn root(body: &[u8]) -> Option<&str> {
    serde_json::from_slice(body).ok().map(RawValue::get)
}

/// Where in `whole` its slice `part` is.
pub(crate) fn place_in(whole: &[u8], part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// A value as an id: a string that is not empty, or a number with all of its digits.
pub(crate) fn as_id(written: &str) -> Option<String> {
    if written.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return Some(written.to_owned());
    }
    serde_json::from_str(written)
        .ok()
        .filter(|id: &String| !id.is_empty())
}

/// One level of a JSON value, with each child as it is written.
pub(crate) enum Children<'a> {
    Elements(Vec<&'a RawValue>),
    Fields(BTreeMap<String, &'a RawValue>),
    None,
}

impl<'a> Children<'a> {
    pub(crate) fn of(value: &'a str) -> Self {
        let children = match value.as_bytes().first() {
            Some(b'[') => serde_json::from_str(value).map(Self::Elements),
            Some(b'{') => serde_json::from_str(value).map(Self::Fields),
            _ => return Self::None,
        };
        children.unwrap_or(Self::None)
    }

    /// The children that one step of a pointer names.
    pub(crate) fn select(&self, step: &str) -> Vec<&'a str> {
        let child = match self {
            Self::Elements(all) if step == EACH => return all.iter().map(|it| it.get()).collect(),
            Self::Elements(all) => step.parse().ok().and_then(|index: usize| all.get(index)),
            Self::Fields(all) => all.get(step),
            Self::None => None,
        };
        Vec::from_iter(child.map(|child| child.get()))
    }
}

/// A string, and where in its body it is written.
pub(crate) struct TextField {
    pub(crate) text: String,
    place: Range<usize>,
}

impl TextField {
    /// Writes `text` in its place, in the request that it was read from.
    pub(crate) fn replace(&self, request: &mut Request<Bytes>, text: &str) {
        if text == self.text {
            return;
        }
        let (old, quoted) = (request.body(), Value::from(text).to_string());
        let (before, after) = (&old[..self.place.start], &old[self.place.end..]);
        let body = [before, quoted.as_bytes(), after].concat();
        replace_body(request, body);
    }
}

/// Gives a request another body, and the length that goes with it.
pub(crate) fn replace_body(request: &mut Request<Bytes>, body: impl Into<Bytes>) {
    let (body, headers) = (body.into(), request.headers_mut());
    headers.remove(header::TRANSFER_ENCODING);
    // This fails only for a full map with no `content-length`, so no stale length remains.
    let _full = headers.try_insert(header::CONTENT_LENGTH, body.len().into());
    *request.body_mut() = body;
}
