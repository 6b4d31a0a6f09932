//! Puts the budgets in the stacks, with the config's prices.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Config, ConfigError,
    config::{ProviderConfig, under},
    metrics::Metrics,
    parts::Parts,
};
use crate::{
    BudgetLayer, DefaultStack, Error,
    budget::Ledger,
    llm::Prices,
    message::{ModelRef, Usage},
    store::MemoryRecords,
};

#[derive(Clone)]
pub(super) struct Budgets {
    layer: BudgetLayer,
    has_limits: bool,
    metrics: Metrics,
}

impl Budgets {
    pub(super) fn new(config: &Config, parts: &Parts<'_>) -> Result<Self, ConfigError> {
        let mut has_limits = false;
        for (key, limits) in config.budget.0.tables() {
            if limits.dollars_per_day.is_some() {
                require_prices(config, &format!("budget.{key}.dollars_per_day"))?;
            }
            // A guest's account is a sender's.
            let scope = if key == "guest" { "sender" } else { key };
            for (limit, _) in limits.iter() {
                parts.metrics.add_budget_refusals(scope, limit, 0);
                has_limits = true;
            }
        }
        let metrics = parts.metrics.clone();
        let ledger = Ledger::new(parts.records.clone())
            .with_prices(price_list(config))
            .with_on_refusal(move |it| metrics.add_budget_refusals(it.scope(), it.limit(), 1));
        let layer = config.budget.0.layer().map_err(under("budget"))?;
        Ok(Self {
            layer: (layer.with_ledger(ledger)).with_max_tokens(max_tokens(config)),
            has_limits,
            metrics: parts.metrics.clone(),
        })
    }

    /// The same with counters of its own, which no store keeps.
    pub(super) fn in_memory(&self, config: &Config) -> Self {
        let ledger = Ledger::new(MemoryRecords::default()).with_prices(price_list(config));
        Self {
            layer: self.layer.clone().with_ledger(ledger),
            ..self.clone()
        }
    }

    /// On the gateway's store, with the config's prices.
    pub(super) fn ledger(&self) -> Ledger {
        self.layer.ledger().clone()
    }

    pub(super) fn add_to(&self, stack: DefaultStack) -> DefaultStack {
        match self.has_limits {
            true => stack.with_budget(self.layer.clone()),
            false => stack,
        }
    }

    /// Counts each call of a transcriber, below its failover and retry.
    #[cfg(feature = "transcription")]
    pub(super) fn metered(&self, transcriber: crate::message::BoxLlm) -> crate::message::BoxLlm {
        crate::stack::StackLayer::layer_boxed(&self.layer.meter(), transcriber)
    }

    /// Reads the total from the store, where all replicas count it.
    pub(super) async fn update_gauges(&self) -> Result<(), Error> {
        let levels = self.ledger().levels(&self.layer.total()).await?;
        self.metrics.set_budget_levels(&levels);
        Ok(())
    }
}

/// Fails unless every model that the config names has prices. `key` is the limit that needs them.
pub(super) fn require_prices(config: &Config, key: &str) -> Result<(), ConfigError> {
    let llm = &config.llm;
    let named = llm.references().chain(config.routes.models());
    let mut models = BTreeSet::from_iter(named.map(|(_, model)| model.clone()));
    for (name, provider) in &config.providers {
        models.extend(llm.chat_models(name, provider));
    }
    models.extend(llm.transcribers.iter().cloned());
    models.retain(|model| prices_of(&config.providers, &llm.transcribers, model).is_none());
    let Some(first) = models.first() else {
        return Ok(());
    };
    let (provider, name) = (first.provider(), first.model());
    let all = Vec::from_iter(models.iter().map(ModelRef::to_string)).join(", ");
    let problem = format!(
        "there are no prices for {all}; add `prices = {{ input = 3, output = 15 }}`, with the \
         model's own dollars for a million tokens, under [providers.{provider}.models.{name:?}]"
    );
    Err(ConfigError::at(key, problem))
}

fn max_tokens(config: &Config) -> impl Fn(&ModelRef) -> Option<u64> + use<> {
    let providers = config.providers.clone();
    move |model| {
        let provider = providers.get(model.provider())?;
        let own = provider.models.get(model.model());
        let own = own.and_then(|settings| settings.max_tokens());
        own.or(provider.defaults.max_tokens()).map(u64::from)
    }
}

fn price_list(config: &Config) -> impl Fn(&ModelRef, &Usage) -> Option<f64> + use<> {
    let (providers, transcribers) = (config.providers.clone(), config.llm.transcribers.clone());
    let is_echo = config.llm.model.is_none();
    move |model, usage| match prices_of(&providers, &transcribers, model) {
        Some(prices) => Some(prices.cost(usage)),
        None => (is_echo && model.is_default()).then_some(0.0),
    }
}

fn prices_of(
    providers: &BTreeMap<String, ProviderConfig>,
    transcribers: &[ModelRef],
    model: &ModelRef,
) -> Option<Prices> {
    let provider = providers.get(model.provider())?;
    let own = provider.models.get(model.model());
    // A provider's defaults are for chats.
    let defaults = provider.defaults.prices();
    let defaults = defaults.filter(|_| !transcribers.contains(model));
    own.and_then(|settings| settings.prices()).or(defaults)
}
