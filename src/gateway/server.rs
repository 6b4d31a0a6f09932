//! Runs the gateway, and shuts it down.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use axum::{Extension, Router, routing::get};
use futures::future::{BoxFuture, OptionFuture, join, join_all};
use prometheus_client::metrics::counter::Counter;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    ConfigError, Gateway, connected::Connected, connections, dead_letters, monitoring,
    probe::log_setup_problems, routes, unserved, webhooks::Webhooks,
};
use crate::{message::ModelRef, util::body::BodyBudget};

impl Gateway {
    /// The default model. Without one [`serve`](Self::serve) fails with this error, since the
    /// built-in echo is only for the terminal.
    pub fn require_model(&self) -> Result<&ModelRef, ConfigError> {
        self.config.require_model()
    }

    /// Opens the store, runs every channel, and answers `/webhooks/<channel>`, `/healthz`,
    /// `/readyz`, `/metrics` and the routes that were given to the builder. The admin API and the
    /// proxy get listeners of their own, if the config has them.
    ///
    /// Once `shutdown` resolves it takes no more messages, and returns when the running turns have
    /// ended or `server.shutdown_timeout_ms` has passed. No stored message starts its turn in the
    /// second half of that time.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let model = self.require_model().map_err(io::Error::other)?;
        tracing::info!(%model, "answering with");
        for warning in self.warnings() {
            tracing::warn!("{warning}");
        }
        let conflicts = self.channels.iter().map(|channel| async move {
            let conflict = channel.conflict().await?;
            Some(format!("{}: {conflict}", channel.label))
        });
        if let Some(conflict) = join_all(conflicts).await.into_iter().flatten().next() {
            return Err(io::Error::other(conflict));
        }
        let location = self.assembly.location.clone();
        location.open().await.map_err(io::Error::other)?;
        #[cfg(feature = "mcp")]
        if let Some(servers) = &self.assembly.tools.servers {
            servers.start();
        }
        let gateway = Arc::new(self);
        let served = gateway.clone().run(listener, shutdown).await;
        #[cfg(feature = "mcp")]
        gateway.stop_mcp_servers().await;
        location.close().await;
        served
    }

    async fn run(
        self: Arc<Self>,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let closing = CancellationToken::new();
        let others: [Option<BoxFuture<'static, ()>>; _] = [
            #[cfg(feature = "admin")]
            super::admin::listen(&self, closing.clone()).await?,
            #[cfg(feature = "proxy")]
            match &self.proxy {
                Some(proxy) => Some(proxy.listen(closing.clone()).await?),
                None => None,
            },
        ];
        let webhooks = Webhooks::of(&self);
        self.announce(&webhooks);
        self.assembly
            .metrics
            .declare(self.channels.iter().map(|channel| &*channel.label));
        let displaced = Counter::default();
        let router = self.router(webhooks, displaced.clone());
        tracing::info!(address = %listener.local_addr()?, "listening");
        let receivers = async {
            let receivers = self.channels.iter().map(Connected::receive);
            let unserved = self.assembly.storage.clone().map(unserved::watch);
            let dead_letters = self
                .assembly
                .storage
                .clone()
                .map(|it| dead_letters::watch(it, &self.config));
            let setups = join_all(self.channels.iter().map(log_setup_problems));
            tokio::join!(
                join_all(receivers),
                setups,
                OptionFuture::from(unserved),
                OptionFuture::from(dead_letters),
                self.store_profile_list()
            );
            std::future::pending::<Infallible>().await
        };

        let server = connections::serve(
            listener,
            router,
            &self.config.server,
            displaced,
            closing.clone(),
        );
        let mut server = std::pin::pin!(join(server, join_all(others.into_iter().flatten())));
        tokio::select! {
            _ = &mut server => return Ok(()),
            never = receivers => match never {},
            () = shutdown => {}
        }

        tracing::info!("shutting down");
        closing.cancel();
        let turns = join_all(self.channels.iter().map(Connected::drain));
        let deadline = Duration::from_millis(self.config.server.shutdown_timeout_ms);
        let time_is_up = async {
            sleep(deadline / 2).await;
            // A turn that started now might be cut short, where a stored one only waits.
            self.channels
                .iter()
                .for_each(Connected::stop_starting_turns);
            sleep(deadline / 2).await;
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(turns, server) } => {}
            () = time_is_up => {
                self.channels.iter().for_each(Connected::abort);
                tracing::warn!("the shutdown deadline has passed");
            }
        }
        Ok(())
    }

    fn router(self: &Arc<Self>, webhooks: Webhooks, displaced: Counter) -> Router {
        let limits = &self.config.server;
        let bodies = BodyBudget::new(limits.max_total_body_bytes.get());
        let (mut counters, budget) = (self.counters.clone(), bodies.clone());
        let help = "Request bodies that were refused for lack of memory";
        counters.add("bodies_refused", help, move || budget.refused());
        let help = "Idle connections that were closed to make room";
        counters.add("connections_displaced", help, move || displaced.get());
        #[cfg(feature = "proxy")]
        if let Some(proxy) = &self.proxy {
            proxy.count_in(&mut counters);
        }

        let router = webhooks
            .router(&bodies)
            .route(routes::HEALTH, get(async || "ok\n"))
            .route(
                routes::METRICS,
                get(monitoring::scrape).layer(Extension(counters)),
            )
            .route(routes::READINESS, get(monitoring::readiness));
        self.routes
            .finish(router.with_state(self.clone()), limits, &bodies)
    }
}
