//! What holds in one place, in place of the layers' own settings.

use std::sync::Arc;

use tower::util::BoxCloneSyncService;

use crate::{
    message::{Address, Error, ModelRef},
    util::debug_fields,
};

/// Gives the id of the chat that a chat is a thread of, where threads have ids as chats do. It gives
/// `None` for a chat that is no thread.
pub type ParentLookup = BoxCloneSyncService<Address, Option<String>, Error>;

/// A turn's own system prompt, default model and tools. What it does not set stays as it is.
///
/// `RouteLayer` puts it on the turn by the message's place, and Session and `ToolLayer` read it. A
/// layer of yours can choose one by anything else. Put that below the inbox, and above Command.
///
/// ```
/// use tower::util::MapRequestLayer;
/// use tower_reply::{Inbound, turn::Route};
///
/// let quiet_in_groups = MapRequestLayer::new(|message: Inbound| {
///     if message.is_group() {
///         message.turn().insert(Route::new().with_system_prompt("Be brief.").without_tools());
///     }
///     message
/// });
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Route {
    system_prompt: Option<Arc<str>>,
    model: Option<ModelRef>,
    tools: Option<Arc<[String]>>,
}

debug_fields!(Route, model, tools);

impl Route {
    /// A route that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the session's system prompt. With a blank one there is none.
    pub fn with_system_prompt(mut self, prompt: impl Into<Arc<str>>) -> Self {
        self.system_prompt = Some(prompt.into());
        self
    }

    /// Replaces the default model. The fallbacks stay, and a model that `/model` has chosen wins.
    pub fn with_model(mut self, model: ModelRef) -> Self {
        self.model = Some(model);
        self
    }

    /// Has `ToolLayer` offer and run only these of its tools, each under its own permission.
    ///
    /// A tool is named as the model knows it, or by its origin: `hotel.book` is a tool of the MCP
    /// server `hotel`, and `hotel.*` is all of them. `*` is every tool.
    pub fn with_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Has `ToolLayer` offer and run no tool.
    pub fn without_tools(self) -> Self {
        self.with_tools(Vec::<String>::new())
    }

    /// This route, with what `wider` sets for the rest.
    pub fn or(self, wider: &Self) -> Self {
        Self {
            system_prompt: self.system_prompt.or_else(|| wider.system_prompt.clone()),
            model: self.model.or_else(|| wider.model.clone()),
            tools: self.tools.or_else(|| wider.tools.clone()),
        }
    }

    /// The system prompt, if it sets one. That may be blank.
    pub fn system_prompt(&self) -> Option<&Arc<str>> {
        self.system_prompt.as_ref()
    }

    /// The default model, if it sets one.
    pub fn model(&self) -> Option<&ModelRef> {
        self.model.as_ref()
    }

    /// The names of the only tools that may run, if it limits them.
    pub fn tools(&self) -> Option<&[String]> {
        self.tools.as_deref()
    }
}
