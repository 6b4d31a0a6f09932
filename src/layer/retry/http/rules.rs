//! An HTTP request and its faults, as the retry policy sees them.

use std::time::Duration;

use http::request::Parts;

use super::HttpRetryLayer;
use crate::{
    message::{Error, ErrorClass, LlmError, SendError, SendErrorKind, Target},
    retry::Retryable,
    util::Secrets,
    web::client::{
        endpoint::{Endpoint, is_idempotent},
        fault::{Fault, Stage},
        inspect::{FIRST_OUTPUT_WAIT, FromFailover},
    },
};

/// What the policy needs to know of one request.
#[derive(Clone)]
pub(super) struct Rules {
    is_repeatable: bool,
    has_effect: bool,
    /// Whether the latest attempt was refused before it ran.
    was_refused: bool,
    /// Whether that attempt's fault lay in the request. Failover returns such a fault.
    was_bad_request: bool,
    target: Option<Target>,
    failover_takes_any_fault: bool,
    pub(super) first_output_wait: Option<Duration>,
    pub(super) secrets: Secrets,
}

impl Rules {
    pub(super) fn new(layer: &HttpRetryLayer, head: &Parts) -> Self {
        let failover = head.extensions.get::<FromFailover>();
        let (mut keeps_nothing, mut first_output_wait) = (false, None);
        if layer.is_for_llm {
            let endpoint = Endpoint::of(head);
            first_output_wait = failover
                .and_then(|failover| failover.first_output_wait)
                .or(matches!(endpoint, Endpoint::Chat(..)).then_some(FIRST_OUTPUT_WAIT));
            keeps_nothing = first_output_wait.is_some() || endpoint == Endpoint::Stateless;
        }
        let target = head.extensions.get::<Target>().cloned();
        let takes_any_fault = failover.is_some_and(|failover| failover.takes_any_fault);
        let is_left_to_failover =
            takes_any_fault && target.as_ref().is_some_and(Target::has_alternative);
        let query = head.uri.query().unwrap_or_default();
        Self {
            is_repeatable: layer.repeatable.allows(head, keeps_nothing),
            has_effect: !is_idempotent(head),
            was_refused: false,
            was_bad_request: false,
            target,
            failover_takes_any_fault: takes_any_fault,
            // A 200 that would not be retried here need not be read twice.
            first_output_wait: first_output_wait.filter(|_| !is_left_to_failover),
            secrets: Secrets::default().with_headers(&head.headers).with(query),
        }
    }

    /// Takes note of how the latest attempt failed.
    pub(super) fn note(&mut self, fault: &Fault) {
        let class = fault.error.find().map(LlmError::class);
        self.was_refused = fault.stage.was_refused();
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
            && (self.was_refused || self.failover_takes_any_fault);
        (self.was_refused || self.is_repeatable) && !is_left_to_failover
    }

    fn has_effect(&self) -> bool {
        self.has_effect
    }

    fn describe(&self, error: &Error) -> String {
        self.secrets.scrub(&format!("{error:#}"))
    }
}

/// Some presets judge a model's errors and some a platform's, so this error is both.
pub(super) fn for_any_preset(Fault { error, stage }: Fault) -> Error {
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
