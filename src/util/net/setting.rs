use http::Uri;

/// A setting of a provider or a platform that cannot work. The message names the setting and the
/// cause, and never quotes the value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{setting}` {problem}")]
pub struct InvalidSetting {
    setting: &'static str,
    problem: String,
}

impl InvalidSetting {
    /// `problem` completes a sentence about `setting`, as "must not be empty" does.
    pub fn new(setting: &'static str, problem: impl Into<String>) -> Self {
        Self {
            setting,
            problem: problem.into(),
        }
    }

    /// The setting's name, which is also its key in a config.
    pub fn setting(&self) -> &'static str {
        self.setting
    }

    /// What is wrong with it.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

/// A `base_url` that has been checked.
pub struct BaseUrl {
    /// The scheme, the host and any port.
    pub origin: String,
    /// The path, which starts with a slash.
    pub path: String,
    /// The query, which may hold a key.
    pub query: Option<String>,
}

impl BaseUrl {
    /// Checks `text`. The error does not quote it.
    pub fn parse(text: &str) -> Result<Self, InvalidSetting> {
        let text = text.trim();
        let scheme = text
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase());
        let Some(scheme @ ("http" | "https")) = scheme.as_deref() else {
            return Err(Self::invalid("must start with http:// or https://"));
        };
        let url: Uri = text.parse().map_err(Self::malformed)?;
        let Some(server) = url.authority().filter(|server| !server.host().is_empty()) else {
            return Err(Self::invalid("has no host"));
        };
        if server.as_str().contains('@') {
            return Err(Self::invalid(
                "has a user name in it, which would not be sent",
            ));
        }
        if server.port().is_none() && server.as_str() != server.host() {
            return Err(Self::invalid("has a port that is not a number up to 65535"));
        }
        Ok(Self {
            origin: format!("{scheme}://{server}"),
            path: url.path().to_owned(),
            query: url.query().map(str::to_owned),
        })
    }

    /// An error that names the setting `base_url`.
    pub fn invalid(problem: impl Into<String>) -> InvalidSetting {
        InvalidSetting::new("base_url", problem)
    }

    /// The error for a URL that does not parse.
    pub fn malformed(error: http::uri::InvalidUri) -> InvalidSetting {
        Self::invalid(format!("is malformed: {error}"))
    }
}

crate::util::debug_fields!(BaseUrl, origin);
