use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Config, ConfigError, InboundConfig, LlmConfig, OverflowConfig, ProviderConfig, ReplyConfig,
    ServerConfig, Starter, Table, channel,
    environment::{Environment, Process},
    mistakes,
    platform::{self, Platform},
    reader::{read, read_both, spelled},
    secret::KnownSecrets,
    text::{folder_of, is_json, parse_toml, read_tree},
    under,
    variables::{Expander, Lookup},
};
use crate::{
    channel::ChannelConfig,
    config::{CommandsConfig, InboxConfig, SessionConfig},
    inbox::MemoryInbox,
    message::Line,
};

/// Reads a [`Config`].
///
/// ```
/// use tower_reply::gateway::Loader;
///
/// let loader = Loader::new().with_environment(|name| (name == "PORT").then(|| "9000".into()));
/// let config = loader.parse_toml(r#"server.listen = "127.0.0.1:${PORT}""#)?;
/// assert_eq!(config.listen(), "127.0.0.1:9000");
/// # Ok::<_, tower_reply::gateway::ConfigError>(())
/// ```
#[must_use]
pub struct Loader {
    process: Process,
    env_file: Option<PathBuf>,
    scope: Scope,
    platforms: Vec<Platform>,
    lines: Vec<Line>,
}

/// How much of a config is needed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    All,
    WithoutChannels,
    Store,
}

/// A `Value` is a table that several types share.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Sections {
    server: ServerConfig,
    store: Value,
    llm: Value,
    providers: BTreeMap<String, ProviderConfig>,
    inbound: InboundConfig,
    #[cfg(feature = "media")]
    media: Value,
    tools: Value,
    queue: Value,
    session: SessionConfig,
    commands: CommandsConfig,
    reply: Value,
    budget: Value,
    handoff: Value,
    routes: Value,
    admin: Value,
    proxy: Value,
    channels: BTreeMap<String, Value>,
}

impl Sections {
    /// Refuses a section that this build would ignore.
    fn check_features(&self) -> Result<(), ConfigError> {
        for (name, is_built, section) in [
            ("tools", cfg!(feature = "tools"), &self.tools),
            ("handoff", cfg!(feature = "handoff"), &self.handoff),
            ("admin", cfg!(feature = "admin"), &self.admin),
            ("proxy", cfg!(feature = "proxy"), &self.proxy),
        ] {
            if !is_built && !section.is_null() {
                let problem = format!("this program was built without the feature `{name}`");
                return Err(ConfigError::at(name, problem));
            }
        }
        Ok(())
    }
}

impl Loader {
    /// Takes variables from the process's environment.
    pub fn new() -> Self {
        Self {
            process: Arc::new(|name| std::env::var(name).ok()),
            env_file: None,
            scope: Scope::All,
            platforms: platform::BUILT_IN.to_vec(),
            lines: crate::lines::built_in(),
        }
    }

    /// Takes variables from `lookup`, in place of the process's environment.
    pub fn with_environment(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.process = Arc::new(lookup);
        self
    }

    /// Takes the variables that the environment lacks from this file, in place of the `.env` beside
    /// the config. The process's environment is never changed.
    pub fn with_env_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.env_file = Some(file.into());
        self
    }

    /// Reads `[channels.NAME]` for a platform of your own, which the gateway then builds and runs
    /// as it does a built-in one. It replaces a platform of the same name.
    pub fn with_channel<C: ChannelConfig>(self) -> Self {
        self.with_platform(Platform::of::<C>())
    }

    /// Reads `[channels.NAME]` with only the keys that every channel has, for a channel that you
    /// make in code and give to the gateway's builder.
    pub fn with_channel_table(self, name: &'static str) -> Self {
        self.with_platform(Platform::without_keys(name))
    }

    fn with_platform(mut self, platform: Platform) -> Self {
        self.platforms.retain(|other| other.name != platform.name);
        self.platforms.push(platform);
        self
    }

    /// Lets `notices` reword these lines of your own layers and commands. One of them replaces an
    /// earlier line that has its key.
    pub fn with_lines(mut self, lines: &[Line]) -> Self {
        for line in lines {
            self.lines.retain(|other| other.key() != line.key());
            self.lines.push(*line);
        }
        self
    }

    /// Skips `[channels]`, `[handoff]`, `[admin]` and `[proxy]`, so that a chat in the terminal needs
    /// none of their secrets.
    pub fn without_channels(mut self) -> Self {
        self.scope = Scope::WithoutChannels;
        self
    }

    /// Needs only `[store]`, so that [looking into it](crate::gateway::Gateway::stored) takes no key
    /// or token. `[llm]` and `[providers]` are read if they can be.
    pub fn for_store(mut self) -> Self {
        self.scope = Scope::Store;
        self
    }

    /// The names that `[channels]` may have.
    pub fn channel_names(&self) -> Vec<&'static str> {
        self.platforms.iter().map(|it| it.name).collect()
    }

    /// A config for `channels` that works once its variables are set.
    pub fn starter(&self, channels: &[&str]) -> Result<Starter, ConfigError> {
        Starter::new(&self.platforms, channels)
    }

    /// Whether [`load`](Self::load) takes a file of this name for JSON5.
    pub fn reads_as_json5(file: &Path) -> bool {
        is_json(file)
    }

    /// Reads a file: JSON5 if its name ends in `.json5` or `.json`, else TOML.
    ///
    /// A `.env` in the file's folder supplies the variables that the environment lacks. A relative
    /// path in `store.url` or `${file:..}` starts there too.
    pub fn load(&self, file: impl AsRef<Path>) -> Result<Config, ConfigError> {
        self.load_and_build(Some(file.as_ref()), Ok)
    }

    /// Does what [`load`](Self::load) does, and gives the config to `build`. One error then has the
    /// mistakes that either finds. To find them all, `build` may be called several times.
    ///
    /// Without a file, the config is the defaults, and the `.env` is that of the working folder.
    ///
    /// ```no_run
    /// use tower_reply::gateway::{Gateway, Loader};
    ///
    /// let gateway = Loader::new().load_and_build(Some("bot.toml".as_ref()), Gateway::new)?;
    /// # Ok::<_, tower_reply::gateway::ConfigError>(())
    /// ```
    pub fn load_and_build<T>(
        &self,
        file: Option<&Path>,
        build: impl FnMut(Config) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let tree = file.map_or_else(|| parse_toml(""), read_tree);
        let tree = tree.map_err(|error| error.in_file(file))?;
        let environment = self.environment(Some(file.map_or(Path::new(""), folder_of)))?;
        self.read_scope(tree, file, &environment, build)
    }

    /// Reads TOML. The empty text gives the defaults, and a model from the environment.
    pub fn parse_toml(&self, text: &str) -> Result<Config, ConfigError> {
        self.read_scope(parse_toml(text)?, None, &self.environment(None)?, Ok)
    }

    fn environment(&self, folder: Option<&Path>) -> Result<Environment, ConfigError> {
        let process = self.process.clone();
        match (&self.env_file, folder) {
            (Some(file), _) => Environment::with_named_file(process, file),
            (None, Some(folder)) => Ok(Environment::in_folder(process, folder)),
            (None, None) => Ok(Environment::without_file(process)),
        }
    }

    fn read_scope<T>(
        &self,
        mut tree: Value,
        file: Option<&Path>,
        environment: &Environment,
        mut build: impl FnMut(Config) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let is_among = |key: &str, names: &[&'static str]| spelled(key, names).is_some();
        match self.scope {
            Scope::All => {}
            Scope::WithoutChannels => empty_sections(&mut tree, |key| {
                is_among(key, &["channels", "handoff", "admin", "proxy"])
            }),
            Scope::Store => {
                empty_sections(&mut tree, |key| {
                    !is_among(key, &["store", "llm", "providers"])
                });
                if let Ok(built) = self.read_all(tree.clone(), file, environment, true, &mut build)
                {
                    return Ok(built);
                }
                empty_sections(&mut tree, |key| !is_among(key, &["store"]));
                return self.read_all(tree, file, environment, false, build);
            }
        }
        self.read_all(tree, file, environment, true, build)
    }

    /// With `implies`, the environment also gives the models and credentials that the tree omits.
    fn read_all<T>(
        &self,
        mut tree: Value,
        file: Option<&Path>,
        environment: &Environment,
        implies: bool,
        build: impl FnMut(Config) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let used = RefCell::new(BTreeSet::new());
        let lookup = |name: &str| {
            used.borrow_mut().insert(name.to_owned());
            environment.get(name)
        };
        let implied = |name: &str| implies.then(|| lookup(name)).flatten();
        let folder = file.map_or(Path::new(""), folder_of);
        let mut expander = Expander::new(&lookup, folder, environment.file_name());
        let in_file = |error: ConfigError| error.in_file(file);
        let unexpanded = expander
            .expand(&mut tree, "")
            .into_iter()
            .map(in_file)
            .collect();
        let resolve = |tree: &Value| {
            let mut config = self.resolve(tree, &implied, environment).map_err(in_file)?;
            config.file = file.map(Path::to_owned);
            config.store.folder = folder.to_owned();
            config.secrets = expander.secrets.clone();
            config.environment_warnings = environment.warnings(&used.borrow());
            Ok(config)
        };
        let mut warnings = None;
        let built = mistakes::collect(tree, unexpanded, &mut warnings, resolve, build);
        let mut all = environment.mistakes(&used.borrow());
        match built {
            Ok(built) if all.is_empty() => return Ok(built),
            Ok(_) => {}
            Err(mistakes) => all.extend(mistakes),
        }
        all.extend_from_slice(environment.unread());
        Err(ConfigError::all(
            all,
            warnings.unwrap_or_default(),
            &expander.secrets,
        ))
    }

    fn resolve(
        &self,
        tree: &Value,
        lookup: Lookup<'_>,
        environment: &Environment,
    ) -> Result<Config, ConfigError> {
        let mut sections: Sections = read(tree)?;

        sections.server.resolve()?;
        let (store, inbox) = read_both(&sections.store).map_err(|error| error.under("store"))?;
        let (queue, overflow) = read_both(&sections.queue).map_err(|error| error.under("queue"))?;
        let (mut llm, failover): (LlmConfig, _) =
            read_both(&sections.llm).map_err(|error| error.under("llm"))?;
        #[cfg(feature = "media")]
        let media = super::media::MediaSection::read(&sections.media)?;
        #[cfg(all(feature = "media", feature = "transcription"))]
        if media.own.enabled {
            llm.transcribers.clone_from(&media.own.transcribe);
        }
        let mut routes = super::RoutesSection::read(&sections.routes, &mut llm)?;
        llm.resolve(&mut sections.providers, lookup)?;
        routes.check_models(&llm, &sections.providers)?;
        #[cfg(feature = "tools")]
        let tools = super::ToolsSection::read(&sections.tools)?;
        sections.check_features()?;
        let table = Table::new(&sections.reply);
        let reply =
            ReplyConfig::read(&table, &self.lines).and_then(|reply| table.finish().map(|()| reply));
        let reply = reply.map_err(|error| error.under("reply"))?;
        OverflowConfig::check(&overflow, &reply.lines)?;
        let channels = channel::read_all(
            &self.platforms,
            sections.channels,
            &sections.reply,
            &self.lines,
            lookup,
        )
        .map_err(|error| error.under("channels"))?;
        let read_channels = (self.scope == Scope::All).then_some(&channels[..]);
        routes.resolve_places(&self.platforms, read_channels)?;
        // An inbox is built only once its channel is served, which is too late for an error.
        _ = InboxConfig::layer(&inbox, MemoryInbox::default(), "").map_err(under("store"))?;
        Ok(Config {
            file: None,
            environment: environment.clone(),
            environment_warnings: Vec::new(),
            secrets: KnownSecrets::default(),
            server: sections.server,
            store,
            inbox,
            llm,
            failover,
            providers: sections.providers,
            inbound: sections.inbound,
            #[cfg(feature = "media")]
            media,
            #[cfg(feature = "tools")]
            tools,
            queue,
            overflow,
            session: sections.session,
            commands: sections.commands,
            reply,
            budget: super::BudgetSection::read(&sections.budget)?,
            #[cfg(feature = "handoff")]
            handoff: super::HandoffSection::read(&sections.handoff)?,
            routes,
            #[cfg(feature = "admin")]
            admin: super::AdminSection::read(&sections.admin)?,
            #[cfg(feature = "proxy")]
            proxy: super::ProxySection::read(&sections.proxy)?,
            known_lines: self.lines.clone(),
            channels,
        })
    }
}

/// The keys stay, so that a misspelt section is still a mistake.
fn empty_sections(tree: &mut Value, is_unwanted: impl Fn(&str) -> bool) {
    for (key, section) in tree.as_object_mut().into_iter().flatten() {
        if is_unwanted(key) {
            *section = Value::Null;
        }
    }
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("env_file", &self.env_file)
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
