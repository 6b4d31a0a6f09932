//! Answers `/metrics` and `/readyz`.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};

use super::{
    Gateway,
    connected::Connected,
    counters::Counters,
    metrics::{self, Levels},
};
use crate::{Error, inbox::Backlog};

/// A load balancer waits little longer for `/readyz`. And the other metrics matter most when the
/// store is stuck.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// A tunnel or a reverse proxy adds one of these, and may bring anyone.
const FORWARDING_HEADERS: [&str; 6] = [
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-real-ip",
    "cf-connecting-ip",
    "true-client-ip",
];

/// `None` while the state is in memory.
async fn backlog(gateway: &Gateway) -> Option<Result<Backlog, Error>> {
    let backlog = gateway.assembly.storage.as_ref()?.backlog();
    Some(within(STORE_TIMEOUT, backlog).await)
}

pub(super) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late = |_| Error::new(format!("no answer within {limit:?}"));
    tokio::time::timeout(limit, request).await.map_err(late)?
}

fn is_forwarded(headers: &HeaderMap) -> bool {
    FORWARDING_HEADERS
        .iter()
        .any(|name| headers.contains_key(*name))
}

pub(super) async fn scrape(
    State(gateway): State<Arc<Gateway>>,
    Extension(counters): Extension<Counters>,
    headers: HeaderMap,
) -> Response {
    if is_forwarded(&headers) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let assembly = &gateway.assembly;
    // While the store is down, the gauges keep their last values.
    let budget = within(STORE_TIMEOUT, assembly.budgets.update_gauges());
    let (backlog, _) = futures::future::join(backlog(&gateway), budget).await;
    let receipts = |it: &Connected| Some((it.label.clone(), it.resend.as_ref()?.failed_reports()));
    let profiles = assembly.failover.as_ref().map(|it| it.handle().snapshot());
    let levels = Levels {
        counters,
        #[cfg(feature = "tools")]
        tools: assembly.tools.clone(),
        queue: assembly.queue.handle().snapshot(),
        profiles: profiles.unwrap_or_default(),
        backlog: backlog.and_then(Result::ok),
        failed_receipts: gateway.channels.iter().filter_map(receipts).collect(),
    };
    let text = assembly
        .metrics
        .encode(&levels)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}

pub(super) async fn readiness(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
) -> (StatusCode, String) {
    let is_writable = gateway.assembly.location.check_writable();
    let store = within(STORE_TIMEOUT, is_writable).await.err();
    let channels = gateway.channels.iter().filter_map(Connected::problem);
    let store = store.map(|error| format!("store: {error:#}"));
    let down = store.into_iter().chain(channels).map(|line| line + "\n");
    match down.collect::<String>() {
        down if down.is_empty() => (StatusCode::OK, "ready\n".into()),
        _ if is_forwarded(&headers) => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
        down => (StatusCode::SERVICE_UNAVAILABLE, down),
    }
}
