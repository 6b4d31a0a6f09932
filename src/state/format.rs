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
    fn new(what: &'static str, bytes: &[u8]) -> Self {
        let names = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(bytes);
        let version = |name: &String| name.strip_prefix('v')?.parse().ok();
        let version = names.unwrap_or_default().keys().find_map(version);
        Self {
            what,
            newer_version: version.filter(|version| *version > 1),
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
enum Versioned<T> {
    #[serde(rename = "v1")]
    V1(T),
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned::V1(value)).expect("stored types have only text for keys")
}

pub(crate) fn decode<T: DeserializeOwned>(
    what: &'static str,
    bytes: &[u8],
) -> Result<T, FormatError> {
    let Versioned::V1(value) =
        serde_json::from_slice(bytes).map_err(|_| FormatError::new(what, bytes))?;
    Ok(value)
}
