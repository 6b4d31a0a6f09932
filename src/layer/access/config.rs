use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de::Visitor};

use super::AccessLayer;
use crate::util::config::{InvalidValue, require};

/// The settings of an [`AccessLayer`]. An id may be text or a number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AccessConfig {
    /// Who besides the owners may talk to the bot. `*` is anyone.
    #[serde(alias = "allowFrom", deserialize_with = "ids")]
    pub allow_from: Vec<String>,
    /// Who may use the owners' commands.
    #[serde(deserialize_with = "ids")]
    pub owners: Vec<String>,
}

impl AccessConfig {
    /// The layer.
    pub fn layer(&self) -> Result<AccessLayer, InvalidValue> {
        let owners = checked("owners", &self.owners)?;
        let problem = "must list ids; `*` is for `allow_from`";
        require(!owners.contains(&"*"), "owners", problem)?;
        Ok(AccessLayer::new()
            .with_allowed(checked("allow_from", &self.allow_from)?)
            .with_owners(owners))
    }
}

fn checked<'a>(key: &str, ids: &'a [String]) -> Result<Vec<&'a str>, InvalidValue> {
    let check = |(index, id): (usize, &'a String)| {
        let (key, id) = (format!("{key}[{index}]"), id.trim());
        require(!id.is_empty(), &key, "must not be empty")?;
        let problem = "holds a comma; give each id as an item of the list";
        require(!id.contains(','), &key, problem).map(|()| id)
    };
    ids.iter().enumerate().map(check).collect()
}

fn ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let ids = Vec::<Id>::deserialize(deserializer)?;
    Ok(ids.into_iter().map(|id| id.0).collect())
}

struct Id(String);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(IdVisitor).map(Self)
    }
}

struct IdVisitor;

impl Visitor<'_> for IdVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a whole number")
    }

    fn visit_str<E>(self, id: &str) -> Result<String, E> {
        Ok(id.to_owned())
    }

    fn visit_u64<E>(self, id: u64) -> Result<String, E> {
        Ok(id.to_string())
    }

    fn visit_i64<E>(self, id: i64) -> Result<String, E> {
        Ok(id.to_string())
    }
}
