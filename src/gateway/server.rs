use std::{convert::Infallible, io, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::get,
};
use futures::future::join_all;
use http::{HeaderMap, StatusCode, header};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    ConfigError, Gateway,
    channels::Channel,
    connections,
    metrics::{self, Levels},
    storage,
};
use crate::message::ModelRef;

/// Prometheus gives a scrape 10 s, and the other series matter most when the store is stuck.
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(2);

/// A tunnel or a reverse proxy adds one of these, and may bring anyone.
const FORWARDING_HEADERS: [&str; 6] = [
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-real-ip",
    "cf-connecting-ip",
    "true-client-ip",
];

impl Gateway {
    /// The default model. Without one [`serve`](Self::serve) fails with this error, since the
    /// built-in echo is only for the terminal.
    pub fn require_model(&self) -> Result<&ModelRef, ConfigError> {
        self.model().ok_or_else(|| {
            let problem = "there is no model to answer with; set this key and its provider, or \
                OPENAI_API_KEY, ANTHROPIC_API_KEY or OPENAI_BASE_URL";
            ConfigError::at("llm.model", problem).in_file(self.config.file.as_deref())
        })
    }

    /// Opens the store, runs every channel, and answers `/webhooks/<channel>`, `/healthz`,
    /// `/readyz` and `/metrics`.
    ///
    /// Once `shutdown` resolves it takes no more messages, and returns when the running turns have
    /// ended or `server.shutdown_timeout_ms` has passed.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let model = self.require_model().map_err(io::Error::other)?;
        tracing::info!(%model, "answering with");
        let conflicts = self.channels.iter().map(|channel| async move {
            let conflict = channel.receiver.conflict().await?;
            Some(format!("{}: {conflict}", channel.label))
        });
        if let Some(conflict) = join_all(conflicts).await.into_iter().flatten().next() {
            return Err(io::Error::other(conflict));
        }
        let location = self.shared.location.clone();
        location.open().await.map_err(io::Error::other)?;
        let served = Arc::new(self).run(listener, shutdown).await;
        location.close().await;
        served
    }

    async fn run(
        self: Arc<Self>,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        self.announce();
        self.shared
            .metrics
            .declare(self.channels.iter().map(|channel| &*channel.label));
        tracing::info!(address = %listener.local_addr()?, "listening");
        let receivers = async {
            let commands = &self.shared.commands;
            join_all(
                self.channels
                    .iter()
                    .map(|channel| channel.receive(commands)),
            )
            .await;
            std::future::pending::<Infallible>().await
        };

        let closing = CancellationToken::new();
        let server = connections::serve(
            listener,
            self.router(),
            &self.config.server,
            closing.clone(),
        );
        let mut server = std::pin::pin!(server);
        tokio::select! {
            () = &mut server => return Ok(()),
            never = receivers => match never {},
            () = shutdown => {}
        }

        tracing::info!("shutting down");
        closing.cancel();
        let turns = join_all(self.channels.iter().map(Channel::drain));
        let deadline = Duration::from_millis(self.config.server.shutdown_timeout_ms);
        if tokio::time::timeout(deadline, async { tokio::join!(turns, server) })
            .await
            .is_err()
        {
            self.channels.iter().for_each(Channel::abort);
            tracing::warn!("the shutdown deadline has passed");
        }
        Ok(())
    }

    fn router(self: &Arc<Self>) -> Router {
        let mut router = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/metrics", get(scrape))
            .route("/readyz", get(readiness));
        for channel in &self.channels {
            if let Some(webhook) = channel.receiver.webhook(channel.intake.clone()) {
                router = router.route_service(&format!("/webhooks/{}", channel.label), webhook);
            }
        }
        router.with_state(self.clone())
    }

    /// Says at start-up what would otherwise look like a bot that does not work.
    fn announce(&self) {
        tracing::info!(store = %self.config.store.url, "keeping the state in");
        if self.channels.is_empty() {
            tracing::warn!(
                "no channel is configured, so no message will arrive; `tower-reply init` writes a config to start from"
            );
        }
        for entry in self
            .config
            .channels
            .iter()
            .filter(|entry| entry.common.access.allow_from.is_empty())
        {
            let who = if entry.common.access.owners.is_empty() {
                "and it has no `owners` either, so nobody"
            } else {
                "so only owners"
            };
            tracing::warn!(
                "{} has no `allow_from`, {who} may talk to the bot",
                entry.key
            );
        }
    }
}

fn is_forwarded(headers: &HeaderMap) -> bool {
    FORWARDING_HEADERS
        .iter()
        .any(|name| headers.contains_key(*name))
}

async fn scrape(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    if is_forwarded(&headers) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let shared = &gateway.shared;
    let backlog = match &shared.storage {
        Some(storage) => tokio::time::timeout(BACKLOG_TIMEOUT, storage.backlog())
            .await
            .ok(),
        None => None,
    };
    let receipts =
        |channel: &Channel| Some((channel.label.clone(), channel.receiver.failed_receipts()?));
    let levels = Levels {
        queue: shared.queue.handle().snapshot(),
        profiles: shared
            .models
            .health
            .iter()
            .flat_map(|health| health.snapshot())
            .collect(),
        backlog: backlog.and_then(Result::ok),
        failed_receipts: gateway.channels.iter().filter_map(receipts).collect(),
    };
    let text = shared
        .metrics
        .encode(&levels)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}

async fn readiness(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
) -> (StatusCode, String) {
    let store = match &gateway.shared.storage {
        Some(storage) => storage::problem(storage).await,
        None => None,
    };
    let channels = gateway.channels.iter().filter_map(Channel::problem);
    let store = store.map(|problem| format!("store: {problem}"));
    let down = store.into_iter().chain(channels).map(|line| line + "\n");
    match down.collect::<String>() {
        down if down.is_empty() => (StatusCode::OK, "ready\n".into()),
        _ if is_forwarded(&headers) => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
        down => (StatusCode::SERVICE_UNAVAILABLE, down),
    }
}
