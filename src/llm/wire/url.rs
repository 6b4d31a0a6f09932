use std::fmt;

use http::Uri;

use crate::llm::InvalidSetting;

/// The URL that a provider posts to. `Debug` shows only the server.
#[derive(Clone)]
pub(in crate::llm) struct BaseUrl(Uri);

impl BaseUrl {
    /// Checks a base URL, and gives it the path that `path` makes of its own.
    pub(in crate::llm) fn parse(
        text: &str,
        path: fn(&str) -> String,
    ) -> Result<Self, InvalidSetting> {
        let invalid = |cause: &str| InvalidSetting(format!("the base URL {cause}"));
        let text = text.trim();
        let scheme = text
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase());
        let Some(scheme @ ("http" | "https")) = scheme.as_deref() else {
            return Err(invalid("must start with http:// or https://"));
        };
        let malformed = |error: http::uri::InvalidUri| invalid(&format!("is malformed: {error}"));
        let base: Uri = text.parse().map_err(malformed)?;
        let Some(server) = base.authority().filter(|server| !server.host().is_empty()) else {
            return Err(invalid("has no host"));
        };
        if server.as_str().contains('@') {
            return Err(invalid(
                "has a user name in it; set a credential or a header instead",
            ));
        }
        if server.port().is_none() && server.as_str() != server.host() {
            return Err(invalid("has a port that is not a number up to 65535"));
        }
        let path = path(base.path());
        let query = base
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        format!("{scheme}://{server}{path}{query}")
            .parse()
            .map(Self)
            .map_err(malformed)
    }

    pub(super) fn uri(&self) -> &Uri {
        &self.0
    }

    /// The host, with the port if one was given.
    pub(super) fn server(&self) -> &str {
        self.0.authority().map_or("", |server| server.as_str())
    }

    /// Whether the host is `domain` or below it.
    #[cfg(feature = "openai")]
    pub(in crate::llm) fn is_at(&self, domain: &str) -> bool {
        let below = self.0.host().and_then(|host| host.strip_suffix(domain));
        below.is_some_and(|below| below.is_empty() || below.ends_with('.'))
    }
}

impl fmt::Debug for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server().fmt(f)
    }
}
