use std::fmt;

use http::Uri;

use crate::util::net::{BaseUrl, InvalidSetting};

/// The URL that a provider posts to. `Debug` shows only the server.
#[derive(Clone)]
pub(in crate::llm) struct ApiUrl(Uri);

impl ApiUrl {
    /// Checks a base URL, and gives it the path that `path` makes of its own.
    pub(super) fn parse(text: &str, path: fn(&str) -> String) -> Result<Self, InvalidSetting> {
        let base = BaseUrl::parse(text)?;
        let query = base.query.map(|query| format!("?{query}"));
        let (origin, path, query) = (base.origin, path(&base.path), query.unwrap_or_default());
        let url = format!("{origin}{path}{query}").parse();
        url.map(Self).map_err(BaseUrl::malformed)
    }

    pub(super) fn uri(&self) -> &Uri {
        &self.0
    }

    /// The host, with the port if one was given.
    pub(super) fn server(&self) -> &str {
        self.0.authority().map_or("", |server| server.as_str())
    }

    /// Whether the host is `domain` or below it.
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) fn is_at(&self, domain: &str) -> bool {
        let below = self.0.host().and_then(|host| host.strip_suffix(domain));
        below.is_some_and(|below| below.is_empty() || below.ends_with('.'))
    }

    #[cfg(feature = "_vendor")]
    pub(in crate::llm) fn is_at_openai(&self) -> bool {
        self.is_at("openai.com") || self.is_at("openai.azure.com")
    }
}

impl fmt::Debug for ApiUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server().fmt(f)
    }
}
