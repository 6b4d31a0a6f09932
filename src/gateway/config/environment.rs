//! Where variables come from: the process, and then a `.env` file.

use std::{collections::BTreeSet, env, fmt, path::Path, sync::Arc};

use super::{
    ConfigError,
    env_file::{Entry, EnvFile},
};
use crate::transport::Client;

/// These are read whatever the config says, and the proxies in lower case too.
const ALWAYS_READ: [&str; 6] = [
    "RUST_LOG",
    "NO_COLOR",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

/// Libraries read these from the process themselves.
const NOT_FROM_A_FILE: [&str; 4] = ["SSL_CERT_FILE", "SSL_CERT_DIR", "TZ", "RUST_BACKTRACE"];

pub(super) type Process = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Environment {
    process: Process,
    file: Arc<EnvFile>,
    is_named: bool,
}

impl Environment {
    pub(super) fn without_file(process: Process) -> Self {
        Self {
            process,
            file: Arc::default(),
            is_named: false,
        }
    }

    /// With a file that was asked for by name, and so must be readable.
    pub(super) fn with_named_file(process: Process, path: &Path) -> Result<Self, ConfigError> {
        Ok(Self {
            process,
            file: Arc::new(EnvFile::read(path)?),
            is_named: true,
        })
    }

    /// With the `.env` in `folder`, if there is one. It may be another program's, or one that only
    /// the service manager can read, so trouble with it is only a warning.
    pub(super) fn in_folder(process: Process, folder: &Path) -> Self {
        let path = folder.join(".env");
        // A Python environment is often a folder of this name.
        if path.symlink_metadata().is_err() || path.is_dir() {
            return Self::without_file(process);
        }
        let file = EnvFile::read(&path).unwrap_or_else(|error| EnvFile {
            unread: vec![error],
            ..EnvFile::default()
        });
        Self {
            file: Arc::new(file),
            ..Self::without_file(process)
        }
    }

    pub(super) fn named_file(&self) -> Option<&Path> {
        self.is_named.then_some(&self.file.path)
    }

    /// The file to which advice says to add a variable.
    pub(super) fn file_name(&self) -> &Path {
        self.named_file().unwrap_or(Path::new(".env"))
    }

    /// `None` if it is unset or blank.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.in_process(name).or_else(|| self.in_file(name))
    }

    fn in_process(&self, name: &str) -> Option<String> {
        (self.process)(name).filter(|value| !value.trim().is_empty())
    }

    fn in_file(&self, name: &str) -> Option<String> {
        let value = &self.file.entries.get(name)?.value;
        (!value.trim().is_empty()).then(|| value.clone())
    }

    /// A client that follows the file's proxies where the process has none.
    pub(super) fn http_client(&self) -> Result<Client, ConfigError> {
        let this = self.clone();
        let variable = move |name: &str| match env::var(name) {
            Err(_) if env::var_os(name.to_lowercase()).is_none() => this.in_file(name),
            value => value.ok(),
        };
        let client = Client::builder().with_proxy_variables(variable).build();
        client.map_err(ConfigError::new)
    }

    /// The file's bad lines among those that give a value to `used`.
    pub(super) fn mistakes(&self, used: &BTreeSet<String>) -> Vec<ConfigError> {
        let is_read = |name: &String| {
            let is_used = used.contains(name) || ALWAYS_READ.contains(&&*name.to_uppercase());
            is_used && self.in_process(name).is_none()
        };
        let entries = self.file.entries.iter().filter(|(name, _)| is_read(name));
        let mistakes = entries.filter_map(|(name, entry)| {
            Some(self.at_line(entry.line, format!("{name} {}", entry.problem?)))
        });
        mistakes.collect()
    }

    /// The parts of the file that could not be read. They may explain a variable that is not set.
    pub(super) fn unread(&self) -> &[ConfigError] {
        &self.file.unread
    }

    /// The file's lines that do not do what they seem to.
    pub(super) fn warnings(&self, used: &BTreeSet<String>) -> Vec<ConfigError> {
        let warning = |(name, entry): (&String, &Entry)| {
            let problem = match (self.in_process(name), entry.replaces) {
                _ if entry.value.is_empty() && entry.replaces.is_none() => return None,
                (None, _) if NOT_FROM_A_FILE.contains(&name.as_str()) => {
                    "has no effect in this file; set it in the environment".to_owned()
                }
                _ if !used.contains(name) => return None,
                (Some(value), _) if value != entry.value => {
                    "has another value in the environment, which wins".to_owned()
                }
                (None, Some(line)) => format!("replaces the value on line {line}"),
                _ => return None,
            };
            Some(self.at_line(entry.line, format!("{name} {problem}")))
        };
        let of_entries = self.file.entries.iter().filter_map(warning);
        self.unread().iter().cloned().chain(of_entries).collect()
    }

    fn at_line(&self, line: usize, problem: String) -> ConfigError {
        ConfigError::new(format!("line {line}: {problem}")).in_file(Some(&self.file.path))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("file", &self.file.path)
            .finish_non_exhaustive()
    }
}
