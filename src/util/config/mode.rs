//! Reads the name of a mode in any case, with or without `_` and `-`.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IntoDeserializer, Visitor},
    forward_to_deserialize_any,
};

pub(crate) fn in_any_case<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    T::deserialize(AnyCase(deserializer))
}

pub(crate) fn optional_in_any_case<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    #[derive(Deserialize)]
    #[serde(transparent, bound = "T: Deserialize<'de>")]
    struct Mode<T>(#[serde(deserialize_with = "in_any_case")] T);

    Ok(Option::deserialize(deserializer)?.map(|Mode(mode)| mode))
}

/// Only a deserializer is told an enum's names, and an error should list them.
struct AnyCase<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for AnyCase<D> {
    type Error = D::Error;

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let name = self.0.deserialize_str(OneOf(names))?;
        visitor.visit_enum(name.into_deserializer())
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

struct OneOf(&'static [&'static str]);

impl Visitor<'_> for OneOf {
    type Value = &'static str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "one of {}", self.0.join(", "))
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<&'static str, E> {
        let letters = word.trim().replace(['_', '-'], "");
        self.0
            .iter()
            .copied()
            .find(|name| name.eq_ignore_ascii_case(&letters))
            .ok_or_else(|| E::unknown_variant(word, self.0))
    }
}
