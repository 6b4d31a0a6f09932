use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::DebounceLayer;
use crate::util::config::InvalidValue;

/// The settings of a [`DebounceLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DebounceConfig {
    /// How long to wait for the rest of a burst: 500 ms by default. Zero is off.
    #[serde(alias = "windowMs")]
    pub window_ms: u64,
    /// A burst is released after this many windows: 5 by default. Zero is no cap.
    #[serde(alias = "maxWindows")]
    pub max_windows: u32,
}

impl Default for DebounceConfig {
    fn default() -> Self {
        Self {
            window_ms: 500,
            max_windows: 5,
        }
    }
}

impl DebounceConfig {
    /// The layer.
    pub fn layer(&self) -> Result<DebounceLayer, InvalidValue> {
        let layer = DebounceLayer::new(Duration::from_millis(self.window_ms));
        Ok(layer.with_max_windows(Some(self.max_windows).filter(|windows| *windows > 0)))
    }
}
