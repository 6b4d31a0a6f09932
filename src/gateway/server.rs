use std::{io, time::Duration};

use axum::{Router, routing::get, serve::ListenerExt};
use futures::future::join_all;
use http::StatusCode;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Gateway;
use crate::channel::Health;

impl Gateway {
    /// Runs every channel, and answers `/webhooks/<channel>`, `/healthz` and `/readyz`.
    ///
    /// Once `shutdown` resolves it takes no more messages, and returns when the running turns have
    /// ended or `server.shutdown_timeout_ms` has passed.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        self.announce();
        tracing::info!(address = %listener.local_addr()?, "listening");
        let mut receivers = JoinSet::new();
        for channel in &self.channels {
            let run = channel
                .receiver
                .run(channel.intake.clone(), self.shared.commands.clone());
            receivers.spawn(run.instrument(tracing::info_span!("channel", name = channel.label)));
        }
        let closing = CancellationToken::new();
        // A failure to set the option costs only latency.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let server = axum::serve(listener, self.router())
            .with_graceful_shutdown(closing.clone().cancelled_owned());
        let mut server = std::pin::pin!(server.into_future());
        tokio::select! {
            ended = &mut server => return ended,
            () = shutdown => {}
        }

        tracing::info!("shutting down");
        closing.cancel();
        receivers.shutdown().await;
        let turns = join_all(self.channels.iter().map(|channel| channel.intake.drain()));
        let deadline = Duration::from_millis(self.config.server.shutdown_timeout_ms);
        if tokio::time::timeout(deadline, async { tokio::join!(turns, server) })
            .await
            .is_err()
        {
            let unfinished: usize = self
                .channels
                .iter()
                .map(|channel| channel.intake.in_flight())
                .sum();
            tracing::warn!(unfinished, "the shutdown deadline has passed");
        }
        Ok(())
    }

    fn router(&self) -> Router {
        let gauges: Vec<_> = self
            .channels
            .iter()
            .map(|channel| (channel.label.clone(), channel.receiver.health()))
            .collect();
        let mut router = Router::new().route("/healthz", get(async || "ok\n")).route(
            "/readyz",
            get(move || std::future::ready(readiness(&gauges))),
        );
        for channel in &self.channels {
            if let Some(webhook) = channel.receiver.webhook(channel.intake.clone()) {
                router = router.route_service(&format!("/webhooks/{}", channel.label), webhook);
            }
        }
        router
    }

    /// Says at start-up what would otherwise look like a bot that does not work.
    fn announce(&self) {
        match self.model() {
            Some(model) => tracing::info!(%model, "answering with"),
            None => tracing::warn!(
                "no model is configured, so the built-in echo answers; set OPENAI_API_KEY or ANTHROPIC_API_KEY"
            ),
        }
        if self.channels.is_empty() {
            tracing::warn!(
                "no channel is configured, so no message will arrive; `tower-reply init` writes a config to start from"
            );
        }
        for entry in self
            .config
            .channels
            .iter()
            .filter(|entry| entry.common.allow_from.as_ref().is_none_or(Vec::is_empty))
        {
            let who = if entry.common.owners.is_empty() {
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

fn readiness(gauges: &[(String, Health)]) -> (StatusCode, String) {
    let down = gauges
        .iter()
        .filter_map(|(label, health)| Some(format!("{label}: {}\n", health.problem()?)));
    match down.collect::<String>() {
        down if down.is_empty() => (StatusCode::OK, "ready\n".into()),
        down => (StatusCode::SERVICE_UNAVAILABLE, down),
    }
}
