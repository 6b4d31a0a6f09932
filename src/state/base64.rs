use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serializer, de::Error};

/// Bytes in a stored JSON value.
#[cfg(any(feature = "http", feature = "inbox"))]
#[derive(serde::Serialize, Deserialize)]
pub(crate) struct Base64(#[serde(with = "self")] pub(crate) Bytes);

pub(super) fn serialize<S: Serializer>(data: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(data))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    let data = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    data.map(Bytes::from).map_err(Error::custom)
}
