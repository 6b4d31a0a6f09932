use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower::service_fn;

use super::{ConfigError, Table, lines, reader::letters};
use crate::{
    ChunkLayer, DeliverLayer, Delivery, Error, Receipts,
    config::{ChunkConfig, DeliverConfig, HumanDelayConfig, HumanDelayMode},
    markup::Format,
    message::{
        BoxDeliverySink, Line, Lines,
        common_lines::{SHORTENED, WELCOME},
    },
};

const NOTICES: &str = "notices";

/// The keys of `[reply]` that stand for a line.
const SHORTHANDS: [(&str, Line); 2] = [("welcome", WELCOME), ("shortened_notice", SHORTENED)];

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
    welcome: Option<String>,
    /// As written.
    #[serde(default, skip_serializing)]
    notices: BTreeMap<String, String>,
    /// Checked. It is printed in place of `deliver`'s three.
    #[serde(skip_deserializing, rename(serialize = "notices"))]
    checked_notices: Lines,
    /// With the shorthands.
    #[serde(skip)]
    pub(crate) lines: Lines,
}

/// The layer pauses by default, and the gateway only when the config asks for it.
fn no_human_delay() -> HumanDelayConfig {
    let mut config = HumanDelayConfig::default();
    config.mode.replace(HumanDelayMode::Off);
    config
}

impl ReplyConfig {
    pub(super) fn read(table: &Table<'_>, known: &[Line]) -> Result<Self, ConfigError> {
        let mut config = Self {
            chunk: table.part()?,
            deliver: table.part_without(NOTICES)?,
            ..table.part()?
        };
        let notices = lines::read(&config.notices, known).map_err(|error| error.under(NOTICES))?;
        let mut lines = notices.clone();
        for (key, line, text) in config.shorthands() {
            if notices.get(line.key()).is_some() {
                return Err(lines::set_twice(key, &line, NOTICES));
            }
            lines = lines.with(line.key(), text);
        }
        (config.checked_notices, config.lines) = (notices, lines);
        _ = config.chunk_layer(&Format::markdown())?;
        Ok(config)
    }

    /// Each shorthand that is set: its key, its line and its text.
    pub(super) fn shorthands(&self) -> impl Iterator<Item = (&'static str, Line, &str)> {
        let texts = [&self.welcome, &self.chunk.shortened_notice];
        let all = SHORTHANDS.into_iter().zip(texts);
        all.filter_map(|((key, line), text)| Some((key, line, text.as_deref()?)))
    }

    /// Also checks that the line which ends a shortened reply fits one message of `format`.
    pub(crate) fn chunk_layer(&self, format: &Format) -> Result<ChunkLayer, ConfigError> {
        let layer = self.chunk.layer(format.clone())?;
        let mut reworded = self.chunk.clone();
        reworded.shortened_notice = self.lines.reworded(&SHORTENED, &[]);
        _ = (reworded.layer(format.clone()))
            .map_err(|error| ConfigError::at(SHORTENED.key(), error.problem()).under(NOTICES))?;
        Ok(layer)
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

/// Gives a channel's table each key of `[reply]` that it does not set, and each such line.
pub(super) fn inherit(channel: &mut Value, reply: &Value) {
    let mut reply = reply.clone();
    // A channel's line must win over the inherited one, under whichever name each has it.
    for (key, line) in SHORTHANDS {
        if entry(channel, key).is_some()
            && let Some(notices) = entry(&mut reply, NOTICES)
        {
            remove(notices, line.key());
        }
        if entry(channel, NOTICES).is_some_and(|notices| entry(notices, line.key()).is_some()) {
            remove(&mut reply, key);
        }
    }
    fill(channel, &reply);
}

fn fill(table: &mut Value, base: &Value) {
    for (key, value) in base.as_object().into_iter().flatten() {
        match entry(table, key) {
            Some(own) if letters(key) == NOTICES => fill(own, value),
            Some(_) => {}
            None => drop((table.as_object_mut()).map(|it| it.insert(key.clone(), value.clone()))),
        }
    }
}

fn remove(table: &mut Value, key: &str) {
    if let Value::Object(table) = table {
        table.retain(|written, _| letters(written) != letters(key));
    }
}

/// The value of `key`, in any spelling.
fn entry<'a>(table: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let mut entries = table.as_object_mut()?.iter_mut();
    entries.find_map(|(written, value)| (letters(written) == letters(key)).then_some(value))
}
