use std::{collections::BTreeSet, time::Duration};

use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt};

use super::{
    Gateway, connected::Connected, models::NamedProfile, monitoring::within, storage::Location,
};
use crate::{Error, Prompt, failover::FailoverLayer, message::ModelRef};

const DEADLINE: Duration = Duration::from_secs(60);
const SETUP_RETRY: Duration = Duration::from_secs(60);

/// The result of trying one credential against its real server.
#[derive(Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The model and profile, the channel, or the store.
    pub subject: String,
    /// What answered, or why nothing did.
    pub result: Result<String, Error>,
    /// What works, and yet can lose messages.
    pub warnings: Vec<String>,
}

impl Probe {
    fn new(subject: String, result: Result<String, Error>) -> Self {
        Self {
            subject,
            result,
            warnings: Vec::new(),
        }
    }
}

impl Gateway {
    /// Asks each model of `[llm]` and the routes for a word with each profile, each channel who the bot
    /// is, and the store for its backlog, or whether it can be made. A server must also take writes, and each of
    /// its [settings that lose messages](super::Store::durability_risks) is a warning. So is each
    /// [mistake in a channel's set-up](crate::channel::Channel::setup_problems). The model calls
    /// are billed as usual.
    ///
    /// Each MCP server is started and asked for its tools. It fails if it lacks one that the config
    /// lists.
    pub async fn probe(&self) -> Vec<Probe> {
        let references = (self.config.llm.references()).chain(self.config.routes.models());
        let models: BTreeSet<_> = references.map(|(_, model)| model).collect();
        let mut probes = Vec::new();
        for model in models {
            let profiles = self.assembly.models.profiles.iter();
            for named in profiles.filter(|named| named.provider == model.provider()) {
                let result = within(DEADLINE, self.probe_model(model, named)).await;
                probes.push(Probe::new(format!("{model}@{}", named.id), result));
            }
        }
        for channel in &self.channels {
            probes.push(probe_channel(channel).await);
        }
        #[cfg(feature = "mcp")]
        if let Some(servers) = &self.assembly.tools.servers {
            for (subject, result, warnings) in servers.probe().await {
                probes.push(Probe {
                    subject,
                    result,
                    warnings,
                });
            }
        }
        let mut warnings = Vec::new();
        let store = within(DEADLINE, self.probe_store(&mut warnings)).await;
        probes.push(Probe {
            warnings,
            ..Probe::new("store".into(), store)
        });
        probes
    }

    async fn probe_model(&self, model: &ModelRef, named: &NamedProfile) -> Result<String, Error> {
        let mut alone = FailoverLayer::new([named.profile.clone()])
            .with_model(model.clone())
            .with_max_attempts(2);
        // A refresh token may work only once, and `serve` needs the next.
        if let Some(storage) = self.assembly.storage.clone().filter(|_| named.is_oauth) {
            alone = alone.with_store(storage);
        }
        let service = alone.layer(self.assembly.models.llm.clone());
        // That a reply begins is proof enough.
        drop(service.oneshot(Prompt::user("Say OK.")).await?);
        Ok("answers".into())
    }

    async fn probe_store(&self, warnings: &mut Vec<String>) -> Result<String, Error> {
        let stored = self.stored().await?;
        stored.inbox().backlog().await?;
        let (location, shown) = (&self.assembly.location, stored.location().to_owned());
        let (Some(server), None) = (&location.storage, &location.file) else {
            let Some(file) = stored.file().filter(|_| !stored.exists()) else {
                return Ok(shown);
            };
            Location::check_creatable(file)?;
            return Ok(format!("{shown} (`serve` will make it)"));
        };
        let unknown = |error| vec![format!("its settings are unknown: {error:#}")];
        *warnings = server.durability_risks().await.unwrap_or_else(unknown);
        server.check_writable().await?;
        Ok(shown)
    }
}

async fn probe_channel(connected: &Connected) -> Probe {
    let result = within(DEADLINE, connected.probe()).await;
    let mut probe = Probe::new(connected.label.clone(), result);
    if probe.result.is_ok() {
        let asking = async { connected.channel.setup_problems().await.map_err(Error::new) };
        let unknown = |error| vec![format!("its set-up could not be checked: {error:#}")];
        probe.warnings = within(DEADLINE, asking).await.unwrap_or_else(unknown);
    }
    probe
}

/// Logs the mistakes in a channel's set-up, once the platform has told them.
pub(super) async fn log_setup_problems(connected: &Connected) {
    let channel = &connected.label;
    loop {
        match timeout(DEADLINE, connected.channel.setup_problems()).await {
            Ok(Ok(problems)) => {
                for problem in problems {
                    tracing::warn!(channel, "{problem}");
                }
                return;
            }
            Ok(Err(error)) if error.is_permanent() => {
                tracing::info!(channel, %error, "the channel's set-up could not be checked");
                return;
            }
            // The receiver reports an outage.
            Ok(Err(_)) | Err(_) => sleep(SETUP_RETRY).await,
        }
    }
}
