//! The tools of all channels: a program's own, the chat tools, and those of MCP servers.

mod counter;
#[cfg(feature = "mcp")]
mod servers;

use std::sync::Arc;

use prometheus_client::registry::Registry;

use self::counter::CallCounter;
#[cfg(feature = "mcp")]
use self::servers::Servers;
use super::{
    Config, ConfigError,
    config::{ToolsSection, under},
    storage::Storage,
};
use crate::{
    DefaultStack, ToolLayer,
    channel::Capability,
    command::Commands,
    config::CommandsConfig,
    message::Tool,
    stack::approval_commands,
    tools::{APPROVE, ChatTool, ChatTools, DENY, ToolHandler, ToolSource},
    transport::BoxHttp,
};

/// What a program has given the builder.
#[derive(Default)]
pub(super) struct OwnTools {
    sources: Vec<Arc<dyn ToolSource>>,
    names: Vec<String>,
    /// Whether a source has tools whose names are known only in a turn.
    has_unnamed: bool,
}

impl OwnTools {
    pub(super) fn add(&mut self, tool: ToolHandler) -> Result<(), String> {
        let name = &tool.tool().name;
        if !Tool::is_valid_name(name) {
            let rule = "use 1 to 64 letters, digits, `_` or `-`";
            return Err(format!("`{name}` is no tool name: {rule}"));
        } else if self.names.contains(name) {
            return Err(format!("the tool `{name}` is given twice"));
        }
        self.names.push(name.clone());
        self.sources.push(Arc::new(tool));
        Ok(())
    }

    pub(super) fn add_source(&mut self, source: impl ToolSource) {
        self.sources.push(Arc::new(source));
        self.has_unnamed = true;
    }
}

#[derive(Clone)]
pub(super) struct Tools {
    /// With all but the chat tools, which need a channel's sink.
    layer: ToolLayer,
    has_sources: bool,
    /// The `tools` of each route, as the layer knows them.
    pub(super) of_routes: Vec<Option<Vec<String>>>,
    counter: CallCounter,
    #[cfg(feature = "mcp")]
    pub(super) servers: Option<Servers>,
}

impl Tools {
    /// It starts nothing.
    #[cfg_attr(not(feature = "mcp"), expect(unused_variables))]
    #[cfg_attr(not(any(feature = "handoff", feature = "mcp")), expect(unused_mut))]
    pub(super) fn new(
        config: &Config,
        http: &BoxHttp,
        mut own: OwnTools,
    ) -> Result<Self, ConfigError> {
        let section = &config.tools;
        let mut listed = section.chat_names().iter();
        if let Some(name) = listed.find(|name| own.names.contains(name)) {
            let problem = format!("the program has a tool `{name}` of its own");
            return Err(ConfigError::at("tools.chat", problem));
        }
        #[cfg(feature = "handoff")]
        if section.has_hand_off() {
            own.sources.push(Arc::new(crate::stack::HandOffTool));
        }
        section.check_channels(&config.channels)?;
        let of_routes = (config.routes).tools(section, &own.names, own.has_unnamed)?;
        #[cfg(feature = "mcp")]
        let servers = Servers::of(config, http, &own.names, &of_routes);
        #[cfg(feature = "mcp")]
        if let Some(servers) = &servers {
            own.sources.push(Arc::new(servers.clone()));
        }
        let (counter, has_sources) = (CallCounter::default(), !own.sources.is_empty());
        let counted = own.sources.into_iter().map(|it| counter.around(it));
        let layer = section.layer.layer().map_err(under("tools"))?;
        Ok(Self {
            layer: counted.fold(layer, ToolLayer::with_source),
            has_sources,
            of_routes,
            counter,
            #[cfg(feature = "mcp")]
            servers,
        })
    }

    /// `own` with `/approve` and `/deny`, if a tool can need them.
    pub(super) fn commands(
        &self,
        own: Commands,
        rules: &CommandsConfig,
    ) -> Result<Commands, ConfigError> {
        if !self.layer.may_need_approval() {
            return Ok(own);
        }
        let mut commands = approval_commands();
        if let Some(name) = [APPROVE, DENY].into_iter().find(|it| own.get(it).is_some()) {
            let problem = format!("the program has a command `/{name}`, which approvals need");
            return Err(ConfigError::new(problem));
        }
        let is_deny = |listed: &String| commands.get(listed).is_some_and(|it| it.name() == DENY);
        for (key, list) in [
            ("disabled", &rules.disabled),
            ("owners_only", &rules.owners_only),
        ] {
            if list.iter().any(is_deny) {
                let problem = "/deny is always open to the person who asked; list only /approve";
                return Err(ConfigError::at(key, problem).under("commands"));
            }
        }
        commands.merge(own);
        Ok(commands)
    }

    /// Leaves the stack as it is if the channel has no tool.
    pub(super) fn add_to(
        &self,
        mut stack: DefaultStack,
        section: &ToolsSection,
        storage: Option<&Storage>,
        (label, capabilities): (&str, &[Capability]),
    ) -> DefaultStack {
        let stickers = section.stickers(label);
        let stickers = Vec::from_iter(stickers.map(|(name, it)| (name.to_owned(), it)));
        let has = |capability| capabilities.contains(&capability);
        let chat = Vec::from_iter(section.chat().filter(|tool| match tool {
            ChatTool::React => has(Capability::Reactions),
            ChatTool::Poll => has(Capability::Polls),
            ChatTool::SendFile => has(Capability::Uploads),
            ChatTool::SendSticker => has(Capability::Stickers) || !stickers.is_empty(),
            _ => true,
        }));
        if !self.has_sources && chat.is_empty() {
            return stack;
        }
        if !chat.is_empty() {
            let (counter, max_sends) = (self.counter.clone(), section.own.max_chat_sends.get());
            stack = stack.with_tool_source(move |sink| {
                let tools = ChatTools::new(sink, chat).with_max_sends(max_sends);
                let tools = (stickers.into_iter())
                    .fold(tools, |tools, (name, it)| tools.with_sticker(name, it));
                counter.around(Arc::new(tools))
            });
        }
        let layer = match storage {
            Some(storage) => self.layer.clone().with_store(storage.clone()),
            None => self.layer.clone(),
        };
        stack.with_tools(layer)
    }

    /// It has the open questions of all channels while the state is in memory.
    pub(super) fn approvals(&self) -> crate::tools::ApprovalLayer {
        self.layer.approvals()
    }

    pub(super) fn register_in(&self, registry: &mut Registry) {
        self.counter.register_in(registry);
        #[cfg(feature = "mcp")]
        if let Some(servers) = &self.servers {
            servers.register_in(registry);
        }
    }
}
