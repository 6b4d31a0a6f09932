use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::{
    util::{
        debug_fields,
        net::{AuthScheme, BaseUrl, InvalidSetting},
    },
    web::{
        OrLiteral,
        client::endpoint::{CHAT_ROUTES, Dialect},
    },
};

/// Where one provider's API is, and how it takes a credential. See
/// [`LlmFailoverLayer::with_provider`](super::LlmFailoverLayer::with_provider).
///
/// ```
/// use tower_reply::failover::LlmApi;
///
/// let router = LlmApi::openai("https://openrouter.ai/api/v1")?;
/// let azure = LlmApi::openai("https://example.openai.azure.com/openai/v1")?.with_key_header("api-key");
/// let claude = LlmApi::anthropic("https://api.anthropic.com")?;
/// # Ok::<_, tower_reply::BoxError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct LlmApi {
    pub(crate) dialect: Dialect,
    origin: String,
    /// What comes before a route such as `/messages`.
    path: String,
    pub(super) query: String,
    pub(super) auth: AuthScheme,
    pub(super) headers: HeaderMap,
    /// The URLs of the routes that nearly every request takes.
    chat_uris: Vec<(&'static str, Uri)>,
}

impl LlmApi {
    /// An API like OpenAI's, for Chat Completions and Responses. The base URL is what comes before
    /// `/chat/completions`. A credential goes in `Authorization: Bearer`.
    pub fn openai(base_url: &str) -> Result<Self, InvalidSetting> {
        Self::new(Dialect::OpenAi, base_url, |path| {
            let root = path
                .strip_suffix("/chat/completions")
                .or(path.strip_suffix("/responses"));
            root.unwrap_or(path).to_owned()
        })
    }

    /// An API like Anthropic's. The base URL is what comes before `/v1/messages`. An API key goes in
    /// `x-api-key`, and a token in `Authorization: Bearer` with the beta flag for OAuth.
    pub fn anthropic(base_url: &str) -> Result<Self, InvalidSetting> {
        Self::new(Dialect::Anthropic, base_url, |path| {
            let root = path
                .strip_suffix("/v1/messages")
                .or(path.strip_suffix("/v1"));
            format!("{}/v1", root.unwrap_or(path))
        })
    }

    fn new(dialect: Dialect, url: &str, path: fn(&str) -> String) -> Result<Self, InvalidSetting> {
        let url = BaseUrl::parse(url)?;
        let mut api = Self {
            dialect,
            origin: url.origin,
            path: path(url.path.trim_end_matches('/')),
            query: url.query.unwrap_or_default(),
            auth: dialect.auth(),
            headers: HeaderMap::new(),
            chat_uris: Vec::new(),
        };
        for (route, _) in CHAT_ROUTES {
            let uri = api.uri(route, "").map_err(BaseUrl::malformed)?;
            api.chat_uris.push((route, uri));
        }
        Ok(api)
    }

    /// Sends each credential as the whole value of this header instead.
    ///
    /// # Panics
    ///
    /// If `name` is a [literal](OrLiteral) that is not a header name.
    #[track_caller]
    pub fn with_key_header(mut self, name: impl OrLiteral<HeaderName>) -> Self {
        self.auth = AuthScheme::Header(name.into_value());
        self
    }

    /// Sets a header on each request to this provider, such as the id of your project there.
    ///
    /// # Panics
    ///
    /// If `name` is a [literal](OrLiteral) that is not a header name.
    #[track_caller]
    pub fn with_header(mut self, name: impl OrLiteral<HeaderName>, value: HeaderValue) -> Self {
        self.headers.insert(name.into_value(), value);
        self
    }

    /// The path of `uri` below this base URL, if it is below it.
    pub(super) fn route_of<'a>(&self, uri: &'a Uri) -> Option<&'a str> {
        let (scheme, server) = self.origin.split_once("://")?;
        let is_here = uri.scheme_str() == Some(scheme) && uri.authority()? == server;
        let route = uri.path().strip_prefix(&self.path)?;
        (is_here && (route.is_empty() || route.starts_with('/'))).then_some(route)
    }

    /// The URL of a route here, with this provider's query and the request's.
    pub(super) fn uri(&self, route: &str, query: &str) -> Result<Uri, http::uri::InvalidUri> {
        let built = self.chat_uris.iter().find(|(known, _)| *known == route);
        if let Some((_, uri)) = built.filter(|_| query.is_empty()) {
            return Ok(uri.clone());
        }
        let mut url = [&self.origin, &self.path, route].concat();
        let queries = [&self.query, query]
            .into_iter()
            .filter(|query| !query.is_empty());
        for (mark, query) in ['?', '&'].into_iter().zip(queries) {
            url.push(mark);
            url.push_str(query);
        }
        url.try_into()
    }
}

// Shows only the server, since a path or a query may hold a secret.
debug_fields!(LlmApi, dialect, origin);

impl Dialect {
    pub(super) fn auth(self) -> AuthScheme {
        match self {
            Self::OpenAi => AuthScheme::Bearer,
            Self::Anthropic => AuthScheme::Anthropic,
        }
    }
}
