use std::{collections::BTreeMap, fmt, fs::File, io::Read, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::{
    CommandsConfig, Config, ConfigError, InboundConfig, LlmConfig, ProviderConfig, QueueConfig,
    ReplyConfig, ServerConfig, SessionConfig, StoreConfig, Table, channel,
    reader::{read, spelled},
    text::{Syntax, decode},
    variables::expand,
};

const LARGEST_FILE: u64 = 1 << 20;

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
pub struct Loader {
    environment: Box<Environment>,
    reads_channels: bool,
}

type Environment = dyn Fn(&str) -> Option<String> + Send + Sync;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sections {
    server: ServerConfig,
    store: StoreConfig,
    llm: Value,
    providers: BTreeMap<String, ProviderConfig>,
    inbound: InboundConfig,
    queue: QueueConfig,
    session: SessionConfig,
    commands: CommandsConfig,
    reply: ReplyConfig,
    channels: BTreeMap<String, Value>,
}

impl Loader {
    /// Takes variables from the process's environment.
    pub fn new() -> Self {
        Self {
            environment: Box::new(|name| std::env::var(name).ok()),
            reads_channels: true,
        }
    }

    /// Takes variables from `lookup`.
    #[must_use]
    pub fn with_environment(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.environment = Box::new(lookup);
        self
    }

    /// Skips `[channels]`, so that a chat in the terminal needs none of their secrets.
    #[must_use]
    pub fn without_channels(mut self) -> Self {
        self.reads_channels = false;
        self
    }

    /// Reads a file: JSON5 if its name ends in `.json5` or `.json`, else TOML.
    pub fn load(&self, file: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let file = file.as_ref();
        let config =
            read_file(file).and_then(|bytes| self.parse(&decode(&bytes)?, Syntax::of(file)));
        config
            .map(|config| Config {
                file: Some(file.to_owned()),
                ..config
            })
            .map_err(|error| error.in_file(Some(file)))
    }

    /// Reads TOML. The empty text gives the defaults, and a model from the environment.
    pub fn parse_toml(&self, text: &str) -> Result<Config, ConfigError> {
        self.parse(text, Syntax::Toml)
    }

    fn parse(&self, text: &str, syntax: Syntax) -> Result<Config, ConfigError> {
        let lookup = |name: &str| (self.environment)(name).filter(|value| !value.trim().is_empty());
        let mut tree = syntax.parse(text)?;
        if let Some(sections) = tree.as_object_mut().filter(|_| !self.reads_channels) {
            sections.retain(|key, _| spelled(key, &["channels"]).is_none());
        }
        expand(&mut tree, &lookup)?;
        let mut sections: Sections = read(&tree)?;

        let table = Table::new(&sections.llm);
        let llm = || {
            let parts = (table.part::<LlmConfig>()?, table.part()?);
            table.finish().map(|()| parts)
        };
        let (mut llm, failover) = llm().map_err(|error: ConfigError| error.under("llm"))?;
        llm.resolve(&mut sections.providers, &lookup)?;

        let channels =
            channel::read_all(&sections.channels).map_err(|error| error.under("channels"))?;
        let Sections {
            server,
            store,
            providers,
            inbound,
            queue,
            session,
            commands,
            reply,
            ..
        } = sections;
        let reply = reply.or(&ReplyConfig::defaults());
        Ok(Config {
            file: None,
            server,
            store,
            llm,
            failover,
            providers,
            inbound,
            queue,
            session,
            commands,
            reply,
            channels,
        })
    }
}

fn read_file(file: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    let read =
        File::open(file).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ConfigError::new(format!("cannot be read: {error}")))? as u64
        > LARGEST_FILE
    {
        return Err(ConfigError::new("larger than 1 MiB, which no config is"));
    }
    Ok(bytes)
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("reads_channels", &self.reads_channels)
            .finish_non_exhaustive()
    }
}
