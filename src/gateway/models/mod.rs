//! The providers and the profiles that the config names, and failover among them.

mod service;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use tower::Layer;

use super::{
    Config, ConfigError,
    config::{Api, ProfileConfig, ProviderConfig, under},
    storage::Storage,
};
use crate::{
    BoxError, ConcurrencyLimitLayer, PerRequestRetryLayer, Prompt, Reply,
    concurrency_limit::Limiter,
    config::DirectiveConfig,
    failover::{FailoverLayer, MemoryHealthStore, OAuth, Profile, TokenEndpoint},
    llm::Providers,
    message::BoxLlm,
    transport::BoxHttp,
};

pub(super) struct Models {
    /// The providers, or the echo if the config has no model.
    pub(super) llm: BoxLlm,
    pub(super) retry: PerRequestRetryLayer,
    /// What `/model` may choose among.
    pub(super) choices: DirectiveConfig,
    pub(super) profiles: Vec<NamedProfile>,
    /// Each provider's, which the proxy shares with the chats.
    #[cfg(feature = "proxy")]
    pub(super) limiters: BTreeMap<String, Limiter>,
    /// The providers that `media.transcribe` names, each at its API for that.
    #[cfg(feature = "transcription")]
    transcribers: Providers,
    /// Where there is no store, the layers share rotated OAuth tokens through this.
    logins: MemoryHealthStore,
}

pub(super) struct NamedProfile {
    pub(super) provider: String,
    pub(super) id: String,
    pub(super) is_oauth: bool,
    pub(super) profile: Profile,
}

impl Models {
    /// `custom` has the providers that were given to the builder.
    pub(super) fn new(
        config: &Config,
        http: &BoxHttp,
        custom: &BTreeMap<String, BoxLlm>,
    ) -> Result<Self, ConfigError> {
        let mut retry = PerRequestRetryLayer::llm();
        if let Some(max_wait) = config.llm.max_wait() {
            retry = retry.with_max_wait(max_wait);
        }
        let echo = async |prompt: Prompt| Ok::<_, BoxError>(Reply::text(prompt.last_user_text()));
        let mut models = Self {
            llm: BoxLlm::new(tower::service_fn(echo)),
            retry: config.llm.retry.apply(retry).map_err(under("llm.retry"))?,
            choices: DirectiveConfig::default(),
            profiles: Vec::new(),
            #[cfg(feature = "proxy")]
            limiters: BTreeMap::new(),
            #[cfg(feature = "transcription")]
            transcribers: Providers::new(),
            logins: MemoryHealthStore::default(),
        };
        let mut choices: Vec<_> = config.llm.references().map(|(_, it)| it.clone()).collect();
        let mut providers = Providers::new();
        for (name, settings) in &config.providers {
            let in_table = |error: ConfigError| error.under(name).under("providers");
            let service = service::for_chats(settings, http, custom.get(name)).map_err(in_table)?;
            let max = settings.max_concurrency;
            let limiter = max.map_or_else(Limiter::default, |max| Limiter::new(max.get()));
            #[cfg(feature = "proxy")]
            models.limiters.insert(name.clone(), limiter.clone());
            let limit = ConcurrencyLimitLayer::from(limiter);
            providers = providers.with_provider(name, limit.layer(service));
            #[cfg(feature = "transcription")]
            if transcribes(name, config) {
                let service = service::for_transcripts(settings, http, custom.get(name));
                let service = limit.layer(service.map_err(in_table)?);
                models.transcribers = models.transcribers.with_provider(name, service);
            }
            models
                .add_profiles(name, settings, http)
                .map_err(in_table)?;
            choices.extend(config.llm.chat_models(name, settings));
        }
        models.choices.models = Some(choices);
        models.choices.aliases = config.llm.aliases.clone();
        _ = models.choices.layer().map_err(under("llm"))?;
        if config.llm.model.is_some() {
            models.llm = BoxLlm::new(providers);
        }
        Ok(models)
    }

    /// A new layer, which keeps the profiles' health in `storage`. `None` for the echo.
    pub(super) fn failover(
        &self,
        config: &Config,
        storage: Option<&Storage>,
    ) -> Option<FailoverLayer> {
        let failover = self.failover_among(self.profiles.iter(), config, storage);
        Some(failover.with_model(config.llm.model.clone()?))
    }

    /// The transcribers under failover, retry and the metrics. `None` if the config names none.
    #[cfg(feature = "transcription")]
    pub(super) fn transcriber(
        &self,
        config: &Config,
        storage: Option<&Storage>,
        metrics: &super::metrics::Metrics,
        each_call: impl FnOnce(BoxLlm) -> BoxLlm,
    ) -> Option<BoxLlm> {
        use crate::{
            failover::Scope,
            message::ErrorClass::{
                Auth, Billing, ModelNotFound, Overloaded, RateLimit, Timeout, Unknown,
            },
            stack::StackLayer,
        };

        let (first, fallbacks) = config.llm.transcribers.split_first()?;
        let is_used = |named: &&NamedProfile| transcribes(&named.provider, config);
        let profiles = self.profiles.iter().filter(is_used);
        // Its health is its own, but a refresh token works once, so a login has to be shared.
        let storage = storage.filter(|_| profiles.clone().any(|named| named.is_oauth));
        let mut failover = self
            .failover_among(profiles, config, storage)
            .with_model(first.clone())
            .with_fallbacks(fallbacks.iter().cloned());
        // A key that may not transcribe may still chat.
        for class in [
            Auth,
            Billing,
            ModelNotFound,
            Overloaded,
            RateLimit,
            Timeout,
            Unknown,
        ] {
            failover = failover.with_cools(class, Scope::Model);
        }
        let service = tower::ServiceBuilder::new()
            .layer(failover)
            .layer(metrics.count_retries(self.retry.clone(), "transcriber"))
            .service(each_call(BoxLlm::new(self.transcribers.clone())));
        Some(metrics.model_counter().layer_boxed(BoxLlm::new(service)))
    }

    fn failover_among<'a>(
        &self,
        profiles: impl Iterator<Item = &'a NamedProfile> + Clone,
        config: &Config,
        storage: Option<&Storage>,
    ) -> FailoverLayer {
        let has_logins = profiles.clone().any(|named| named.is_oauth);
        let profiles = profiles.map(|named| named.profile.clone());
        let mut failover = FailoverLayer::new(profiles).with_config(config.failover.clone());
        if let Some(storage) = storage {
            failover = failover.with_store(storage.clone());
        } else if has_logins {
            failover = failover.with_store(self.logins.clone());
        }
        if let Some(max_wait) = config.llm.max_wait() {
            failover = failover.with_max_wait(max_wait);
        }
        failover
    }

    fn add_profiles(
        &mut self,
        name: &str,
        config: &ProviderConfig,
        http: &BoxHttp,
    ) -> Result<(), ConfigError> {
        let ids = config.profiles.iter().map(|entry| entry.id.clone());
        self.choices.profiles.insert(name.to_owned(), ids.collect());
        let mut add = |id: &str, is_oauth, profile: Profile| {
            self.profiles.push(NamedProfile {
                provider: name.to_owned(),
                id: id.to_owned(),
                is_oauth,
                profile: profile.with_provider(name),
            });
        };
        for (index, entry) in config.profiles.iter().enumerate() {
            let profile = profile(entry, config.api, http)
                .map_err(|error| error.under(&format!("profiles[{index}]")))?;
            add(&entry.id, entry.oauth.is_some(), profile);
        }
        // A local server needs no key, but failover keeps its health under a profile.
        if config.profiles.is_empty() {
            add("keyless", false, Profile::api_key("keyless", ""));
        }
        Ok(())
    }
}

/// Whether a transcriber is at this provider.
#[cfg(feature = "transcription")]
fn transcribes(provider: &str, config: &Config) -> bool {
    let mut models = config.llm.transcribers.iter();
    models.any(|model| model.provider() == provider)
}

fn profile(
    config: &ProfileConfig,
    api: Option<Api>,
    http: &BoxHttp,
) -> Result<Profile, ConfigError> {
    let id = config.id.as_str();
    let expires_at = config.expires_at.as_deref().map(parse_expiry).transpose()?;
    let Some(oauth) = &config.oauth else {
        let profile = match (&config.api_key, &config.token) {
            (Some(key), _) => Profile::api_key(id, key.expose()),
            (None, token) => Profile::token(id, token.as_ref().map_or("", |token| token.expose())),
        };
        return Ok(match expires_at {
            Some(time) => profile.with_expiry(time),
            None => profile,
        });
    };
    let endpoint = if api == Some(Api::Anthropic) {
        TokenEndpoint::anthropic
    } else {
        TokenEndpoint::new
    };
    let endpoint = endpoint(http.clone(), &oauth.token_url.0, oauth.client_id.as_str());
    let mut endpoint = endpoint.map_err(|error| ConfigError::at("oauth.token_url", error))?;
    if let Some(secret) = &oauth.client_secret {
        endpoint = endpoint.with_client_secret(secret.expose());
    }
    if let Some(scope) = &oauth.scope {
        endpoint = endpoint.with_scope(scope);
    }
    let mut login = OAuth::new(oauth.refresh_token.expose(), endpoint);
    if let Some(token) = &oauth.access_token {
        login = login.with_access_token(token.expose(), expires_at);
    }
    Ok(Profile::oauth(id, login))
}

fn parse_expiry(text: &str) -> Result<SystemTime, ConfigError> {
    let problem = "expected a time with its zone, such as 2027-01-31T12:00:00Z";
    let invalid = |_| ConfigError::at("expires_at", problem);
    let time: jiff::Timestamp = text.parse().map_err(invalid)?;
    Ok(UNIX_EPOCH + Duration::from_secs(time.as_second().max(0) as u64))
}
