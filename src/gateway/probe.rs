use std::{collections::BTreeSet, time::Duration};

use tower::{Layer, ServiceExt};

use super::{Gateway, models::NamedProfile, monitoring::within};
use crate::{Error, Prompt, failover::FailoverLayer, message::ModelRef};

const DEADLINE: Duration = Duration::from_secs(60);

/// The result of trying one credential against its real server.
#[derive(Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The model and profile, the channel, or the store.
    pub subject: String,
    /// What answered, or why nothing did.
    pub result: Result<String, Error>,
}

impl Gateway {
    /// Asks each model in `[llm]` for a word with each profile, each channel who the bot is, and
    /// the store, if there is one yet, for its backlog. A server must also take writes, and have no
    /// [setting that loses messages](super::Store::durability_risks). The model calls are billed as
    /// usual.
    pub async fn probe(&self) -> Vec<Probe> {
        let references = self.config.llm.references();
        let models: BTreeSet<_> = references.map(|(_, model)| model).collect();
        let mut probes = Vec::new();
        for model in models {
            let profiles = self.assembly.models.profiles.iter();
            for named in profiles.filter(|named| named.provider == model.provider()) {
                probes.push(Probe {
                    subject: format!("{model}@{}", named.id),
                    result: within(DEADLINE, self.probe_model(model, named)).await,
                });
            }
        }
        for channel in &self.channels {
            probes.push(Probe {
                subject: channel.label.clone(),
                result: within(DEADLINE, channel.probe()).await,
            });
        }
        let store = within(DEADLINE, self.probe_store()).await.transpose();
        probes.extend(store.map(|result| Probe {
            subject: "store".into(),
            result,
        }));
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

    async fn probe_store(&self) -> Result<Option<String>, Error> {
        let stored = self.stored().await?;
        stored.inbox().backlog().await?;
        let (location, shown) = (&self.assembly.location, stored.location().to_owned());
        let (Some(server), None) = (&location.storage, &location.file) else {
            return Ok(stored.exists().then_some(shown));
        };
        let (mut problems, note) = match server.durability_risks().await {
            Ok(risks) => (risks, String::new()),
            Err(error) => (
                Vec::new(),
                format!(" (its settings are unknown: {error:#})"),
            ),
        };
        let refusal = server.check_writable().await.err();
        problems.extend(refusal.map(|error| format!("{error:#}")));
        match problems.is_empty() {
            true => Ok(Some(shown + &note)),
            false => Err(Error::new(format!("{shown}: {}", problems.join("; ")))),
        }
    }
}
