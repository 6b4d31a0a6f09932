//! The `[media]` section.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ConfigError, reader::read_both, under};
use crate::{config::MediaConfig, message::ModelRef};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct MediaSection {
    #[serde(flatten)]
    pub(crate) own: OwnKeys,
    #[serde(flatten)]
    pub(crate) layer: MediaConfig,
}

/// The keys that are not in the layer's config.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OwnKeys {
    pub(crate) enabled: bool,
    /// The first transcribes, and the others are its fallbacks.
    pub(crate) transcribe: Vec<ModelRef>,
}

impl Default for OwnKeys {
    fn default() -> Self {
        Self {
            enabled: true,
            transcribe: Vec::new(),
        }
    }
}

impl MediaSection {
    pub(super) fn read(table: &Value) -> Result<Self, ConfigError> {
        let (own, layer): (OwnKeys, MediaConfig) =
            read_both(table).map_err(|error| error.under("media"))?;
        _ = layer.layer().map_err(under("media"))?;
        if !cfg!(feature = "transcription") && !own.transcribe.is_empty() {
            let problem = "this program was built without the feature `transcription`";
            return Err(ConfigError::at("media.transcribe", problem));
        }
        Ok(Self { own, layer })
    }
}
