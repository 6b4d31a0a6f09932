use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::HumanDelayLayer;
use crate::util::config::{InvalidValue, optional_in_any_case};

/// The settings of a [`HumanDelayLayer`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HumanDelayConfig {
    /// Without one it is `custom` if a bound is set, and else `off`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "optional_in_any_case")]
    pub mode: Option<HumanDelayMode>,
    /// The shortest `custom` pause: by default the [natural](HumanDelayLayer::natural) one.
    #[serde(alias = "minMs", skip_serializing_if = "Option::is_none")]
    pub min_ms: Option<u64>,
    /// The longest `custom` pause, with the same default. One below the shortest counts as that.
    #[serde(alias = "maxMs", skip_serializing_if = "Option::is_none")]
    pub max_ms: Option<u64>,
}

/// Whether to pause between blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HumanDelayMode {
    /// Not at all.
    Off,
    /// As [`HumanDelayLayer::natural`] does. It is also spelled `default`.
    #[serde(alias = "default")]
    Natural,
    /// Within the config's bounds.
    Custom,
}

impl HumanDelayConfig {
    /// The layer.
    pub fn layer(&self) -> Result<HumanDelayLayer, InvalidValue> {
        let [min, max] = [self.min_ms, self.max_ms].map(|bound| bound.map(Duration::from_millis));
        Ok(match self.mode {
            None if min.or(max).is_none() => HumanDelayLayer::off(),
            Some(HumanDelayMode::Off) => HumanDelayLayer::off(),
            Some(HumanDelayMode::Natural) => HumanDelayLayer::natural(),
            Some(HumanDelayMode::Custom) | None => HumanDelayLayer::custom(min, max),
        })
    }
}
