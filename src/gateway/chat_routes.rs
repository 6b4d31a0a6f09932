//! Gives a channel, a chat or a thread its own prompt, model and tools.

use super::{Config, config::ChannelEntry};
use crate::{DefaultStack, Stage, channel::Channel, session::RouteLayer, turn::Route};

/// What each of the config's routes sets.
#[derive(Clone)]
pub(super) struct ChatRoutes(Vec<Route>);

impl ChatRoutes {
    pub(super) fn new(
        config: &Config,
        #[cfg(feature = "tools")] tools: &super::tools::Tools,
    ) -> Self {
        let routes = config.routes.0.iter().map(|written| {
            let route = (written.model.iter().cloned()).fold(Route::new(), Route::with_model);
            let prompt = written.system_prompt.as_deref();
            prompt.into_iter().fold(route, Route::with_system_prompt)
        });
        #[cfg(feature = "tools")]
        let routes = (routes.zip(&tools.of_routes))
            .map(|(route, names)| names.iter().fold(route, Route::with_tools));
        Self(routes.collect())
    }

    /// Leaves the stack as it is if the channel has no route.
    pub(super) fn add_to(
        &self,
        stack: DefaultStack,
        config: &Config,
        entry: &ChannelEntry,
        platform: &dyn Channel,
    ) -> DefaultStack {
        let mut routes = Vec::from_iter(config.routes.0.iter().zip(&self.0));
        routes.retain(|(place, _)| place.channel == entry.kind || place.channel == entry.label);
        if routes.is_empty() {
            return stack;
        }
        // An account's route comes later, and so wins over its platform's for the same place.
        routes.sort_by_key(|(place, _)| place.channel != entry.kind);
        let mut layer = RouteLayer::new();
        for (place, route) in routes {
            layer = match (&place.chat, &place.thread) {
                (None, _) => layer.with_channel(route.clone()),
                (Some(chat), None) => layer.with_chat(chat, route.clone()),
                (Some(chat), Some(thread)) => layer.with_thread(chat, thread, route.clone()),
            };
        }
        if let Some(parents) = platform.parent_lookup() {
            layer = layer.with_parent_lookup(parents);
        }
        stack.with_layer(Stage::REPLY, layer)
    }
}
