//! `[llm]` and `[providers]`, and what the environment adds to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::{NonZeroU64, NonZeroUsize},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{ConfigError, secret::HIDDEN, variables::Lookup};
use crate::{
    concurrency_limit::Limiter,
    config::{RetryConfig, Secret, Url},
    llm::{Agent, Anthropic, ModelSettings, OpenAi, Responses},
    message::ModelRef,
};

/// Serves in place of a bad `llm.model` while other mistakes are sought. No error may offer it.
pub(super) const STAND_IN_PROVIDER: &str = "stand-in";

const MAX_WAIT_VARIABLES: [&str; 2] = [
    "TOWER_REPLY_RETRY_MAX_WAIT_SECONDS",
    "OPENCLAW_SDK_RETRY_MAX_WAIT_SECONDS",
];

/// The keys of `[llm]` that the gateway reads itself. Failover reads its own from the same table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LlmConfig {
    pub(crate) model: Option<ModelRef>,
    pub(crate) fallbacks: Vec<ModelRef>,
    pub(crate) aliases: BTreeMap<String, ModelRef>,
    /// Zero is no cap.
    max_wait_ms: Option<u64>,
    preferred_profile: Option<String>,
    pub(crate) retry: RetryConfig,
    /// The models of `media.transcribe`: the first, and its fallbacks.
    #[serde(skip)]
    pub(crate) transcribers: Vec<ModelRef>,
    /// The models of `[[routes]]`.
    #[serde(skip)]
    pub(super) routed: Vec<ModelRef>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProviderConfig {
    pub(crate) api: Option<Api>,
    pub(crate) base_url: Option<Url>,
    /// The variable that `base_url` came from, for errors.
    #[serde(skip)]
    pub(crate) base_url_variable: Option<String>,
    /// Short for one profile.
    api_key: Option<Secret>,
    pub(crate) profiles: Vec<ProfileConfig>,
    pub(crate) max_concurrency: Option<NonZeroUsize>,
    pub(crate) first_event_timeout_ms: Option<NonZeroU64>,
    pub(crate) idle_timeout_ms: Option<NonZeroU64>,
    pub(crate) defaults: ModelSettings,
    pub(crate) models: BTreeMap<String, ModelSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Api {
    OpenAi,
    Responses,
    Anthropic,
    Agent,
    /// A service that the program gave to the gateway's builder.
    Custom,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProfileConfig {
    pub(crate) id: String,
    pub(crate) api_key: Option<Secret>,
    pub(crate) token: Option<Secret>,
    pub(crate) oauth: Option<OAuthConfig>,
    /// Of the token or the access token, as in `2027-01-31T12:00:00Z`.
    pub(crate) expires_at: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OAuthConfig {
    pub(crate) token_url: Url,
    pub(crate) client_id: String,
    pub(crate) client_secret: Option<Secret>,
    pub(crate) refresh_token: Secret,
    pub(crate) access_token: Option<Secret>,
    pub(crate) scope: Option<String>,
}

impl Api {
    /// Those that a name or a key in the environment can imply.
    const ALL: [Self; 2] = [Self::OpenAi, Self::Anthropic];

    /// The name of its vendor, which its variables start with.
    fn name(self) -> &'static str {
        match self {
            Self::OpenAi | Self::Responses => "openai",
            Self::Anthropic => "anthropic",
            Self::Agent => "agent",
            Self::Custom => "custom",
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.name() == name)
    }

    fn variable(self, suffix: &str) -> String {
        format!("{}_{suffix}", self.name().to_uppercase())
    }

    fn model(self, lookup: Lookup<'_>) -> String {
        let default = match self {
            Self::OpenAi => OpenAi::DEFAULT_MODEL,
            Self::Responses => Responses::DEFAULT_MODEL,
            Self::Anthropic => Anthropic::DEFAULT_MODEL,
            Self::Agent | Self::Custom => Agent::DEFAULT_MODEL,
        };
        lookup(&self.variable("MODEL"))
            .as_deref()
            .map_or(default, str::trim)
            .to_owned()
    }

    /// Whether `url` is the server that the environment's key is for: the one that the environment
    /// names, or else the vendor's.
    fn is_server_of_key(self, url: &str, lookup: Lookup<'_>) -> bool {
        fn bare(url: &str) -> &str {
            let url = url.trim().trim_end_matches('/');
            url.strip_suffix("/v1").unwrap_or(url)
        }
        let vendor = match self {
            Self::OpenAi | Self::Responses => Some("https://api.openai.com"),
            Self::Anthropic => Some("https://api.anthropic.com"),
            Self::Agent | Self::Custom => None,
        };
        let named = lookup(&self.variable("BASE_URL"));
        named.as_deref().or(vendor).map(bare) == Some(bare(url))
    }

    fn profile(self, lookup: Lookup<'_>) -> Option<ProfileConfig> {
        let secret = |suffix| lookup(&self.variable(suffix)).as_deref().map(Secret::new);
        let api_key = secret("API_KEY");
        let token = secret("AUTH_TOKEN").filter(|_| self == Self::Anthropic && api_key.is_none());
        (api_key.is_some() || token.is_some()).then(|| ProfileConfig {
            api_key,
            token,
            ..ProfileConfig::default()
        })
    }
}

impl LlmConfig {
    /// Fills in what the config leaves to the environment, and checks the names that it uses.
    pub(super) fn resolve(
        &mut self,
        providers: &mut BTreeMap<String, ProviderConfig>,
        lookup: Lookup<'_>,
    ) -> Result<(), ConfigError> {
        self.max_wait_ms = max_wait_from(lookup)?.or(self.max_wait_ms);
        self.add_implied_providers(providers, lookup);
        // A provider that only a transcriber or a route implies is no candidate for the chat's model.
        let for_chats: Vec<_> = providers.keys().cloned().collect();
        for model in self.transcribers.iter().chain(&self.routed) {
            if let Some(api) = Api::named(model.provider()) {
                providers.entry(api.name().to_owned()).or_default();
            }
        }
        self.check_transcribers(providers)
            .map_err(|error| error.under("transcribe").under("media"))?;
        let apis: Vec<_> = providers
            .iter()
            .map(|(name, provider)| provider.api.or(Api::named(name)))
            .collect();
        for (name, provider) in providers.iter_mut() {
            provider
                .resolve(name, &apis, lookup)
                .map_err(|error| error.under(name).under("providers"))?;
        }
        if self.model.is_none() {
            if for_chats.len() > 1 {
                let problem = "this key is required when there are several providers";
                return Err(ConfigError::at("llm.model", problem));
            }
            self.model = for_chats.first().and_then(|name| {
                let provider = providers.get(name)?;
                Some(match &self.listed_models(name, provider)[..] {
                    // It may have its settings only for the route's sake.
                    [only] if self.routed.contains(only) => return None,
                    [only] => only.clone(),
                    _ => ModelRef::new(name.as_str(), provider.api?.model(lookup)),
                })
            });
        }
        self.check_names(providers)
    }

    fn check_names(&self, providers: &BTreeMap<String, ProviderConfig>) -> Result<(), ConfigError> {
        let profiles = providers.values().flat_map(|provider| &provider.profiles);
        let ids: Vec<&str> = profiles.map(|profile| profile.id.as_str()).collect();
        if let Some(id) = self.preferred_profile.as_deref()
            && !ids.contains(&id)
        {
            let error = ConfigError::among("no profile has this id", id, &ids);
            let error = error.under("preferred_profile").with_related("model");
            return Err(error.under("llm").with_related("providers"));
        }
        for (key, model) in self.references() {
            provider_of(model, providers).map_err(|error| error.under(&key).under("llm"))?;
        }
        Ok(())
    }

    fn check_transcribers(
        &self,
        providers: &BTreeMap<String, ProviderConfig>,
    ) -> Result<(), ConfigError> {
        for model in &self.transcribers {
            let api = provider_of(model, providers)?.api;
            if let Some(api @ (Api::Anthropic | Api::Agent)) = api.or(Api::named(model.provider()))
            {
                return Err(ConfigError::new(format!(
                    "the `{}` API cannot transcribe; name a provider whose `api` is `openai` or `responses`",
                    api.name()
                )));
            }
        }
        Ok(())
    }

    /// The models that `/model` offers because the provider `name` has settings for them. Giving a
    /// route's model its prices must not open it to every chat.
    pub(crate) fn chat_models(&self, name: &str, provider: &ProviderConfig) -> Vec<ModelRef> {
        let mut models = self.listed_models(name, provider);
        models.retain(|model| !self.routed.contains(model));
        models
    }

    /// The models that the provider `name` has settings for, without the transcribers.
    fn listed_models(&self, name: &str, provider: &ProviderConfig) -> Vec<ModelRef> {
        let listed = provider.models.keys();
        let models = listed.map(|model| ModelRef::new(name, model.as_str()));
        models
            .filter(|model| !self.transcribers.contains(model))
            .collect()
    }

    /// The cap on a `Retry-After`, if the config sets one or lifts it.
    pub(crate) fn max_wait(&self) -> Option<Option<Duration>> {
        let cap = |millis| (millis > 0).then(|| Duration::from_millis(millis));
        self.max_wait_ms.map(cap)
    }

    /// Every model that it names, each with its key.
    pub(crate) fn references(&self) -> impl Iterator<Item = (String, &ModelRef)> {
        let main = self.model.iter().map(|model| ("model".to_owned(), model));
        let fallbacks = self.fallbacks.iter().enumerate();
        let fallbacks = fallbacks.map(|(index, model)| (format!("fallbacks[{index}]"), model));
        let aliases = self.aliases.iter();
        let aliases = aliases.map(|(alias, model)| (format!("aliases.{alias}"), model));
        main.chain(fallbacks).chain(aliases)
    }

    /// `openai` and `anthropic` need no table of their own.
    fn add_implied_providers(
        &self,
        providers: &mut BTreeMap<String, ProviderConfig>,
        lookup: Lookup<'_>,
    ) {
        let mut implied: Vec<Api> = self
            .references()
            .filter_map(|(_, model)| Api::named(model.provider()))
            .collect();
        if providers.is_empty() && self.model.is_none() {
            let with_key = Api::ALL
                .into_iter()
                .find(|api| api.profile(lookup).is_some());
            implied.extend(with_key.or_else(|| lookup("OPENAI_BASE_URL").map(|_| Api::OpenAi)));
        }
        for api in implied {
            providers.entry(api.name().to_owned()).or_default();
        }
    }
}

impl ProviderConfig {
    fn resolve(
        &mut self,
        name: &str,
        all_apis: &[Option<Api>],
        lookup: Lookup<'_>,
    ) -> Result<(), ConfigError> {
        if name.is_empty() || name.contains(|c: char| c == '/' || c.is_whitespace()) {
            let problem = "a provider's name must be one word, without a slash";
            return Err(ConfigError::new(problem));
        }
        let Some(api) = self.api.or(Api::named(name)) else {
            let problem = "this key is required: openai, responses, anthropic or agent";
            return Err(ConfigError::at("api", problem));
        };
        self.max_concurrency = self
            .max_concurrency
            .or(NonZeroUsize::new(Limiter::DEFAULT_MAX));
        if let api_key @ Some(_) = self.api_key.take() {
            self.profiles.push(ProfileConfig {
                api_key,
                ..ProfileConfig::default()
            });
        }
        if api == Api::Custom {
            self.refuse_http_settings()?;
            return self.name_profiles();
        }

        let others = all_apis.iter().flatten();
        let is_the_only_one = others.filter(|other| other.name() == api.name()).count() == 1;
        // One vendor's key must not go to another server that speaks its dialect.
        let is_keys_server = |url: &Url| api.is_server_of_key(&url.0, lookup);
        let takes_key =
            self.profiles.is_empty() && self.base_url.as_ref().is_none_or(is_keys_server);
        if takes_key {
            self.profiles.extend(api.profile(lookup));
        }
        // The environment's key is for the environment's server, and must not go to the vendor's.
        if self.base_url.is_none() && (takes_key || is_the_only_one || name == api.name()) {
            let variable = api.variable("BASE_URL");
            self.base_url = lookup(&variable).map(|url| Url(url.trim().to_owned()));
            self.base_url_variable = Some(variable);
        }
        // OpenAI's current models think and use tools at once only in Responses, which few other
        // servers speak.
        let is_at_openai = api == Api::OpenAi && self.base_url.is_none();
        self.api
            .get_or_insert(if is_at_openai { Api::Responses } else { api });
        if api == Api::Agent && self.base_url.is_none() {
            let problem = "this key is required: the URL of the agent";
            return Err(ConfigError::at("base_url", problem));
        }
        if self.profiles.is_empty() && self.base_url.is_none() {
            let problem = format!("no credential: add one, or set {}", api.variable("API_KEY"));
            let related = ["api", "api_key", "base_url"].into_iter();
            return Err(related.fold(
                ConfigError::at("profiles", problem),
                ConfigError::with_related,
            ));
        }
        self.name_profiles()
    }

    /// A custom provider would ignore them. Its prices are for the budgets.
    fn refuse_http_settings(&self) -> Result<(), ConfigError> {
        let is_set = |settings: &ModelSettings| {
            let prices = settings.prices().into_iter();
            *settings != prices.fold(ModelSettings::new(), ModelSettings::with_prices)
        };
        let keys = [
            ("base_url", self.base_url.is_some()),
            (
                "first_event_timeout_ms",
                self.first_event_timeout_ms.is_some(),
            ),
            ("idle_timeout_ms", self.idle_timeout_ms.is_some()),
            ("defaults", is_set(&self.defaults)),
            ("models", self.models.values().any(is_set)),
        ];
        let problem = "a custom provider takes no such settings";
        let given = keys.iter().find(|(_, is_set)| *is_set);
        given.map_or(Ok(()), |(key, _)| Err(ConfigError::at(key, problem)))
    }

    fn name_profiles(&mut self) -> Result<(), ConfigError> {
        let mut ids = BTreeSet::new();
        for (index, profile) in self.profiles.iter_mut().enumerate() {
            let key = format!("profiles[{index}]");
            if profile.id.is_empty() {
                profile.id = match index {
                    0 => "default".into(),
                    _ => (index + 1).to_string(),
                };
            }
            if !ids.insert(profile.id.clone()) {
                let problem = "another profile of this provider has the same id";
                return Err(ConfigError::at("id", problem).under(&key));
            }
            let secrets = profile.api_key.iter().chain(&profile.token).count();
            if secrets + usize::from(profile.oauth.is_some()) != 1 {
                let problem = "needs exactly one of `api_key`, `token` and `oauth`";
                return Err(ConfigError::at(&key, problem));
            }
        }
        Ok(())
    }
}

pub(super) fn provider_of<'a>(
    model: &ModelRef,
    providers: &'a BTreeMap<String, ProviderConfig>,
) -> Result<&'a ProviderConfig, ConfigError> {
    let provider = model.provider();
    providers.get(provider).ok_or_else(|| {
        let tables = providers.keys().map(String::as_str);
        let mut names: Vec<_> = tables.filter(|name| *name != STAND_IN_PROVIDER).collect();
        // These need no table.
        names.extend(Api::ALL.map(Api::name));
        // It may be the start of a key or a URL, up to a slash.
        let is_name = !Secret::is_likely(model.model()) && !provider.contains([':', '@']);
        let name = if is_name { provider } else { HIDDEN };
        let problem = format!("there is no provider `{name}` under [providers]");
        ConfigError::among(&problem, provider, &names)
    })
}

fn max_wait_from(lookup: Lookup<'_>) -> Result<Option<u64>, ConfigError> {
    let Some((name, value)) = MAX_WAIT_VARIABLES
        .iter()
        .find_map(|name| Some((name, lookup(name)?)))
    else {
        return Ok(None);
    };
    match value.trim().to_lowercase().as_str() {
        "false" | "off" | "none" | "disabled" => Ok(Some(0)),
        seconds => match seconds.parse::<f64>() {
            Ok(seconds @ 0.0..1e12) => Ok(Some((seconds * 1e3).ceil() as u64)),
            _ => Err(ConfigError::new(format!(
                "{name} must be a number of seconds, or one of 0, false, off, none and disabled"
            ))),
        },
    }
}
