use std::{sync::Arc, time::Duration};

use super::{Key, Observer, Provider, Proxy, models::Models, shared::Shared};
use crate::{
    budget::Ledger,
    failover::{FailoverLayer, relay::Relay},
    message::ModelRef,
    util::{
        LogThrottle,
        body::{BodyBudget, BodyLimits},
        debug_fields,
        net::{BoxHttp, HttpService, InvalidSetting},
    },
    web::client::endpoint::Dialect,
};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// Builds a [`Proxy`].
#[derive(Clone)]
#[must_use]
pub struct ProxyBuilder {
    failover: FailoverLayer,
    providers: Vec<(Arc<str>, Provider)>,
    aliases: Vec<(String, ModelRef)>,
    keys: Vec<Key>,
    limits: BodyLimits,
    time_limit: Duration,
    ledger: Ledger,
    observer: Arc<dyn Observer>,
}

debug_fields!(ProxyBuilder, providers, keys, limits);

impl Proxy {
    /// Starts a proxy with the profiles, health, model and fallbacks of `failover`. The provider of
    /// that model is the default one.
    pub fn builder(failover: FailoverLayer) -> ProxyBuilder {
        ProxyBuilder {
            failover,
            providers: Vec::new(),
            aliases: Vec::new(),
            keys: Vec::new(),
            limits: BodyLimits {
                bytes: ProxyBuilder::DEFAULT_MAX_BODY,
                time: BODY_TIMEOUT,
                budget: BodyBudget::new(ProxyBuilder::DEFAULT_BODY_MEMORY),
            },
            time_limit: ProxyBuilder::DEFAULT_TIME_LIMIT,
            ledger: Ledger::default(),
            observer: Arc::new(()),
        }
    }
}

impl ProxyBuilder {
    /// The default of [`with_max_body`](Self::with_max_body).
    pub const DEFAULT_MAX_BODY: usize = 64 << 20;
    /// The bytes of the default [body budget](Self::with_body_budget).
    pub const DEFAULT_BODY_MEMORY: usize = 256 << 20;
    /// The default of [`with_time_limit`](Self::with_time_limit).
    pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

    /// Serves the provider that models and profiles call `name`. No other can be reached.
    pub fn with_provider(mut self, name: impl Into<Arc<str>>, provider: Provider) -> Self {
        let name = name.into();
        self.providers.retain(|(known, _)| *known != name);
        self.providers.push((name, provider));
        self
    }

    /// Lists a model under another name, which callers may write in any letter case.
    pub fn with_alias(mut self, alias: impl Into<String>, model: ModelRef) -> Self {
        let alias = alias.into();
        self.aliases
            .retain(|(known, _)| !known.eq_ignore_ascii_case(&alias));
        self.aliases.push((alias, model));
        self
    }

    /// Lets in the callers that have `key`.
    pub fn with_key(mut self, key: Key) -> Self {
        self.keys.push(key);
        self
    }

    /// Keeps the keys' budgets in `ledger`, and takes the models' prices from it. The default is in
    /// memory, and has no prices.
    pub fn with_ledger(mut self, ledger: Ledger) -> Self {
        self.ledger = ledger;
        self
    }

    /// Sets the most bytes of a request's body, past which it gets 413. The default is 64 MiB.
    pub fn with_max_body(mut self, bytes: usize) -> Self {
        self.limits.bytes = bytes;
        self
    }

    /// Sets the memory for all bodies, each of which is kept until its answer begins. One that finds no
    /// room gets 503. The default is 256 MiB.
    pub fn with_body_budget(mut self, budget: BodyBudget) -> Self {
        self.limits.budget = budget;
        self
    }

    /// Sets the time in which a body must arrive. The default is 60 seconds.
    pub fn with_body_timeout(mut self, limit: Duration) -> Self {
        self.limits.time = limit;
        self
    }

    /// Sets the time in which an answer must begin, over all attempts. The default is 15 minutes. The
    /// layer's own limit does not apply, since it may be too short for an answer that is not streamed.
    pub fn with_time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// Tells `observer` of responses, failed attempts and usage.
    pub fn with_observer(mut self, observer: impl Observer) -> Self {
        self.observer = Arc::new(observer);
        self
    }

    /// Builds the proxy around a client, which must follow no redirect.
    ///
    /// It fails without a key or a provider, if two keys have one id or one secret, or if a profile's
    /// key could go to the wrong provider.
    pub fn build(self, http: impl HttpService) -> Result<Proxy, InvalidSetting> {
        self.check()?;
        let profiles = self.failover.handle().snapshot();
        let failover = (self.failover)
            .with_max_wait(Duration::ZERO)
            .with_time_limit(self.time_limit);
        let served = || self.providers.iter();
        let apis = served().map(|(name, provider)| (name.clone(), provider.api.clone()));
        let observer = self.observer.clone();
        let relay = Relay::new(failover, apis.collect(), move |class| {
            observer.on_failure(class)
        })?;

        let of_providers = served().flat_map(|(name, provider)| {
            let models = provider.models.keys();
            models.map(|model| ModelRef::new(name.clone(), model.as_str()))
        });
        let of_aliases = self.aliases.iter().map(|(_, model)| model);
        let mut listed = Vec::new();
        for model in relay
            .models()
            .chain(of_aliases)
            .cloned()
            .chain(of_providers)
        {
            if !model.is_default() && !listed.contains(&model) {
                listed.push(model);
            }
        }
        // A request for a provider that is not served must not go to the default one.
        let others = (profiles.into_iter().filter_map(|profile| profile.provider))
            .chain(listed.iter().map(|model| model.provider().into()));
        let models = Models {
            providers: served()
                .map(|(name, provider)| (name.clone(), Some(provider.api.dialect)))
                .chain(others.map(|name| (name, None)))
                .collect(),
            default: relay.model().cloned(),
            listed,
            aliases: self.aliases,
        };
        let secrets = served().flat_map(|(_, it)| it.api.secrets(it.models.values()));
        Ok(Proxy(Arc::new(Shared {
            keys: self.keys,
            openai_list: models.list(Dialect::OpenAi),
            anthropic_list: models.list(Dialect::Anthropic),
            models,
            secrets: secrets.collect(),
            providers: self.providers,
            relay,
            http: BoxHttp::new(http),
            limits: self.limits,
            ledger: self.ledger,
            observer: self.observer,
            wrong_keys: LogThrottle::default(),
        })))
    }

    fn check(&self) -> Result<(), InvalidSetting> {
        if self.keys.is_empty() {
            return Err(InvalidSetting::new("keys", "must not be empty"));
        }
        if self.providers.is_empty() {
            let problem = "must have one that speaks OpenAI's or Anthropic's API";
            return Err(InvalidSetting::new("providers", problem));
        }
        for (index, key) in self.keys.iter().enumerate() {
            for earlier in &self.keys[..index] {
                let problem = if earlier.id == key.id {
                    format!("has the id `{}` twice", key.id)
                } else if earlier.digest == key.digest {
                    format!("has one secret for `{}` and `{}`", earlier.id, key.id)
                } else {
                    continue;
                };
                return Err(InvalidSetting::new("keys", problem));
            }
        }
        Ok(())
    }
}
