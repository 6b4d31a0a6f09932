//! Reads the name of a mode in any case, with or without `_` and `-`.

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, IntoDeserializer},
};

/// Any value is taken, so that the error for a wrong one is the enum's, which lists its names.
#[derive(Deserialize)]
#[serde(untagged)]
enum Written {
    Text(String),
    Other(IgnoredAny),
}

impl Written {
    /// `T`'s names must be in lower case, without separators.
    fn read<'de, T: Deserialize<'de>, E: serde::de::Error>(self) -> Result<T, E> {
        let name = match self {
            Self::Text(word) => word.trim().replace(['_', '-'], "").to_lowercase(),
            Self::Other(_) => "not text".into(),
        };
        T::deserialize(name.into_deserializer())
    }
}

/// For `deserialize_with`: reads an enum's name in any case, with or without `_` and `-`.
pub fn in_any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Written::deserialize(deserializer)?.read()
}

/// [`in_any_case`] for an optional value.
pub fn optional_in_any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Option::deserialize(deserializer)?
        .map(Written::read)
        .transpose()
}
