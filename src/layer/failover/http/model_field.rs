//! Reads and replaces the `model` of a JSON body, and leaves every other byte as it is.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

/// A name goes into the log and into stored health, so it must be short and on one line.
const LONGEST_NAME: usize = 256;

/// A body that is a JSON object, and the place of its `model`.
pub(super) struct ModelField {
    body: Bytes,
    /// Where the value is, or else the empty range just after the opening brace.
    place: Range<usize>,
    pub(super) name: Option<String>,
    pub(super) wants_stream: bool,
}

/// All other fields are skipped, so no tree of the body is built.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    model: Option<&'a RawValue>,
    #[serde(borrow)]
    stream: Option<&'a RawValue>,
}

fn even_if_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

impl ModelField {
    /// `None` if the body is no JSON object, or has a `model` that is no name.
    pub(super) fn find(body: Bytes) -> Option<Self> {
        let text = str::from_utf8(&body).ok()?;
        let after_brace = text.len() - text.trim_ascii_start().strip_prefix('{')?.len();
        let fields: Fields<'_> = serde_json::from_str(text).ok()?;
        let (place, name) = match fields.model.map(RawValue::get) {
            Some(value) => {
                let name: Option<String> = serde_json::from_str(value).ok()?;
                let start = value.as_ptr().addr() - text.as_ptr().addr();
                (
                    start..start + value.len(),
                    name.filter(|name| !name.is_empty()),
                )
            }
            None => (after_brace..after_brace, None),
        };
        let is_odd = |name: &String| name.len() > LONGEST_NAME || name.contains(char::is_control);
        if name.as_ref().is_some_and(is_odd) {
            return None;
        }
        Some(Self {
            wants_stream: fields.stream.is_some_and(|stream| stream.get() == "true"),
            body,
            place,
            name,
        })
    }

    /// The body with `model` in it. `None` if it names that model already.
    pub(super) fn with_model(&self, model: &str) -> Option<String> {
        if self.name.as_deref() == Some(model) {
            return None;
        }
        let text = str::from_utf8(&self.body).ok()?;
        let (before, after) = (&text[..self.place.start], &text[self.place.end..]);
        let value = Value::from(model).to_string();
        Some(if self.place.is_empty() {
            let comma = if after.trim_ascii_start().starts_with('}') {
                ""
            } else {
                ","
            };
            [before, "\"model\":", &value, comma, after].concat()
        } else {
            [before, &value, after].concat()
        })
    }
}
