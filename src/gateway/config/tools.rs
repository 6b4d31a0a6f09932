//! The `[tools]` section.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ChannelEntry, ConfigError, TERMINAL,
    reader::{read_both, spelled},
};
use crate::{
    config::{ToolsConfig, Url},
    message::MediaSource,
    tools::{ChatTool, ChatTools},
};

#[cfg(feature = "mcp")]
type Server = crate::mcp::McpConfig;
#[cfg(not(feature = "mcp"))]
type Server = Value;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ToolsSection {
    #[serde(flatten)]
    pub(crate) own: OwnKeys,
    #[serde(flatten)]
    pub(crate) layer: ToolsConfig,
}

/// The keys that are not in the layer's config.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OwnKeys {
    /// Names and not [`ChatTool`]s, since other layers may bring tools of this kind.
    chat: Vec<String>,
    pub(crate) max_chat_sends: NonZeroUsize,
    /// By platform or account, and then by name. Each is an id or a URL.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) stickers: BTreeMap<String, BTreeMap<String, Url>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) mcp: BTreeMap<String, Server>,
}

impl Default for OwnKeys {
    fn default() -> Self {
        Self {
            chat: Vec::new(),
            max_chat_sends: const { NonZeroUsize::new(ChatTools::DEFAULT_MAX_SENDS).unwrap() },
            stickers: BTreeMap::new(),
            mcp: BTreeMap::new(),
        }
    }
}

impl ToolsSection {
    pub(super) fn read(table: &Value) -> Result<Self, ConfigError> {
        let read = read_both(table).and_then(|(own, layer)| Self { own, layer }.checked());
        read.map_err(|error| error.under("tools"))
    }

    fn checked(mut self) -> Result<Self, ConfigError> {
        _ = self.layer.layer()?;
        let names = ChatTool::ALL.map(ChatTool::name);
        #[cfg(feature = "handoff")]
        let names = [&names[..], &[crate::stack::HandOffTool::NAME]].concat();
        for (index, name) in self.own.chat.iter_mut().enumerate() {
            let unknown = || ConfigError::among("unknown chat tool", name, &names);
            let known = spelled(name, &names).ok_or_else(unknown);
            *name = (known.map_err(|error| error.under(&format!("chat[{index}]")))?).into();
        }
        for (channel, stickers) in &self.own.stickers {
            if let Some((name, _)) = stickers.iter().find(|(_, id)| id.0.trim().is_empty()) {
                let key = format!("stickers.{channel}.{name}");
                return Err(ConfigError::at(&key, "must be a sticker's id or URL"));
            }
        }
        if !self.own.stickers.is_empty() && !self.chat().any(|it| it == ChatTool::SendSticker) {
            let problem = "nothing sends these; add `send_sticker` to `tools.chat`";
            return Err(ConfigError::at("stickers", problem).with_related("chat"));
        }
        #[cfg(feature = "mcp")]
        self.servers().validate().map_err(super::under("mcp"))?;
        if !cfg!(feature = "mcp") && !self.own.mcp.is_empty() {
            let problem = "this program was built without the feature `mcp`";
            return Err(ConfigError::at("mcp", problem));
        }
        Ok(self)
    }

    /// With no channel at all, the config may have been read for the terminal.
    pub(crate) fn check_channels(&self, channels: &[ChannelEntry]) -> Result<(), ConfigError> {
        let names = channels.iter().flat_map(|it| [it.kind, &it.label]);
        let names = Vec::from_iter(BTreeSet::from_iter(names.chain([TERMINAL])));
        let mut keys = self.own.stickers.keys();
        match keys.find(|key| !channels.is_empty() && !names.contains(&key.as_str())) {
            Some(key) => Err(ConfigError::among("there is no such channel", key, &names)
                .under(&format!("tools.stickers.{key}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn chat_names(&self) -> &[String] {
        &self.own.chat
    }

    /// Those that `chat` lists.
    pub(crate) fn chat(&self) -> impl Iterator<Item = ChatTool> {
        let is_listed = |tool: &ChatTool| self.own.chat.iter().any(|name| name == tool.name());
        ChatTool::ALL.into_iter().filter(is_listed)
    }

    #[cfg(feature = "handoff")]
    pub(crate) fn has_hand_off(&self) -> bool {
        (self.own.chat.iter()).any(|name| name == crate::stack::HandOffTool::NAME)
    }

    /// The stickers of a channel: its platform's, and then its account's.
    pub(crate) fn stickers(&self, label: &str) -> impl Iterator<Item = (&str, MediaSource)> {
        let lists = [label.split('/').next().unwrap_or(label), label];
        let lists = lists.map(|key| self.own.stickers.get(key));
        lists.into_iter().flatten().flatten().map(|(name, id)| {
            let source = match id.0.trim() {
                url if url.contains("://") => MediaSource::Url(url.into()),
                id => MediaSource::Platform(id.into()),
            };
            (name.as_str(), source)
        })
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn servers(&self) -> crate::mcp::McpBuilder {
        let servers = self.own.mcp.iter();
        servers.fold(crate::mcp::McpServers::builder(), |all, (name, server)| {
            all.with_server(name, server.clone())
        })
    }
}
