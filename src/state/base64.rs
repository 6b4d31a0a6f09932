use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// Bytes in a stored JSON value.
#[derive(Clone, Debug)]
pub(crate) struct Base64(pub(crate) bytes::Bytes);

impl Serialize for Base64 {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let data = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        Ok(Self(data.map_err(serde::de::Error::custom)?.into()))
    }
}
