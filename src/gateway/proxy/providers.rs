//! The config's providers, as the proxy calls them.

use std::{num::NonZeroU64, time::Duration};

use crate::{
    failover::LlmApi,
    gateway::{
        Config, ConfigError,
        config::{Api, ProviderConfig, ProxyConfig},
        models::Models,
    },
    llm::{Anthropic, OpenAi},
    proxy::Provider,
    transport::InvalidSetting,
};

/// Those that speak a dialect of the proxy's, by name.
pub(super) fn reachable<'a>(
    config: &'a Config,
    proxy: &ProxyConfig,
    models: &Models,
) -> Result<Vec<(&'a str, Provider)>, ConfigError> {
    let duration = |millis: NonZeroU64| Duration::from_millis(millis.get());
    let mut providers = Vec::new();
    for (name, settings) in &config.providers {
        let invalid = |error| ConfigError::at(&format!("providers.{name}"), error);
        let (Some(api), Some(limiter)) =
            (api(settings).map_err(invalid)?, models.limiters.get(name))
        else {
            continue;
        };
        let mut provider = Provider::new(api)
            .with_limiter(limiter.clone())
            .with_answer_timeout(duration(proxy.answer_timeout_ms));
        if let Some(millis) = settings.first_event_timeout_ms {
            provider = provider.with_first_event_timeout(duration(millis));
        }
        if let Some(millis) = settings.idle_timeout_ms {
            provider = provider.with_idle_timeout(duration(millis));
        }
        let transcribers = config
            .llm
            .transcribers
            .iter()
            .filter(|it| it.provider() == name);
        for (model, settings) in &settings.models {
            if !transcribers.clone().any(|it| it.model() == model) {
                provider = provider.with_model_headers(model.as_str(), settings.headers().clone());
            }
        }
        for (_, model) in config
            .routes
            .models()
            .filter(|(_, it)| it.provider() == name)
        {
            provider = provider.with_model(model.model());
        }
        providers.push((name.as_str(), provider));
    }
    Ok(providers)
}

fn api(settings: &ProviderConfig) -> Result<Option<LlmApi>, InvalidSetting> {
    let url = |default| {
        settings
            .base_url
            .as_ref()
            .map_or(default, |url| url.0.as_str())
    };
    let mut api = match settings.api {
        Some(Api::OpenAi | Api::Responses) | None => LlmApi::openai(url(OpenAi::DEFAULT_BASE_URL))?,
        Some(Api::Anthropic) => LlmApi::anthropic(url(Anthropic::DEFAULT_BASE_URL))?,
        Some(Api::Agent | Api::Custom) => return Ok(None),
    };
    for (name, value) in settings.defaults.headers() {
        api = api.with_header(name.clone(), value.clone());
    }
    Ok(Some(api))
}
