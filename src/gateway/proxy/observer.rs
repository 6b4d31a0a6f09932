//! Counts what the proxy does, in the chats' metrics.

use std::collections::BTreeMap;

use http::StatusCode;
use prometheus_client::metrics::counter::Counter;

use crate::{
    gateway::{counters::CounterFamily, metrics::Metrics},
    message::{ErrorClass, Usage},
    proxy::Observer,
};

#[derive(Clone)]
pub(super) struct MetricsObserver {
    metrics: Metrics,
    requests: CounterFamily,
    /// Each key's series for a 200, which so needs no labels made for it.
    answered: BTreeMap<String, Counter>,
}

impl MetricsObserver {
    /// Starts a series at zero for each key, since `rate` misses the first increment of a new one.
    pub(super) fn new<'a>(metrics: Metrics, keys: impl Iterator<Item = &'a str>) -> Self {
        let requests = CounterFamily::default();
        let answered = keys.map(|key| (key.to_owned(), series(&requests, key, StatusCode::OK)));
        Self {
            metrics,
            answered: answered.collect(),
            requests,
        }
    }

    pub(super) fn requests(&self) -> CounterFamily {
        self.requests.clone()
    }
}

fn series(requests: &CounterFamily, key: &str, status: StatusCode) -> Counter {
    let labels = [("key", key.into()), ("status", status.as_str().into())];
    requests.get_or_create(&labels).clone()
}

impl Observer for MetricsObserver {
    fn on_response(&self, key: Option<&str>, status: StatusCode) {
        let key = key.unwrap_or_default();
        match self.answered.get(key).filter(|_| status == StatusCode::OK) {
            Some(counter) => counter.inc(),
            None => series(&self.requests, key, status).inc(),
        };
    }

    fn on_failure(&self, class: ErrorClass) {
        self.metrics.count_failover(class);
    }

    fn on_usage(&self, _key: &str, usage: &Usage) {
        self.metrics.add_tokens(usage);
    }
}
