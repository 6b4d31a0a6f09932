use serde::{Deserialize, Serialize};

use super::{DeliverLayer, Notices};
use crate::{message::DeliverySink, util::config::InvalidValue};

/// The settings of a [`DeliverLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeliverConfig {
    /// Whether to show the typing sign. The default is `true`.
    pub typing: bool,
    /// What the chat is told when a reply fails or is incomplete.
    pub notices: Notices,
}

impl Default for DeliverConfig {
    fn default() -> Self {
        Self {
            typing: true,
            notices: Notices::default(),
        }
    }
}

impl DeliverConfig {
    /// The layer, delivering to `sink`.
    pub fn layer<K: DeliverySink>(&self, sink: K) -> Result<DeliverLayer<K>, InvalidValue> {
        let layer = DeliverLayer::new(sink).with_notices(self.notices.clone());
        Ok(match self.typing {
            true => layer,
            false => layer.with_typing(None),
        })
    }
}
