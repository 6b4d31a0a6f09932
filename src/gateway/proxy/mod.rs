//! Runs the proxy on a listener of its own.

mod observer;
mod providers;

use std::{io, time::Duration};

use axum::body::Body;
use futures::{FutureExt, future::BoxFuture};
use http::Response;
use prometheus_client::metrics::counter::Counter;
use tokio_util::sync::CancellationToken;
use tower::util::MapResponse;

use self::observer::MetricsObserver;
use super::{
    Config, ConfigError,
    assembly::Assembly,
    budget::require_prices,
    config::{KeyConfig, ProxyConfig},
    connections::{self, Limits},
    counters::Counters,
};
use crate::{
    proxy::{Key, Proxy, ProxyBody, ProxyBuilder},
    transport::BoxHttp,
    util::body::BodyBudget,
};

/// The proxy that `[proxy]` describes. It has the chats' health, limiters, ledger and metrics.
pub(super) struct ProxyServer {
    service: Proxy,
    settings: ProxyConfig,
    observer: MetricsObserver,
    bodies: BodyBudget,
    displaced: Counter,
}

impl ProxyServer {
    /// `None` if the config has no proxy.
    pub(super) fn new(
        config: &Config,
        assembly: &Assembly,
        http: &BoxHttp,
    ) -> Result<Option<Self>, ConfigError> {
        let Some(settings) = &config.proxy.settings else {
            return Ok(None);
        };
        let providers = providers::reachable(config, settings, &assembly.models)?;
        let Some(failover) = assembly.failover.clone().filter(|_| !providers.is_empty()) else {
            let problem =
                "needs a model, and a provider whose `api` is `openai`, `responses` or `anthropic`";
            return Err(ConfigError::at("proxy", problem));
        };
        let ids = settings.keys.iter().map(|key| key.id.as_str());
        let observer = MetricsObserver::new(assembly.metrics.clone(), ids);
        let bodies = BodyBudget::new(settings.max_total_body_bytes.get());
        let mut proxy = Proxy::builder(failover)
            .with_ledger(assembly.budgets.ledger())
            .with_max_body(settings.max_body_bytes.get())
            .with_body_budget(bodies.clone())
            .with_time_limit(time_limit(config, settings))
            .with_observer(observer.clone());
        for (name, provider) in providers {
            proxy = proxy.with_provider(name, provider);
        }
        for (alias, model) in &config.llm.aliases {
            proxy = proxy.with_alias(alias.as_str(), model.clone());
        }
        for (index, entry) in settings.keys.iter().enumerate() {
            proxy = proxy.with_key(key(config, entry, &format!("proxy.keys[{index}]"))?);
        }
        let service = proxy.build(http.clone());
        Ok(Some(Self {
            service: service.map_err(|error| ConfigError::at("proxy", error))?,
            settings: settings.clone(),
            observer,
            bodies,
            displaced: Counter::default(),
        }))
    }

    /// Binds the listener. The inner future serves until `closing`, and drains.
    pub(super) async fn listen(
        &self,
        closing: CancellationToken,
    ) -> io::Result<BoxFuture<'static, ()>> {
        let listener = connections::bind(&self.settings.listen, "proxy.listen").await?;
        tracing::info!(address = %listener.local_addr()?, "serving the proxy");
        let limits = Limits {
            section: "proxy",
            max_connections: self.settings.max_connections.get(),
            client_timeout: Duration::from_millis(self.settings.header_timeout_ms.get().into()),
        };
        // The main listener's middleware stays off: its time limit would cut a slow answer.
        let boxed = |response: Response<ProxyBody>| response.map(Body::new);
        let handler = MapResponse::new(self.service.clone(), boxed);
        Ok(connections::serve(listener, handler, limits, self.displaced.clone(), closing).boxed())
    }

    /// Adds the counts that only the proxy has.
    pub(super) fn count_in(&self, counters: &mut Counters) {
        let (bodies, displaced) = (self.bodies.clone(), self.displaced.clone());
        let help = "The proxy's requests by key and status";
        counters.add_family("proxy_requests", help, self.observer.requests());
        let help = "The proxy's request bodies that were refused for lack of memory";
        counters.add("proxy_bodies_refused", help, move || bodies.refused());
        let help = "The proxy's idle connections that were closed to make room";
        counters.add("proxy_connections_displaced", help, move || displaced.get());
    }
}

/// The time for all attempts. It must not cut short a wait that the config allows.
fn time_limit(config: &Config, settings: &ProxyConfig) -> Duration {
    let of_providers = (config.providers.values()).filter_map(|it| it.first_event_timeout_ms);
    let longest = of_providers.fold(settings.answer_timeout_ms, Ord::max);
    (Duration::from_millis(longest.get()) * 3 / 2).max(ProxyBuilder::DEFAULT_TIME_LIMIT)
}

/// `place` is where the config has it.
fn key(config: &Config, entry: &KeyConfig, place: &str) -> Result<Key, ConfigError> {
    let key = Key::new(entry.id.as_str(), entry.key.expose());
    let key = key.map_err(|error| ConfigError::at(place, error))?;
    let Some(limits) = entry.budget else {
        return Ok(key);
    };
    if limits.dollars_per_day.is_some() {
        require_prices(config, &format!("{place}.budget.dollars_per_day"))?;
    }
    Ok(key.with_budget(limits))
}

#[cfg(test)]
mod tests {
    use super::time_limit;
    use crate::gateway::Loader;

    #[test]
    fn the_time_for_all_attempts_outlasts_the_longest_timeout() {
        for (setting, minutes) in [
            ("", 15),
            ("proxy.answer_timeout_ms = 1_000", 15),
            ("proxy.answer_timeout_ms = 1_800_000", 45),
            ("providers.openai.first_event_timeout_ms = 3_600_000", 90),
        ] {
            let text = format!(
                "proxy.keys = {{ id = 'a', key = '0123456789abcdef' }}
                providers.openai.api_key = 'key'
                {setting}"
            );
            let config = Loader::new()
                .with_environment(|_| None)
                .parse_toml(&text)
                .unwrap();
            let limit = time_limit(&config, config.proxy.settings.as_ref().unwrap());
            assert_eq!(limit.as_secs(), minutes * 60, "{setting}");
        }
    }
}
