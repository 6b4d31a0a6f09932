//! An HTTP request and its failures, as the retry policy sees them.

use std::{sync::Arc, time::Duration};

use http::request::Parts;

use crate::{
    message::{Error, ErrorClass, LlmError, SendError, SendErrorKind, Target},
    retry::{Retryable, policy::Policy},
    util::Secrets,
    web::client::{
        endpoint::{Endpoint, Repeatable, is_idempotent},
        failure::{HttpFailure, Stage},
        inspect::{FIRST_OUTPUT_WAIT, FailoverHint},
    },
};

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) policy: Arc<Policy>,
    pub(super) repeatable: Repeatable,
    pub(super) is_for_llm: bool,
}

/// What the policy needs to know of one request.
#[derive(Clone)]
pub(super) struct Rules {
    is_repeatable: bool,
    has_effect: bool,
    /// Whether the latest attempt was refused before it ran.
    was_refused: bool,
    /// Whether that attempt's failure lay in the request. Failover returns such a failure.
    was_bad_request: bool,
    target: Option<Target>,
    failover_handles_any_failure: bool,
    pub(super) first_output_wait: Option<Duration>,
    pub(super) secrets: Secrets,
}

impl Rules {
    pub(super) fn new(settings: &Settings, head: &Parts) -> Self {
        let failover = head.extensions.get::<FailoverHint>();
        let (mut is_stateless, mut first_output_wait) = (false, None);
        if settings.is_for_llm {
            let endpoint = Endpoint::of(head);
            first_output_wait = failover
                .and_then(|failover| failover.first_output_wait)
                .or(matches!(endpoint, Endpoint::Chat(..)).then_some(FIRST_OUTPUT_WAIT));
            is_stateless = first_output_wait.is_some() || endpoint == Endpoint::Stateless;
        }
        let target = head.extensions.get::<Target>().cloned();
        let handles_any_failure = failover.is_some_and(|failover| failover.handles_any_failure);
        let is_left_to_failover =
            handles_any_failure && target.as_ref().is_some_and(Target::has_alternative);
        let query = head.uri.query().unwrap_or_default();
        Self {
            is_repeatable: settings.repeatable.allows(head, is_stateless),
            has_effect: !is_idempotent(head),
            was_refused: false,
            was_bad_request: false,
            target,
            failover_handles_any_failure: handles_any_failure,
            // A 200 that would not be retried here need not be read twice.
            first_output_wait: first_output_wait.filter(|_| !is_left_to_failover),
            secrets: Secrets::default().with_headers(&head.headers).with(query),
        }
    }

    /// Takes note of how the latest attempt failed.
    pub(super) fn note(&mut self, failure: &HttpFailure) {
        let class = failure.error.find().map(LlmError::class);
        self.was_refused = failure.stage.was_refused();
        self.was_bad_request = class.is_some_and(ErrorClass::blames_request);
    }
}

impl Retryable for Rules {
    fn target(&self) -> Option<&Target> {
        self.target.as_ref()
    }

    fn wants_retry(&self) -> bool {
        let is_left_to_failover = self.target().is_some_and(Target::has_alternative)
            && !self.was_bad_request
            && (self.was_refused || self.failover_handles_any_failure);
        (self.was_refused || self.is_repeatable) && !is_left_to_failover
    }

    fn has_effect(&self) -> bool {
        self.has_effect
    }

    fn describe(&self, error: &Error) -> String {
        self.secrets.scrub(&format!("{error:#}"))
    }
}

/// Wraps the error in a `SendError`, since some presets read that and others the `LlmError`.
pub(super) fn for_any_preset(HttpFailure { error, stage }: HttpFailure) -> Error {
    if error.find::<SendError>().is_some() {
        return error;
    }
    let typed = error.find::<LlmError>();
    let kind = match (stage, typed.map(LlmError::class)) {
        _ if typed.and_then(LlmError::should_retry) == Some(false) => SendErrorKind::Rejected,
        (Stage::NoConnection, _) => SendErrorKind::Connect,
        (_, Some(ErrorClass::RateLimit)) => SendErrorKind::RateLimited,
        (_, Some(ErrorClass::Timeout)) => SendErrorKind::Timeout,
        (_, Some(ErrorClass::Overloaded)) => SendErrorKind::Server,
        (Stage::Started, Some(ErrorClass::Unknown)) => SendErrorKind::Closed,
        _ => SendErrorKind::Rejected,
    };
    let may_have_run = !stage.was_refused() && !stage.is_client_error();
    Error::new(
        SendError::new(kind, "HTTP")
            .with_outcome_unknown(may_have_run)
            .with_source(error),
    )
}
