use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower::service_fn;

use super::{ConfigError, Table, reader::letters};
use crate::{
    DeliverLayer, Delivery, Error, Receipts,
    config::{ChunkConfig, DeliverConfig, HumanDelayConfig, HumanDelayMode},
    markup::Format,
    message::BoxDeliverySink,
};

/// `[reply]`, or that with a channel's overrides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReplyConfig {
    #[serde(flatten, skip_deserializing)]
    pub(crate) chunk: ChunkConfig,
    #[serde(flatten, skip_deserializing)]
    deliver: DeliverConfig,
    #[serde(default = "no_human_delay")]
    pub(crate) human_delay: HumanDelayConfig,
    pub(crate) prefix: Option<String>,
    #[serde(default)]
    pub(crate) link_previews: bool,
}

/// The layer pauses by default, and the gateway only when the config asks for it.
fn no_human_delay() -> HumanDelayConfig {
    let mut config = HumanDelayConfig::default();
    config.mode.replace(HumanDelayMode::Off);
    config
}

impl ReplyConfig {
    pub(super) fn read(table: &Table<'_>) -> Result<Self, ConfigError> {
        let config = Self {
            chunk: table.part()?,
            deliver: table.part()?,
            ..table.part()?
        };
        _ = config.chunk.layer(Format::markdown())?;
        Ok(config)
    }

    pub(crate) fn deliver(
        &self,
        has_typing: bool,
    ) -> Result<impl FnOnce(BoxDeliverySink) -> DeliverLayer<BoxDeliverySink> + use<>, ConfigError>
    {
        let mut deliver = self.deliver.clone();
        deliver.typing &= has_typing;
        // The sink does not exist yet, so the settings are checked on one that is never called.
        _ = deliver.layer(service_fn(async |_: Delivery| {
            Ok::<_, Error>(Receipts::default())
        }))?;
        Ok(move |sink| deliver.layer(sink).expect("the settings were checked"))
    }
}

/// Gives a channel's table each key of `[reply]` that it does not set, and each such notice.
pub(super) fn inherit(channel: &mut Value, reply: &Value) {
    let (Some(channel), Some(reply)) = (channel.as_object_mut(), reply.as_object()) else {
        return;
    };
    for (key, base) in reply {
        let name = letters(key);
        match channel.iter_mut().find(|(own, _)| letters(own) == name) {
            Some((_, own)) if name == "notices" => inherit(own, base),
            Some(_) => {}
            None => drop(channel.insert(key.clone(), base.clone())),
        }
    }
}
