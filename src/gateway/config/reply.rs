use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower::service_fn;

use super::{ConfigError, Table, reader::letters};
use crate::{
    DeliverLayer, Delivery, Error, HumanDelayLayer, Receipts,
    config::{ChunkConfig, DeliverConfig, HumanDelayConfig, HumanDelayMode},
    markup::Format,
    message::BoxDeliverySink,
};

/// `[reply]`, or that with a channel's overrides.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ReplyConfig {
    #[serde(flatten)]
    pub(crate) chunk: ChunkConfig,
    #[serde(flatten)]
    deliver: DeliverConfig,
    human_delay: HumanDelayConfig,
    pub(crate) prefix: Option<String>,
    pub(crate) link_previews: bool,
}

#[derive(Deserialize)]
struct OwnKeys {
    human_delay: Option<HumanDelayConfig>,
    prefix: Option<String>,
    link_previews: Option<bool>,
}

impl ReplyConfig {
    pub(super) fn read(table: &Table<'_>) -> Result<Self, ConfigError> {
        let (chunk, own): (ChunkConfig, OwnKeys) = (table.part()?, table.part()?);
        chunk.layer(Format::markdown())?;
        let mut off = HumanDelayConfig::default();
        off.mode.replace(HumanDelayMode::Off);
        Ok(Self {
            chunk,
            deliver: table.part()?,
            human_delay: own.human_delay.unwrap_or(off),
            prefix: own.prefix,
            link_previews: own.link_previews.unwrap_or(false),
        })
    }

    pub(crate) fn human_delay(&self) -> Result<HumanDelayLayer, ConfigError> {
        self.human_delay
            .layer()
            .map_err(super::under("human_delay"))
    }

    pub(crate) fn deliver(
        &self,
        has_typing: bool,
    ) -> Result<impl FnOnce(BoxDeliverySink) -> DeliverLayer<BoxDeliverySink> + use<>, ConfigError>
    {
        let mut deliver = self.deliver.clone();
        deliver.typing &= has_typing;
        // The sink does not exist yet, so the settings are checked on one that is never called.
        deliver.layer(service_fn(async |_: Delivery| {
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
