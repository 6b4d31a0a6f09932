use std::{collections::BTreeMap, time::Duration};

use http::HeaderMap;

use crate::{concurrency_limit::Limiter, failover::LlmApi, util::debug_fields};

/// A provider that the proxy may call.
#[derive(Clone)]
#[must_use]
pub struct Provider {
    pub(super) api: LlmApi,
    pub(super) limiter: Limiter,
    pub(super) first_event_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) answer_timeout: Duration,
    /// The listed models, each with its headers.
    pub(super) models: BTreeMap<String, HeaderMap>,
}

impl Provider {
    /// The default of [`with_answer_timeout`](Self::with_answer_timeout).
    pub const DEFAULT_ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

    /// The provider at `api`, with a limit of its own on calls at once.
    pub fn new(api: LlmApi) -> Self {
        Self {
            api,
            limiter: Limiter::default(),
            first_event_timeout: Duration::from_secs(180),
            idle_timeout: Duration::from_secs(120),
            answer_timeout: Self::DEFAULT_ANSWER_TIMEOUT,
            models: BTreeMap::new(),
        }
    }

    /// Shares the slots of `limiter`. A wait for one is no part of the timeouts here.
    pub fn with_limiter(mut self, limiter: Limiter) -> Self {
        self.limiter = limiter;
        self
    }

    /// Limits the wait for a stream's first output, after which the next target is tried. The default
    /// is 180 seconds.
    pub fn with_first_event_timeout(mut self, limit: Duration) -> Self {
        self.first_event_timeout = limit;
        self
    }

    /// The same for an answer that is not streamed. The default is ten minutes.
    pub fn with_answer_timeout(mut self, limit: Duration) -> Self {
        self.answer_timeout = limit;
        self
    }

    /// Limits a silence after the first output, which then breaks the response off. The default is
    /// 120 seconds.
    pub fn with_idle_timeout(mut self, limit: Duration) -> Self {
        self.idle_timeout = limit;
        self
    }

    /// Lists a model. It is shown at `/v1/models`, and its failures count as those of the chats do.
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.models.entry(model.into()).or_default();
        self
    }

    /// Lists a model, and sets headers on each request for it.
    pub fn with_model_headers(mut self, model: impl Into<String>, headers: HeaderMap) -> Self {
        self.models.insert(model.into(), headers);
        self
    }
}

debug_fields!(Provider, api, limiter);
