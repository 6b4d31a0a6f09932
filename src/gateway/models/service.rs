//! The service that calls one provider.

use std::time::Duration;

use crate::{
    gateway::{
        ConfigError,
        config::{Api, ProviderConfig},
    },
    llm::{self, Agent, Anthropic, ModelSettings, OpenAi, Provider, Responses},
    message::BoxLlm,
    transport::{BoxHttp, InvalidSetting},
};

pub(super) fn for_chats(
    config: &ProviderConfig,
    http: &BoxHttp,
    custom: Option<&BoxLlm>,
) -> Result<BoxLlm, ConfigError> {
    let defaults = config.defaults.clone();
    Ok(match (config.api, custom) {
        (Some(Api::Custom), Some(custom)) => custom.clone(),
        (Some(Api::Custom), None) => {
            let problem = "this program has no custom provider of this name";
            return Err(ConfigError::at("api", problem));
        }
        (_, Some(_)) => {
            let problem = "this program has a provider of this name; write `custom` here to use \
                it, or rename this table";
            return Err(ConfigError::at("api", problem));
        }
        (Some(Api::Agent), None) => configured(Agent::new(http.clone()), config, defaults)?,
        (Some(Api::Anthropic), None) => configured(Anthropic::new(http.clone()), config, defaults)?,
        (Some(Api::Responses), None) => configured(Responses::new(http.clone()), config, defaults)?,
        (Some(Api::OpenAi) | None, None) => {
            configured(OpenAi::new(http.clone()), config, defaults)?
        }
    })
}

#[cfg(feature = "transcription")]
pub(super) fn for_transcripts(
    config: &ProviderConfig,
    http: &BoxHttp,
    custom: Option<&BoxLlm>,
) -> Result<BoxLlm, ConfigError> {
    match custom {
        Some(custom) => Ok(custom.clone()),
        // The other defaults are for chats.
        None => configured(
            llm::Transcription::new(http.clone()),
            config,
            config.defaults.only_headers(),
        ),
    }
}

fn configured<A: llm::Api>(
    provider: Provider<A>,
    config: &ProviderConfig,
    defaults: ModelSettings,
) -> Result<BoxLlm, ConfigError> {
    let mut provider = provider.with_settings(defaults);
    if let Some(url) = &config.base_url {
        let invalid = |error: InvalidSetting| match &config.base_url_variable {
            Some(variable) => ConfigError::new(format!("{variable}: {error}")),
            None => ConfigError::at("base_url", error.problem()),
        };
        provider = provider.with_base_url(&url.0).map_err(invalid)?;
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
    Ok(BoxLlm::new(provider))
}
