//! What the HTTP forms of failover are set to, and whether that can work.

use std::{sync::Arc, time::Duration};

use super::LlmApi;
use crate::{
    failover::{FailoverLayer, LOG},
    message::{ModelChoice, ModelRef},
    util::{
        debug_fields,
        net::{AuthScheme, InvalidSetting},
    },
    web::client::{endpoint::Repeatable, inspect::FIRST_OUTPUT_WAIT},
};

type Resolver = Arc<dyn Fn(&str) -> Option<ModelChoice> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) failover: FailoverLayer,
    /// `None` in the form for LLMs, where each provider and dialect has its own.
    pub(super) scheme: Option<AuthScheme>,
    pub(super) repeatable: Repeatable,
    /// With none, a request keeps its URL, and so only one provider can be reached.
    pub(super) providers: Vec<(Arc<str>, LlmApi)>,
    pub(super) resolver: Option<Resolver>,
    pub(super) first_output_wait: Duration,
}

impl Settings {
    pub(super) fn new(failover: FailoverLayer, scheme: Option<AuthScheme>) -> Self {
        Self {
            failover,
            scheme,
            repeatable: Repeatable::default(),
            providers: Vec::new(),
            resolver: None,
            first_output_wait: FIRST_OUTPUT_WAIT,
        }
    }

    pub(super) fn is_for_llm(&self) -> bool {
        self.scheme.is_none()
    }

    /// The layer's model and its fallbacks.
    pub(super) fn models(&self) -> impl Iterator<Item = &ModelRef> {
        let config = &self.failover.shared.config;
        config.model().into_iter().chain(config.fallbacks())
    }

    pub(super) fn api(&self, provider: &str) -> Option<&LlmApi> {
        let known = self.providers.iter().find(|(name, _)| &**name == provider);
        known.map(|(_, api)| api)
    }

    /// Makes sure that each model can be reached, and each key only by its own provider. Gives the
    /// provider that requests go to by default.
    pub(super) fn check(&self) -> Result<Arc<str>, InvalidSetting> {
        let config = &self.failover.shared.config;
        let profiles = self.failover.shared.profiles();
        let of_model = config.model().map(ModelRef::provider);
        let mut named = profiles
            .iter()
            .filter_map(|profile| profile.provider.as_deref());

        let default = match self.providers.first() {
            Some((first, _)) => of_model.unwrap_or(first),
            None => {
                let first = profiles.first().and_then(|first| first.provider.as_deref());
                let of_fallback = config.fallbacks().first().map(ModelRef::provider);
                let of_fallback = of_fallback.filter(|_| named.clone().next().is_none());
                let only = of_model.or(first).or(of_fallback).unwrap_or_default();
                if let Some(other) = named.find(|provider| *provider != only) {
                    return Err(no_address("profiles", other));
                }
                only
            }
        };
        for model in self.models() {
            if !self.can_reach(model.provider(), default) {
                let setting = if config.model() == Some(model) {
                    "model"
                } else {
                    "fallbacks"
                };
                return Err(no_address(setting, model.provider()));
            }
        }
        self.check_profiles()?;
        Ok(default.into())
    }

    /// Makes sure that no key could go to another provider than its own.
    pub(super) fn check_profiles(&self) -> Result<(), InvalidSetting> {
        let shared = &self.failover.shared;
        if self.providers.len() > 1
            && shared.config.model().is_none()
            && let Some(profile) = shared
                .profiles()
                .iter()
                .find(|profile| profile.provider.is_none())
        {
            let problem = format!(
                "has `{}` without a provider, so its key would go to all of them; call `Profile::with_provider`",
                profile.id
            );
            return Err(InvalidSetting::new("profiles", problem));
        }
        Ok(())
    }

    pub(super) fn can_reach(&self, provider: &str, default: &str) -> bool {
        if self.providers.is_empty() {
            provider == default
        } else {
            self.api(provider).is_some()
        }
    }

    /// A profile without an address may be meant for another layer that shares the health.
    pub(super) fn warn_of_unused_profiles(&self, default: &str) {
        for profile in self.failover.shared.profiles() {
            if let Some(provider) = profile.provider
                && !self.can_reach(&provider, default)
            {
                tracing::warn!(
                    target: LOG,
                    profile = &*profile.id,
                    provider = &*provider,
                    "this client will not use the profile, since its provider has no address"
                );
            }
        }
    }
}

pub(super) fn no_address(setting: &'static str, provider: &str) -> InvalidSetting {
    let problem = format!(
        "names the provider `{provider}`, whose address is not known; give each provider's with `for_llm().with_provider(..)`"
    );
    InvalidSetting::new(setting, problem)
}

debug_fields!(Settings, failover, scheme, providers, first_output_wait);
