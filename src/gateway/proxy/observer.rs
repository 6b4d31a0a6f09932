//! Counts what the proxy does, in the chats' metrics.

use http::StatusCode;

use crate::{
    gateway::{counters::CounterFamily, metrics::Metrics},
    message::{ErrorClass, Usage},
    proxy::Observer,
};

#[derive(Clone)]
pub(super) struct MetricsObserver {
    metrics: Metrics,
    requests: CounterFamily,
}

impl MetricsObserver {
    /// Starts a series at zero for each key, since `rate` misses the first increment of a new one.
    pub(super) fn new<'a>(metrics: Metrics, keys: impl Iterator<Item = &'a str>) -> Self {
        let observer = Self {
            metrics,
            requests: CounterFamily::default(),
        };
        keys.for_each(|key| observer.add_requests(key, StatusCode::OK, 0));
        observer
    }

    pub(super) fn requests(&self) -> CounterFamily {
        self.requests.clone()
    }

    fn add_requests(&self, key: &str, status: StatusCode, count: u64) {
        let labels = [("key", key.into()), ("status", status.as_str().into())];
        self.requests.get_or_create(&labels).inc_by(count);
    }
}

impl Observer for MetricsObserver {
    fn on_response(&self, key: Option<&str>, status: StatusCode) {
        self.add_requests(key.unwrap_or_default(), status, 1);
    }

    fn on_failure(&self, class: ErrorClass) {
        self.metrics.count_failover(class);
    }

    fn on_usage(&self, _key: &str, usage: &Usage) {
        self.metrics.add_tokens(usage);
    }
}
