use std::{collections::BTreeMap, fmt, fs::File, io::Read, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Config, ConfigError, InboundConfig, LlmConfig, ProviderConfig, ReplyConfig, ServerConfig,
    Table, channel, json5,
    platform::{self, Platform},
    reader::{read, read_both, spelled},
    text::{decode, is_json, parse_toml},
    under,
    variables::expand,
};
use crate::{
    channel::ChannelConfig,
    config::{CommandsConfig, InboxConfig, SessionConfig},
    inbox::MemoryInbox,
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
#[must_use]
pub struct Loader {
    environment: Box<Environment>,
    reads_channels: bool,
    platforms: Vec<Platform>,
}

type Environment = dyn Fn(&str) -> Option<String> + Send + Sync;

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
    queue: Value,
    session: SessionConfig,
    commands: CommandsConfig,
    reply: Value,
    channels: BTreeMap<String, Value>,
}

impl Loader {
    /// Takes variables from the process's environment.
    pub fn new() -> Self {
        Self {
            environment: Box::new(|name| std::env::var(name).ok()),
            reads_channels: true,
            platforms: platform::BUILT_IN.to_vec(),
        }
    }

    /// Takes variables from `lookup`.
    pub fn with_environment(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.environment = Box::new(lookup);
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

    /// Skips `[channels]`, so that a chat in the terminal needs none of their secrets.
    pub fn without_channels(mut self) -> Self {
        self.reads_channels = false;
        self
    }

    /// Reads a file: JSON5 if its name ends in `.json5` or `.json`, else TOML.
    ///
    /// A relative path in `store.url` starts at the file's folder.
    pub fn load(&self, file: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let file = file.as_ref();
        let read = read_file(file).and_then(|tree| self.resolve(tree));
        let mut config = read.map_err(|error| error.in_file(Some(file)))?;
        config.file = Some(file.to_owned());
        config.store.start_beside(file);
        Ok(config)
    }

    /// Reads TOML. The empty text gives the defaults, and a model from the environment.
    pub fn parse_toml(&self, text: &str) -> Result<Config, ConfigError> {
        self.resolve(parse_toml(text)?)
    }

    fn resolve(&self, mut tree: Value) -> Result<Config, ConfigError> {
        let lookup = |name: &str| (self.environment)(name).filter(|value| !value.trim().is_empty());
        if let Some(sections) = tree.as_object_mut().filter(|_| !self.reads_channels) {
            sections.retain(|key, _| spelled(key, &["channels"]).is_none());
        }
        expand(&mut tree, &lookup)?;
        let mut sections: Sections = read(&tree)?;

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
        llm.resolve(&mut sections.providers, &lookup)?;
        let table = Table::new(&sections.reply);
        let reply = ReplyConfig::read(&table).and_then(|reply| table.finish().map(|()| reply));
        let reply = reply.map_err(|error| error.under("reply"))?;
        let channels =
            channel::read_all(&self.platforms, sections.channels, &sections.reply, &lookup)
                .map_err(|error| error.under("channels"))?;
        // An inbox is built only once its channel is served, which is too late for an error.
        _ = InboxConfig::layer(&inbox, MemoryInbox::default(), "").map_err(under("store"))?;
        Ok(Config {
            file: None,
            server: sections.server,
            store,
            inbox,
            llm,
            failover,
            providers: sections.providers,
            inbound: sections.inbound,
            #[cfg(feature = "media")]
            media,
            queue,
            overflow,
            session: sections.session,
            commands: sections.commands,
            reply,
            channels,
        })
    }
}

fn read_file(file: &Path) -> Result<Value, ConfigError> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(ConfigError::new("larger than 1 MiB, which no config is"));
    }
    match is_json(file) {
        true => json5::parse(&decode(&bytes)?),
        false => parse_toml(&decode(&bytes)?),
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
            .field("reads_channels", &self.reads_channels)
            .finish_non_exhaustive()
    }
}
