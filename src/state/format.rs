//! What the stored formats have in common.
//!
//! A stored value is JSON under the name of its version: `{"v1": …}`. Most of its types exist only
//! for that. Once released, they may gain a field that has a default, and an enum with an `other`
//! may gain a variant. Any other change is a new version.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

/// A stored value is damaged, or a newer release wrote it.
#[derive(Clone, Debug, thiserror::Error)]
pub struct FormatError {
    // The parser's own words are left out, since they quote the value.
    what: &'static str,
    newer_version: Option<u32>,
}

impl FormatError {
    pub(crate) fn damaged(what: &'static str) -> Self {
        Self {
            what,
            newer_version: None,
        }
    }

    /// For `bytes` that could not be read in any version up to `newest`.
    fn new(what: &'static str, bytes: &[u8], newest: u32) -> Self {
        let names = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(bytes);
        let version = |name: &String| name.strip_prefix('v')?.parse().ok();
        let version = names.unwrap_or_default().keys().find_map(version);
        Self {
            newer_version: version.filter(|version| *version > newest),
            ..Self::damaged(what)
        }
    }
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a stored {} ", self.what)?;
        match self.newer_version {
            Some(version) => write!(
                f,
                "is from a newer release, in version {version} of its format"
            ),
            None => f.write_str("is damaged"),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Versioned<A, B> {
    V1(A),
    V2(B),
}

impl<A: Serialize, B: Serialize> Versioned<A, B> {
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("stored types have only text for keys")
    }
}

/// In place of a version that a value does not have.
#[derive(Serialize, Deserialize)]
enum Never {}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    Versioned::<_, Never>::V1(value).encode()
}

#[cfg(feature = "session")]
pub(crate) fn encode_v2(value: &impl Serialize) -> Vec<u8> {
    Versioned::<Never, _>::V2(value).encode()
}

/// Reads a value that has only version 1.
pub(crate) fn decode<T: DeserializeOwned>(
    what: &'static str,
    bytes: &[u8],
) -> Result<T, FormatError> {
    match serde_json::from_slice::<Versioned<T, Never>>(bytes) {
        Ok(Versioned::V1(value)) => Ok(value),
        Err(_) => Err(FormatError::new(what, bytes, 1)),
    }
}

/// Reads a value that has two versions.
#[cfg(feature = "session")]
pub(crate) fn decode_any<A: DeserializeOwned, B: DeserializeOwned>(
    what: &'static str,
    bytes: &[u8],
) -> Result<Versioned<A, B>, FormatError> {
    serde_json::from_slice(bytes).map_err(|_| FormatError::new(what, bytes, 2))
}

/// Encodes or decodes about `size` bytes. A large value gets a blocking thread, so that it holds up
/// no other chat.
#[cfg(feature = "inbox")]
pub(crate) async fn off_runtime<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, tokio::task::JoinError> {
    /// Less takes about as long as handing it to another thread.
    const LARGE: usize = 32 << 10;
    match size < LARGE {
        true => Ok(work()),
        false => tokio::task::spawn_blocking(work).await,
    }
}
