//! Adds a program's own parts to the gateway.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fmt,
    sync::{Arc, OnceLock},
};

use axum::{
    extract::Request,
    response::IntoResponse,
    routing::{MethodRouter, any_service},
};
use tower::{Layer, Service};

use super::{
    Config, ConfigError, Gateway, Store,
    assembly::{Assembly, UserLayer},
    config::{TERMINAL, under},
    connected::connect_all,
    counters::Counters,
    models::Models,
    routes::Routes,
    storage::Location,
};
use crate::{
    LlmService, Stage,
    channel::Channel,
    command::{Command, Commands, RegistryError},
    empty_reply::EmptyReplyLayer,
    message::BoxLlm,
    stack::StackLayer,
    store::{Erase, MemoryRecords, RecordStore},
    transport::{BoxHttp, HttpService},
};

/// Builds a [`Gateway`] with parts of your own. It keeps the config, the metrics, readiness and
/// shutdown.
///
/// A mistake, such as a name that is taken, is reported by [`build`](Self::build).
///
/// ```
/// use std::time::Duration;
/// use tower::{service_fn, timeout::TimeoutLayer};
/// use tower_reply::{BoxError, Prompt, Reply, Stage, gateway::{Gateway, Loader}};
///
/// let config = Loader::new().parse_toml(r#"providers.local.api = "custom""#)?;
/// let model = service_fn(async |_: Prompt| Ok::<_, BoxError>(Reply::text("Hello!")));
/// let gateway = Gateway::builder(config)
///     .with_provider("local", model)
///     .with_layer(Stage::MODEL_ATTEMPT, TimeoutLayer::new(Duration::from_secs(20)))
///     .with_route("/version", axum::routing::get(async || "1.0"))
///     .build()?;
/// # Ok::<_, BoxError>(())
/// ```
#[must_use]
pub struct GatewayBuilder {
    config: Config,
    http: Option<BoxHttp>,
    /// The store that was given, or the config's once it has been asked for.
    store: OnceLock<(Location, Arc<dyn RecordStore>)>,
    layers: Vec<UserLayer>,
    erasers: Vec<Arc<dyn Erase>>,
    commands: Commands,
    command_names: Vec<String>,
    providers: BTreeMap<String, BoxLlm>,
    routes: Vec<(String, MethodRouter)>,
    counters: Counters,
    channels: BTreeMap<String, Box<dyn Channel>>,
    #[cfg(feature = "tools")]
    tools: super::tools::OwnTools,
    first_mistake: Option<ConfigError>,
}

impl Gateway {
    /// Builds it with nothing added. Nothing is sent, and no store is opened, until it is used.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        Self::builder(config).build()
    }

    /// Starts a gateway to which you can add parts of your own.
    pub fn builder(config: Config) -> GatewayBuilder {
        GatewayBuilder {
            config,
            http: None,
            store: OnceLock::new(),
            layers: Vec::new(),
            erasers: Vec::new(),
            commands: Commands::default(),
            command_names: Vec::new(),
            providers: BTreeMap::new(),
            routes: Vec::new(),
            counters: Counters::default(),
            channels: BTreeMap::new(),
            #[cfg(feature = "tools")]
            tools: super::tools::OwnTools::default(),
            first_mistake: None,
        }
    }
}

impl GatewayBuilder {
    /// Adds a layer to every channel's stack, and to the terminal's. Of several at one stage the
    /// first is outermost.
    pub fn with_layer<S: 'static>(
        self,
        stage: Stage<S>,
        layer: impl StackLayer<S> + Clone + Sync,
    ) -> Self {
        self.add_layer(None, stage, layer)
    }

    /// Adds a layer for `channel` only: a platform such as `telegram`, one of its accounts such as
    /// `telegram/work`, or `terminal`. If the gateway has channels, one of them must match.
    pub fn with_channel_layer<S: 'static>(
        self,
        channel: impl Into<String>,
        stage: Stage<S>,
        layer: impl StackLayer<S> + Clone + Sync,
    ) -> Self {
        self.add_layer(Some(channel.into()), stage, layer)
    }

    /// Adds a command, whose names must be free. It obeys `[commands]`, and shows in `/help` and in
    /// the platforms' menus.
    pub fn with_command(self, command: Command) -> Self {
        match self.commands.get(command.name()) {
            Some(_) => self.mistake(RegistryError::NameTaken(command.name().into())),
            None => self.with_command_override(command),
        }
    }

    /// Adds a command in place of the built-in one of its name, as [`Commands::register`] does.
    pub fn with_command_override(mut self, command: Command) -> Self {
        let name = command.name().to_owned();
        if self.command_names.contains(&name) {
            return self.mistake(RegistryError::NameTaken(name));
        }
        self.command_names.push(name);
        match self.commands.register(command) {
            Ok(()) => self,
            Err(error) => self.mistake(error),
        }
    }

    /// Adds a tool for every channel and the terminal. It obeys the limits in `[tools]`, and its
    /// approvals are kept in the gateway's store.
    #[cfg(feature = "tools")]
    pub fn with_tool(mut self, tool: crate::tools::ToolHandler) -> Self {
        match self.tools.add(tool) {
            Ok(()) => self,
            Err(problem) => self.mistake(problem),
        }
    }

    /// Adds tools that vary with the time, the chat or the sender.
    #[cfg(feature = "tools")]
    pub fn with_tool_source(mut self, source: impl crate::tools::ToolSource) -> Self {
        self.tools.add_source(source);
        self
    }

    /// Adds a channel that is made in code. It runs as a built-in one does, by the common keys of
    /// `[channels.NAME]`, which [`Loader::with_channel_table`] lets the config have. For one of
    /// several accounts, `name` is as in `pager/work`.
    ///
    /// A channel with keys of its own needs only [`Loader::with_channel`].
    ///
    /// ```
    /// use tower_reply::{channel::terminal::Terminal, gateway::{Gateway, Loader}};
    ///
    /// let loader = Loader::new().with_channel_table("console");
    /// let config = loader.parse_toml(r#"channels.console.allow_from = ["you"]"#)?;
    /// let gateway = Gateway::builder(config).with_channel("console", Terminal::stdout()).build()?;
    /// # Ok::<_, tower_reply::BoxError>(())
    /// ```
    ///
    /// [`Loader::with_channel`]: crate::gateway::Loader::with_channel
    /// [`Loader::with_channel_table`]: crate::gateway::Loader::with_channel_table
    pub fn with_channel(mut self, name: &str, channel: impl Channel) -> Self {
        match self.channels.insert(name.into(), Box::new(channel)) {
            None => self,
            Some(_) => self.mistake(format!("the channel `{name}` is given twice")),
        }
    }

    /// Supplies the provider that the config declares as `[providers.NAME]` with `api = "custom"`.
    /// It gets failover, retry and metrics as any other does, and finds its model and its key in
    /// the prompt's [target](crate::Prompt::target). A config need not use it.
    pub fn with_provider(mut self, name: impl Into<String>, provider: impl LlmService) -> Self {
        let name = name.into();
        if self.providers.contains_key(&name) {
            return self.mistake(format!("the provider `{name}` is given twice"));
        }
        let provider = BoxLlm::new(EmptyReplyLayer::new().layer(provider));
        self.providers.insert(name, provider);
        self
    }

    /// Serves `path`, and all that is under it, on the gateway's listener and within the limits of
    /// `[server]`. The service, which may be an axum `Router`, sees the rest of the path. The path
    /// `/` matches only itself.
    ///
    /// The gateway checks no credential for it.
    pub fn with_route<S>(mut self, path: impl Into<String>, service: S) -> Self
    where
        S: Service<
                Request,
                Response: IntoResponse + 'static,
                Error = Infallible,
                Future: Send + 'static,
            >,
        S: Clone + Send + Sync + 'static,
    {
        self.routes.push((path.into(), any_service(service)));
        self
    }

    /// Shows a count of your own in `/metrics`, as `tower_reply_NAME_total`. `read` is called at each
    /// scrape, and must not block. `name` must not be that of one of the gateway's own metrics.
    pub fn with_counter(
        mut self,
        name: &str,
        help: &str,
        read: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        self.counters.add(name, help, read);
        match self.counters.check() {
            Ok(()) => self,
            Err(problem) => self.mistake(problem),
        }
    }

    /// Has `eraser` remove its records of a chat when that is erased. Give it whatever keeps words
    /// or ids in [`records`](Self::records), or in a database of your own.
    pub fn with_eraser(mut self, eraser: impl Erase) -> Self {
        self.erasers.push(Arc::new(eraser));
        self
    }

    /// Keeps the state in `store`, in place of the one that `store.url` names. Call it once, and
    /// before [`records`](Self::records).
    pub fn with_store(self, store: impl Store) -> Self {
        let store = Arc::new(store);
        let location = Location::new(Some(store.clone()), "custom".into());
        match self.store.set((location, store)) {
            Ok(()) => self,
            Err(_) => self.mistake("`with_store` must be called once, and before `records`"),
        }
    }

    /// Calls the models and the platforms with this client, in place of the default one.
    pub fn with_http(mut self, http: impl HttpService) -> Self {
        match self.http.replace(BoxHttp::new(http)) {
            None => self,
            Some(_) => self.mistake("`with_http` must be called once"),
        }
    }

    /// The gateway's store, for the state of your own layers, commands and routes. With
    /// `store.url = "memory"` the records last as long as the process.
    pub fn records(&self) -> Result<Arc<dyn RecordStore>, ConfigError> {
        Ok(self.store()?.1.clone())
    }

    /// Builds the gateway. Nothing is sent, and no store is opened, until it is used.
    pub fn build(self) -> Result<Gateway, ConfigError> {
        let store = self.store()?.clone();
        if let Some(mistake) = self.first_mistake {
            return Err(mistake);
        }
        let (config, layers) = (self.config, self.layers);
        let http = match self.http {
            Some(http) => http,
            None => BoxHttp::new(config.http_client()?),
        };
        let from_config = || {
            config.check_listeners()?;
            let commands = self.commands;
            #[cfg(feature = "tools")]
            let tools = super::tools::Tools::new(&config, &http, self.tools)?;
            #[cfg(feature = "tools")]
            let commands = tools.commands(commands, &config.commands)?;
            #[cfg(feature = "handoff")]
            let commands = super::handoff::commands(commands, &config)?;
            let commands = config.commands.apply(commands);
            let commands = commands.map_err(under("commands"))?;
            let models = Models::new(&config, &http, &self.providers)?;
            let assembly = Assembly::new(
                &config,
                store,
                models,
                commands,
                layers.clone(),
                #[cfg(feature = "tools")]
                tools,
            )?;
            let channels = connect_all(&config, &assembly, &http, self.channels)?;
            Ok((channels, assembly))
        };
        let (channels, assembly) =
            from_config().map_err(|error: ConfigError| error.in_file(config.file.as_deref()))?;

        for eraser in self.erasers {
            assembly.erasers.add(eraser);
        }
        #[cfg(feature = "proxy")]
        let proxy = super::proxy::ProxyServer::new(&config, &assembly, &http)
            .map_err(|error| error.in_file(config.file.as_deref()))?;

        let labels = || channels.iter().map(|channel| channel.label.as_str());
        // With no channel at all, the config may have been read for the terminal.
        if !channels.is_empty() {
            check_channel_names(&layers, &labels().chain([TERMINAL]).collect::<Vec<_>>())?;
        }
        let routes = Routes::new(labels(), self.routes)?;
        Ok(Gateway {
            config,
            assembly,
            channels,
            routes,
            counters: self.counters,
            #[cfg(feature = "proxy")]
            proxy,
        })
    }

    fn add_layer<S: 'static>(
        mut self,
        channel: Option<String>,
        stage: Stage<S>,
        layer: impl StackLayer<S> + Clone + Sync,
    ) -> Self {
        self.layers.push(UserLayer {
            channel,
            add: Arc::new(move |stack| stack.with_layer(stage, layer.clone())),
        });
        self
    }

    fn store(&self) -> Result<&(Location, Arc<dyn RecordStore>), ConfigError> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let location = self.config.store.location();
        let location = location.map_err(|error| error.in_file(self.config.file.as_deref()))?;
        let records: Arc<dyn RecordStore> = match location.storage.clone() {
            Some(storage) => storage,
            None => Arc::new(MemoryRecords::default()),
        };
        Ok(self.store.get_or_init(|| (location, records)))
    }

    fn mistake(mut self, problem: impl fmt::Display) -> Self {
        self.first_mistake.get_or_insert(ConfigError::new(problem));
        self
    }
}

/// A misspelt name must not leave a channel without its layer.
fn check_channel_names(layers: &[UserLayer], labels: &[&str]) -> Result<(), ConfigError> {
    for layer in layers {
        if let Some(name) = &layer.channel
            && !labels.iter().any(|label| layer.is_for(label))
        {
            let problem = format!("a layer is for `{name}`, and there is no such channel");
            return Err(ConfigError::among(&problem, name, labels));
        }
    }
    Ok(())
}

impl fmt::Debug for GatewayBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
