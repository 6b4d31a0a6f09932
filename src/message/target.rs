use std::{fmt, sync::Arc};

use secrecy::{ExposeSecret, SecretString};

use super::Error;
use crate::util::debug_fields;

/// A model of a provider, written `provider/model`.
///
/// ```
/// use tower_reply::message::ModelRef;
///
/// let model = ModelRef::parse("openai/@cf/llama").unwrap();
/// assert_eq!((model.provider(), model.model()), ("openai", "@cf/llama"));
/// assert_eq!(serde_json::to_string(&model).unwrap(), r#""openai/@cf/llama""#);
/// assert!(serde_json::to_string(&ModelRef::default_of("openai")).is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModelRef {
    provider: Arc<str>,
    model: Arc<str>,
}

impl ModelRef {
    /// The model that `provider` calls `model`.
    pub fn new(provider: impl Into<Arc<str>>, model: impl Into<Arc<str>>) -> Self {
        Self {
            provider: provider.into(),
            model: model.into(),
        }
    }

    /// Whichever model `provider` uses when none is named. Its [`model`](Self::model) is empty.
    /// An empty `provider` likewise stands for whichever provider is there.
    pub fn default_of(provider: impl Into<Arc<str>>) -> Self {
        Self::new(provider, Arc::default())
    }

    /// Whether it leaves the choice of model to the provider.
    pub fn is_default(&self) -> bool {
        self.model.is_empty()
    }

    /// Splits `provider/model` at its first slash. Neither side may be empty.
    pub fn parse(text: &str) -> Option<Self> {
        let (provider, model) = text.split_once('/')?;
        (!provider.is_empty() && !model.is_empty()).then(|| Self::new(provider, model))
    }

    /// The name that the provider was given here.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// The provider's own name of the model.
    pub fn model(&self) -> &str {
        &self.model
    }
}

impl fmt::Display for ModelRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.provider, &*self.model) {
            ("", "") => f.write_str("the default model"),
            (provider, "") => write!(f, "the default model of {provider}"),
            (provider, model) => write!(f, "{provider}/{model}"),
        }
    }
}

/// As `provider/model`. One that would not be read back as itself, such as a default, is an error.
impl serde::Serialize for ModelRef {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_default() || self.provider.is_empty() || self.provider.contains('/') {
            let error = format!("`{self}` cannot be written as `provider/model`");
            return Err(serde::ser::Error::custom(error));
        }
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for ModelRef {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(text.trim()).ok_or_else(|| {
            serde::de::Error::custom(format_args!("`{text}` is not of the form `provider/model`"))
        })
    }
}

/// A request for a model, and perhaps for one of its provider's profiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelChoice {
    model: ModelRef,
    profile: Option<Arc<str>>,
}

impl ModelChoice {
    /// This model, with any profile.
    pub fn new(model: ModelRef) -> Self {
        Self {
            model,
            profile: None,
        }
    }

    /// What `/model default` asks for: no model in particular, so that a session forgets its choice.
    pub fn reset() -> Self {
        Self::new(ModelRef::default_of(""))
    }

    /// Whether it is [`reset`](Self::reset).
    pub fn is_reset(&self) -> bool {
        self.model.is_default() && self.model.provider.is_empty() && self.profile.is_none()
    }

    /// Prefers a profile for as long as it is ready.
    #[must_use]
    pub fn with_profile(mut self, profile: impl Into<Arc<str>>) -> Self {
        self.profile = Some(profile.into());
        self
    }

    /// The model.
    pub fn model(&self) -> &ModelRef {
        &self.model
    }

    /// The id of the preferred profile.
    pub fn profile(&self) -> Option<&str> {
        self.profile.as_deref()
    }
}

impl fmt::Display for ModelChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.profile {
            Some(profile) => write!(f, "{}@{profile}", self.model),
            None => self.model.fmt(f),
        }
    }
}

/// A secret that a provider accepts. `Debug` hides it, and it is wiped when the last clone goes.
#[derive(Clone, Debug)]
pub struct Credential {
    kind: CredentialKind,
    secret: Arc<SecretString>,
}

/// The kinds of [`Credential`], in the order that failover tries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CredentialKind {
    /// An OAuth access token.
    OAuth,
    /// A bearer token.
    Token,
    /// An API key.
    ApiKey,
}

impl Credential {
    /// A secret of the given kind.
    pub fn new(kind: CredentialKind, secret: impl Into<String>) -> Self {
        Self {
            kind,
            secret: Arc::new(secret.into().into()),
        }
    }

    /// An API key.
    pub fn api_key(key: impl Into<String>) -> Self {
        Self::new(CredentialKind::ApiKey, key)
    }

    /// A bearer token.
    pub fn token(token: impl Into<String>) -> Self {
        Self::new(CredentialKind::Token, token)
    }

    /// Its kind.
    pub fn kind(&self) -> CredentialKind {
        self.kind
    }

    /// The secret itself, to put in a request and nowhere else.
    pub fn expose(&self) -> &str {
        self.secret.expose_secret()
    }
}

impl fmt::Display for CredentialKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OAuth => "oauth",
            Self::Token => "token",
            Self::ApiKey => "api-key",
        })
    }
}

type RetryListener = Arc<dyn Fn(&Target, &Error) + Send + Sync>;

/// Where one attempt at a [`Prompt`](super::Prompt), or at any other request, goes.
#[derive(Clone)]
#[must_use]
pub struct Target {
    model: ModelRef,
    profile: Arc<str>,
    credential: Credential,
    has_alternative: bool,
    has_fallback: bool,
    retry_listener: Option<RetryListener>,
}

impl Target {
    /// A model, called with the credential of the profile `profile`.
    pub fn new(model: ModelRef, profile: impl Into<Arc<str>>, credential: Credential) -> Self {
        Self {
            model,
            profile: profile.into(),
            credential,
            has_alternative: false,
            has_fallback: false,
            retry_listener: None,
        }
    }

    /// Says whether another target is ready, in which case retry returns an error at once.
    pub fn with_alternative(mut self, has_alternative: bool) -> Self {
        self.has_alternative = has_alternative;
        self
    }

    /// Says whether another model is ready. A provider then leaves it a prompt with tools that this
    /// model cannot use.
    pub fn with_fallback(mut self, has_fallback: bool) -> Self {
        self.has_fallback = has_fallback;
        self
    }

    /// Has `listen` called with each error that a layer below [reports](Self::report_retry).
    pub fn with_retry_listener(
        mut self,
        listen: impl Fn(&Self, &Error) + Send + Sync + 'static,
    ) -> Self {
        self.retry_listener = Some(Arc::new(listen));
        self
    }

    /// Tells whoever chose this target that `error` is about to be retried on it. Failover then
    /// keeps other requests off the target for as long as the server asked.
    pub fn report_retry(&self, error: &Error) {
        if let Some(listen) = &self.retry_listener {
            listen(self, error);
        }
    }

    /// The model.
    pub fn model(&self) -> &ModelRef {
        &self.model
    }

    /// The id of the profile.
    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// The credential to send.
    pub fn credential(&self) -> &Credential {
        &self.credential
    }

    /// Whether another target is ready to take over.
    pub fn has_alternative(&self) -> bool {
        self.has_alternative
    }

    /// Whether another model is ready to take over.
    pub fn has_fallback(&self) -> bool {
        self.has_fallback
    }
}

debug_fields!(Target, model, profile, credential, has_alternative);
