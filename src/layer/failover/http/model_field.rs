//! Reads and replaces the `model` of a JSON body, and leaves every other byte as it is.

use std::{borrow::Cow, fmt, mem, ops::Range};

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// A name goes into the log and into stored health, so it must be short and on one line.
const LONGEST_NAME: usize = 256;

/// A body that is a JSON object, and the place of its `model`.
pub(crate) struct ModelField {
    body: Bytes,
    /// Where the value is. If the caller gave none, where the whole field goes.
    place: Range<usize>,
    /// What the caller had in that place.
    original: String,
    /// The caller's model.
    pub(crate) name: Option<String>,
    pub(crate) wants_stream: bool,
    /// Whether it asks for a job that goes on after the response.
    #[cfg(feature = "proxy")]
    pub(crate) is_background: bool,
}

/// All other fields are skipped, so no tree of the body is built.
#[derive(Default)]
struct Fields<'a> {
    model: Option<&'a RawValue>,
    stream: Option<&'a RawValue>,
    #[cfg(feature = "proxy")]
    is_background: bool,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Name(name)) = map.next_key()? {
            // Servers differ in which of two they read, and those in Go ignore a name's case.
            match &*name {
                "model" if self.model.is_none() => self.model = Some(map.next_value()?),
                "stream" if self.stream.is_none() => self.stream = Some(map.next_value()?),
                name if name == "stream" || name.eq_ignore_ascii_case("model") => {
                    return Err(A::Error::custom("a field is ambiguous"));
                }
                #[cfg(feature = "proxy")]
                name if name.eq_ignore_ascii_case("background") => {
                    let value: &RawValue = map.next_value()?;
                    self.is_background |= !matches!(value.get(), "false" | "null");
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

impl ModelField {
    /// `None` if the body is no JSON object, or has a `model` that is ambiguous or no name.
    pub(crate) fn find(body: Bytes) -> Option<Self> {
        let after_brace = body.len() - body.trim_ascii_start().strip_prefix(b"{")?.len();
        let mut json = serde_json::Deserializer::from_slice(&body);
        let fields = json.deserialize_map(Fields::default()).ok()?;
        json.end().ok()?;
        let (place, name) = match fields.model.map(RawValue::get) {
            Some(value) => {
                let name: Option<String> = serde_json::from_str(value).ok()?;
                let start = value.as_ptr().addr() - body.as_ptr().addr();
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
            #[cfg(feature = "proxy")]
            is_background: fields.is_background,
            original: fields.model.map_or("", RawValue::get).to_owned(),
            body,
            place,
            name,
        })
    }

    /// Puts `model` in the body, or for `None` what the caller wrote. Gives the body if it changed.
    ///
    /// It is changed in place if nothing else holds it once `release` has been called.
    pub(super) fn set(&mut self, model: Option<&str>, release: impl FnOnce()) -> Option<Bytes> {
        let text = match model.filter(|&model| self.name.as_deref() != Some(model)) {
            None => Cow::from(&self.original),
            Some(model) if self.original.is_empty() => {
                let is_alone = self.body[self.place.end..]
                    .trim_ascii_start()
                    .starts_with(b"}");
                let comma = if is_alone { "" } else { "," };
                format!("\"model\":{}{comma}", Value::from(model)).into()
            }
            Some(model) => Value::from(model).to_string().into(),
        };
        if self.body[self.place.clone()] == *text.as_bytes() {
            return None;
        }
        release();
        let mut body = Vec::from(mem::take(&mut self.body));
        body.reserve_exact(text.len().saturating_sub(self.place.len()));
        body.splice(self.place.clone(), text.bytes());
        self.place.end = self.place.start + text.len();
        self.body = body.into();
        Some(self.body.clone())
    }
}
