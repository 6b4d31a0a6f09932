//! Builds the model stack: failover, retry and the providers.

use std::time::{Duration, SystemTime};

use tower::ServiceBuilder;

use super::{
    Config, ConfigError,
    channels::Http,
    config::{Api, ProfileConfig, ProviderConfig, under},
    metrics::Metrics,
    storage::Storage,
};
use crate::{
    BoxError, PerRequestRetryLayer, Prompt, Reply,
    config::DirectiveConfig,
    failover::{FailoverHandle, FailoverLayer, OAuth, Profile, TokenEndpoint},
    llm::{Agent, Anthropic, OpenAi, Providers, Responses},
    message::{BoxLlm, ModelRef},
};

pub(super) struct ModelStack {
    pub(super) llm: BoxLlm,
    /// `None` for the echo.
    pub(super) health: Option<FailoverHandle>,
    /// What `/model` may choose among.
    pub(super) choices: DirectiveConfig,
    pub(super) providers: Providers,
    pub(super) profiles: Vec<NamedProfile>,
}

pub(super) struct NamedProfile {
    pub(super) provider: String,
    pub(super) id: String,
    pub(super) is_oauth: bool,
    pub(super) profile: Profile,
}

impl ModelStack {
    pub(super) fn new(
        config: &Config,
        http: &Http,
        storage: Option<&Storage>,
        metrics: &Metrics,
    ) -> Result<Self, ConfigError> {
        let mut stack = Self::echo();
        let Some(model) = &config.llm.model else {
            return Ok(stack);
        };
        let named = config.llm.references().map(|(_, model)| model.clone());
        let listed = config.providers.iter().flat_map(|(name, provider)| {
            provider
                .models
                .keys()
                .map(|model| ModelRef::new(name.as_str(), model.as_str()))
        });
        stack.choices.models = Some(named.chain(listed).collect());
        stack.choices.aliases = config.llm.aliases.clone();
        stack.choices.layer().map_err(under("llm"))?;
        for (name, provider) in &config.providers {
            stack = stack
                .with_provider(name, provider, http)
                .map_err(|error| error.under(name).under("providers"))?;
        }

        let profiles = stack.profiles.iter().map(|named| named.profile.clone());
        let mut failover = FailoverLayer::new(profiles)
            .with_config(config.failover.clone())
            .with_model(model.clone());
        if let Some(storage) = storage {
            failover = failover.with_store(storage.clone());
        }
        let mut retry = PerRequestRetryLayer::llm();
        if let Some(millis) = config.llm.max_wait_ms {
            let max_wait = (millis > 0).then(|| Duration::from_millis(millis));
            (failover, retry) = (
                failover.with_max_wait(max_wait),
                retry.with_max_wait(max_wait),
            );
        }
        let retry = config.llm.retry.apply(retry).map_err(under("llm.retry"))?;
        let (listening, counting) = (metrics.clone(), metrics.clone());
        stack.health = Some(failover.handle());
        stack.llm = BoxLlm::new(
            ServiceBuilder::new()
                .map_request(move |prompt| listening.clone().watch_prompt(prompt))
                .map_result(move |result| counting.clone().watch_model(result))
                .layer(failover)
                .layer(metrics.count_retries(retry, "model"))
                .service(stack.providers.clone()),
        );
        Ok(stack)
    }

    fn echo() -> Self {
        let echo =
            |prompt: Prompt| async move { Ok::<_, BoxError>(Reply::text(prompt.last_user_text())) };
        let llm = BoxLlm::new(tower::service_fn(echo));
        let mut choices = DirectiveConfig::default();
        choices.models.get_or_insert_default();
        Self {
            llm,
            health: None,
            choices,
            providers: Providers::new(),
            profiles: Vec::new(),
        }
    }

    fn with_provider(
        mut self,
        name: &str,
        config: &ProviderConfig,
        http: &Http,
    ) -> Result<Self, ConfigError> {
        self.providers = self.providers.with_provider(name, provider(config, http)?);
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
        Ok(self)
    }
}

fn provider(config: &ProviderConfig, http: &Http) -> Result<BoxLlm, ConfigError> {
    // The dialects have the same builder, but no trait in common.
    macro_rules! configured {
        ($dialect:ty) => {{
            let mut provider = <$dialect>::new(http.clone()).with_settings(config.defaults.clone());
            if let Some(url) = &config.base_url {
                provider = provider.with_base_url(&url.0).map_err(|error| {
                    match &config.base_url_variable {
                        Some(variable) => ConfigError::new(format!("{variable}: {error}")),
                        None => ConfigError::at("base_url", error),
                    }
                })?;
            }
            if let Some(millis) = config.first_event_timeout_ms {
                provider = provider.with_first_event_timeout(Duration::from_millis(millis.get()));
            }
            if let Some(millis) = config.idle_timeout_ms {
                provider = provider.with_idle_timeout(Duration::from_millis(millis.get()));
            }
            for (model, settings) in &config.models {
                provider = provider.with_model_settings(model, settings.clone());
            }
            BoxLlm::new(provider)
        }};
    }
    Ok(match config.api {
        Some(Api::Agent) => configured!(Agent),
        Some(Api::Anthropic) => configured!(Anthropic),
        Some(Api::Responses) => configured!(Responses),
        Some(Api::OpenAi) | None => configured!(OpenAi),
    })
}

fn profile(config: &ProfileConfig, api: Option<Api>, http: &Http) -> Result<Profile, ConfigError> {
    let id = config.id.as_str();
    let unreadable = |_| {
        ConfigError::at(
            "expires_at",
            "expected a time with its zone, such as 2027-01-31T12:00:00Z",
        )
    };
    let expires_at = config
        .expires_at
        .as_deref()
        .map(str::parse::<jiff::Timestamp>)
        .transpose()
        .map_err(unreadable)?;
    let since_epoch =
        |time: jiff::Timestamp| Duration::from_secs(time.as_second().max(0).unsigned_abs());
    let expires_at = expires_at.map(|time| SystemTime::UNIX_EPOCH + since_epoch(time));

    let Some(oauth) = &config.oauth else {
        let profile = match (&config.api_key, &config.token) {
            (Some(key), _) => Profile::api_key(id, key.expose()),
            (None, token) => Profile::token(id, token.as_ref().map_or("", |token| token.expose())),
        };
        return Ok(expires_at.into_iter().fold(profile, Profile::with_expiry));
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
