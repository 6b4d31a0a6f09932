use std::time::Duration;

use tower::{Layer, ServiceExt};

use super::Gateway;
use crate::{Error, Prompt, failover::FailoverLayer};

const DEADLINE: Duration = Duration::from_secs(60);

/// The result of trying one credential against its real server.
#[derive(Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The model and profile, or the channel.
    pub subject: String,
    /// What answered, or why nothing did.
    pub result: Result<String, Error>,
}

impl Gateway {
    /// Asks each model in `[llm]` for a word with each profile, and each channel who the bot is.
    /// The model calls are billed as usual.
    pub async fn probe(&self) -> Vec<Probe> {
        let mut models: Vec<_> = self
            .config
            .llm
            .references()
            .map(|(_, model)| model.clone())
            .collect();
        models.sort();
        models.dedup();

        let (stack, mut probes) = (&self.shared.models, Vec::new());
        for model in models {
            for (_, id, profile) in stack
                .profiles
                .iter()
                .filter(|(provider, ..)| provider == model.provider())
            {
                let mut alone = FailoverLayer::new([profile.clone()])
                    .with_model(model.clone())
                    .with_max_attempts(2);
                let entries = self.config.providers.get(model.provider());
                let mut entries = entries.iter().flat_map(|provider| &provider.profiles);
                // A refresh token may work only once, and `serve` needs the next.
                if entries.any(|entry| entry.id == *id && entry.oauth.is_some()) {
                    alone = alone.with_store(self.shared.logins.clone());
                }
                let call = alone
                    .layer(stack.providers.clone())
                    .oneshot(Prompt::user("Say OK."));
                let result =
                    within_deadline(async { call.await.map(|_| "answers".to_owned()) }).await;
                probes.push(Probe {
                    subject: format!("{model}@{id}"),
                    result,
                });
            }
        }
        for channel in &self.channels {
            probes.push(Probe {
                subject: channel.label.clone(),
                result: within_deadline(channel.receiver.probe()).await,
            });
        }
        probes
    }
}

async fn within_deadline(
    probe: impl Future<Output = Result<String, Error>>,
) -> Result<String, Error> {
    tokio::time::timeout(DEADLINE, probe)
        .await
        .unwrap_or_else(|_| Err(Error::new(format!("no answer within {DEADLINE:?}"))))
}
