//! The models of `media.transcribe`, with their providers' keys and limits.

use tower::ServiceBuilder;

use super::{
    super::{Config, ConfigError, config::ProviderConfig, metrics::Metrics, storage::Storage},
    Models, NamedProfile, configured,
};
use crate::{
    failover::Scope,
    llm::Transcription,
    message::{BoxLlm, ErrorClass},
    stack::StackLayer,
    transport::BoxHttp,
};

/// The classes whose failures cool something by default.
const COOLING: [ErrorClass; 7] = {
    use ErrorClass::{Auth, Billing, ModelNotFound, Overloaded, RateLimit, Timeout, Unknown};
    [
        Auth,
        Billing,
        ModelNotFound,
        Overloaded,
        RateLimit,
        Timeout,
        Unknown,
    ]
};

impl Models {
    /// The transcribers under failover, retry and the metrics. `None` if the config names none.
    pub(in crate::gateway) fn transcriber(
        &self,
        config: &Config,
        storage: Option<&Storage>,
        metrics: &Metrics,
    ) -> Option<BoxLlm> {
        let (first, fallbacks) = config.llm.transcribers.split_first()?;
        let is_used = |named: &&NamedProfile| is_at(&named.provider, config);
        let profiles = self.profiles.iter().filter(is_used);
        // Its health is its own, but a refresh token works once, so a login has to be shared.
        let storage = storage.filter(|_| profiles.clone().any(|named| named.is_oauth));
        let mut failover = self
            .failover_among(profiles, config, storage)
            .with_model(first.clone())
            .with_fallbacks(fallbacks.iter().cloned());
        // A key that may not transcribe may still chat.
        for class in COOLING {
            failover = failover.with_cools(class, Scope::Model);
        }
        let service = ServiceBuilder::new()
            .layer(failover)
            .layer(metrics.count_retries(self.retry.clone(), "transcriber"))
            .service(self.transcribers.clone());
        Some(metrics.model_counter().layer_boxed(BoxLlm::new(service)))
    }
}

/// Whether a transcriber is at this provider.
pub(super) fn is_at(provider: &str, config: &Config) -> bool {
    let mut models = config.llm.transcribers.iter();
    models.any(|model| model.provider() == provider)
}

pub(super) fn service(
    config: &ProviderConfig,
    http: &BoxHttp,
    custom: Option<&BoxLlm>,
) -> Result<BoxLlm, ConfigError> {
    match custom {
        Some(custom) => Ok(custom.clone()),
        // The other defaults are for chats.
        None => configured(
            Transcription::new(http.clone()),
            config,
            config.defaults.only_headers(),
        ),
    }
}
