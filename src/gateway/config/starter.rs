//! The config that `init` writes.

use super::{ConfigError, platform::Platform};

const START: &str = r#"# Settings for tower-reply. ${NAME} comes from the environment, or from .env beside this file.
# OPENAI_API_KEY or ANTHROPIC_API_KEY chooses the model, unless you add [llm] and [providers].
# `tower-reply check` validates this file, and prints every setting that follows from it.

[server]
listen = "127.0.0.1:8080"

[store]
url = "sqlite://state.db"

[session]
# system_prompt = "${file:prompt.md}"
"#;

const ACCESS: &str = r#"owners = []        # your own id; `serve` logs it when it refuses you
allow_from = []    # other people's ids, or "*" for anyone
"#;

/// A short config to start from, which admits nobody. See
/// [`Loader::starter`](super::Loader::starter).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Starter {
    /// The config, as TOML.
    pub text: String,
    /// The variables that its channels need, each with where its value is found, or else "".
    pub variables: Vec<(&'static str, &'static str)>,
}

impl Starter {
    pub(super) fn new(platforms: &[Platform], channels: &[&str]) -> Result<Self, ConfigError> {
        let mut starter = Self {
            text: START.to_owned(),
            variables: Vec::new(),
        };
        let mut added = Vec::new();
        for name in channels {
            let platform = Platform::named(platforms, name)?;
            if !added.contains(&platform.name) {
                added.push(platform.name);
                starter.text += &format!("\n{}", table(platform));
                let needed = platform.needed();
                let variables = needed.map(|(key, variable)| (variable, platform.hint(key)));
                starter.variables.extend(variables);
            }
        }
        if let ([], [example, ..]) = (channels, platforms) {
            starter.text.push('\n');
            for line in table(example).lines() {
                starter.text += &format!("# {line}\n");
            }
        }
        Ok(starter)
    }
}

fn table(platform: &Platform) -> String {
    let mut table = format!("[channels.{}]\n", platform.name);
    for (key, variable) in platform.needed() {
        table += &format!("{key} = \"${{{variable}}}\"\n");
    }
    table + ACCESS
}
