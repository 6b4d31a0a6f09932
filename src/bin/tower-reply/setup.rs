//! The flags that say which config to read.

use std::path::{Path, PathBuf};

use clap::ValueHint;
use tower_reply::{
    BoxError,
    gateway::{Config, ConfigError, Gateway, GatewayBuilder, Loader, command_line},
};

use crate::Misuse;

const DEFAULT_CONFIG: &str = "tower-reply.toml";

#[derive(Debug, clap::Args)]
pub struct Setup {
    /// The config: TOML, or JSON5 if the name ends in .json5 or .json [default: tower-reply.toml]
    #[arg(long, short, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,

    /// Variables that the environment lacks [default: .env beside the config]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    env_file: Option<PathBuf>,
}

impl Setup {
    pub fn config_file(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG))
    }

    pub fn env_file(&self) -> PathBuf {
        let beside = || self.config_file().with_file_name(".env");
        self.env_file.clone().unwrap_or_else(beside)
    }

    /// Whether there is a config to read. A link to nothing counts, so that it is reported.
    pub fn has_config(&self) -> bool {
        self.config.is_some() || self.config_file().symlink_metadata().is_ok()
    }

    /// The command line that runs `command` on the same config, to paste into a shell.
    pub fn command(&self, command: &str) -> String {
        command_line(command, self.config.as_deref(), self.env_file.as_deref())
    }

    /// The gateway, and the config that it was built from.
    pub fn gateway(&self, loader: Loader) -> Result<(Gateway, Config), BoxError> {
        self.gateway_with(loader, |builder| builder)
    }

    /// The same with what `add` gives to the builder.
    pub fn gateway_with(
        &self,
        mut loader: Loader,
        add: impl Fn(GatewayBuilder) -> GatewayBuilder,
    ) -> Result<(Gateway, Config), BoxError> {
        if let Some(file) = &self.env_file {
            loader = loader.with_env_file(file);
        }
        let build = |config: Config| {
            let builder = Gateway::builder(config.clone());
            Ok::<_, ConfigError>((add(builder).build()?, config))
        };
        let file = self.has_config().then(|| self.config_file());
        loader
            .load_and_build(file, build)
            .map_err(|error| match file.map(Path::symlink_metadata) {
                Some(Err(cause)) if cause.kind() == std::io::ErrorKind::NotFound => {
                    let init = self.command("init");
                    Misuse(format!(
                        "{error}; check the path, or write it with `{init}`"
                    ))
                    .into()
                }
                _ => error.into(),
            })
    }
}
