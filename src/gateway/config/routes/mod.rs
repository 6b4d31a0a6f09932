//! `[[routes]]`.

mod place;
#[cfg(feature = "tools")]
mod tools;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ChannelEntry, ConfigError, LlmConfig, ProviderConfig, llm::provider_of, platform::Platform,
    reader::read,
};
use crate::message::ModelRef;

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct RoutesSection(pub(crate) Vec<RouteConfig>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RouteConfig {
    /// A platform, one of its accounts, or the terminal.
    pub(crate) channel: String,
    pub(crate) chat: Option<String>,
    pub(crate) thread: Option<String>,
    pub(crate) system_prompt: Option<String>,
    /// As it is written, which may be an alias.
    #[serde(rename = "model")]
    model_name: Option<String>,
    #[serde(skip)]
    pub(crate) model: Option<ModelRef>,
    tools: Option<Vec<String>>,
}

fn key_of(index: usize) -> String {
    format!("routes[{index}]")
}

impl RoutesSection {
    /// It tells `llm` of the routes' models, since they may imply providers.
    pub(super) fn read(list: &Value, llm: &mut LlmConfig) -> Result<Self, ConfigError> {
        let routes: Option<Vec<RouteConfig>> = read(list).map_err(|error| error.under("routes"))?;
        let mut routes = routes.unwrap_or_default();
        for (index, route) in routes.iter_mut().enumerate() {
            let in_route = |error: ConfigError| error.under(&key_of(index));
            route.check_keys().map_err(in_route)?;
            let model = route.model_name.as_deref().map(|name| model(name, llm));
            let in_model = |error| in_route(error).with_related("llm.aliases");
            route.model = model.transpose().map_err(in_model)?;
            llm.routed.extend(route.model.clone());
        }
        Ok(Self(routes))
    }

    /// Refuses a model that cannot be called.
    pub(super) fn check_models(
        &self,
        llm: &LlmConfig,
        providers: &BTreeMap<String, ProviderConfig>,
    ) -> Result<(), ConfigError> {
        for (key, model) in self.models() {
            provider_of(model, providers).map_err(|it| it.under(&key).with_related("providers"))?;
            if llm.model.is_none() {
                let problem = "set `llm.model` too, for the chats that have no route";
                return Err(ConfigError::at(&key, problem).with_related("providers"));
            }
        }
        Ok(())
    }

    /// Writes each place as its platform does, and refuses one that no message can come from.
    /// `channels` is `None` if they were not read.
    pub(super) fn resolve_places(
        &mut self,
        platforms: &[Platform],
        channels: Option<&[ChannelEntry]>,
    ) -> Result<(), ConfigError> {
        let mut places = BTreeMap::new();
        for (index, route) in self.0.iter_mut().enumerate() {
            let key = key_of(index);
            let (channel, platform) = place::channel(&key, &route.channel, platforms, channels)?;
            route.channel = channel;
            let (chat, thread) = (route.chat.as_deref(), route.thread.as_deref());
            (route.chat, route.thread) =
                place::ids(chat, thread, platform).map_err(|error| error.under(&key))?;
            if let Some(earlier) =
                places.insert((&route.channel, &route.chat, &route.thread), index)
            {
                let last = match (&route.chat, &route.thread) {
                    (None, _) => "channel",
                    (_, None) => "chat",
                    _ => "thread",
                };
                let problem = "an earlier route is for the same place; put their keys in one";
                let error = ConfigError::at(last, problem).under(&key);
                return Err(error.with_related(&key).with_related(&key_of(earlier)));
            }
        }
        Ok(())
    }

    /// Each route's model, with its whole key.
    pub(crate) fn models(&self) -> impl Iterator<Item = (String, &ModelRef)> {
        let routes = self.0.iter().enumerate();
        routes.filter_map(|(index, it)| Some((key_of(index) + ".model", it.model.as_ref()?)))
    }
}

impl RouteConfig {
    fn check_keys(&self) -> Result<(), ConfigError> {
        if self.system_prompt.is_none() && self.model_name.is_none() && self.tools.is_none() {
            let problem = "this route changes nothing; give it `system_prompt`, `model` or `tools`";
            return Err(ConfigError::new(problem));
        }
        if self.tools.is_some() && !cfg!(feature = "tools") {
            let problem = "this program was built without the feature `tools`";
            return Err(ConfigError::at("tools", problem));
        }
        Ok(())
    }
}

/// An alias is in any letter case, as for `/model`.
fn model(name: &str, llm: &LlmConfig) -> Result<ModelRef, ConfigError> {
    let name = name.trim();
    let mut aliases = llm.aliases.iter();
    let aliased = aliases.find(|(alias, _)| alias.eq_ignore_ascii_case(name));
    let model = (aliased.map(|(_, model)| model.clone())).or_else(|| ModelRef::parse(name));
    model.ok_or_else(|| {
        let aliases = Vec::from_iter(llm.aliases.keys().map(String::as_str));
        let problem = "the value is neither `provider/model` nor one of `llm.aliases`";
        ConfigError::among(problem, name, &aliases).under("model")
    })
}
