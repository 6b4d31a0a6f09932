//! One request, as the core of failover calls it on target after target.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::TryFutureExt;
use http::{Request, Response, header, request::Parts};
use tokio::time::{Instant, timeout_at};

use super::{route::Route, settings::Settings};
use crate::{
    failover::caller::{CallError, Caller},
    message::{Error, ErrorClass, LlmError, ModelRef, Target},
    util::{Quotable, Secrets, after, ready},
    web::client::{
        HttpClient, ReplayBody, RequestBody,
        failure::{HttpFailure, Stage},
        inspect::{FailoverHint, Inspection, inspect, refuse_compression},
        request_body::{content_of, set_content},
    },
};

pub(super) struct Exchange<S: HttpClient<B>, B> {
    pub(super) client: S,
    pub(super) settings: Arc<Settings>,
    pub(super) route: Route,
    pub(super) head: Parts,
    pub(super) body: B,
    /// The response to the latest call, which the caller gets if no other call is made.
    pub(super) last: Option<Response<ReplayBody<S::Body>>>,
}

impl<S: HttpClient<B>, B: RequestBody> Exchange<S, B> {
    fn request_for(&mut self, target: Target) -> Result<Request<B>, Error> {
        let release = || set_content(&mut self.body, Bytes::new());
        if let Some(json) = self.route.set_model(target.model(), release) {
            if let Some(length) = self.head.headers.get_mut(header::CONTENT_LENGTH) {
                *length = json.len().into();
            }
            set_content(&mut self.body, json);
        }
        let (mut head, route) = (self.head.clone(), &self.route);
        route.address(&self.settings, &mut head, &target)?;
        if route.asks_a_model || self.settings.is_for_llm() {
            refuse_compression(&mut head.headers);
        }
        head.extensions.insert(FailoverHint {
            handles_any_failure: route.asks_a_model && route.is_repeatable,
            first_output_wait: route
                .asks_a_model
                .then_some(self.settings.first_output_wait),
        });
        head.extensions.insert(target);
        Ok(Request::from_parts(head, self.body.clone()))
    }

    /// Makes one call, and keeps its response.
    async fn send(&mut self, request: Request<B>, target: &Target) -> Option<HttpFailure> {
        let (headers, content) = (&self.head.headers, content_of(request.body()));
        let api = self.settings.api(target.model().provider());
        let secrets = move || {
            let own = Secrets::default().with(target.credential().expose().trim());
            let all_headers = api.map(|api| &api.headers).into_iter().chain([headers]);
            all_headers
                .fold(own, Secrets::with_headers)
                .with_words(Quotable::Body(content))
        };
        let wait = self.settings.first_output_wait;
        // An answer that is not streamed takes as long as the model needs for all of it.
        let must_begin = matches!(&self.route.field, Some(field) if field.wants_stream);
        // Without an alternative, retry below may be making several calls, so the wait starts later.
        let deadline =
            (must_begin && target.has_alternative()).then(|| after(Instant::now(), wait));

        let call = self.client.call(request).map_err(Error::new);
        let response = match deadline {
            Some(deadline) => match timeout_at(deadline, call).await {
                Ok(response) => response,
                Err(_) => return Some(no_output(wait)),
            },
            None => call.await,
        };
        let response = match response {
            Ok(response) => response,
            Err(error) => return Some(HttpFailure::of_client(error)),
        };
        let output_by = deadline.unwrap_or_else(|| after(Instant::now(), wait));
        let output_by = self.route.asks_a_model.then_some(output_by);
        let (response, inspection) = inspect(response, output_by, secrets).await;
        self.last = Some(response);
        match inspection {
            Inspection::Failed(failure) => Some(failure),
            Inspection::Silent if must_begin => Some(no_output(wait)),
            Inspection::Silent | Inspection::Fine => None,
        }
    }

    /// Decides what a failed call to `model` means. `Ok` if the response goes to the caller and
    /// shows that the key works.
    fn assess(
        &self,
        HttpFailure { error, stage }: HttpFailure,
        model: &ModelRef,
    ) -> Result<(), CallError> {
        let (failover, route) = (&self.settings.failover, &self.route);
        let class = failover.shared.class_of(&error);
        let is_of_model = route.asks_a_model && !class.blames_request();
        let blames_target = class.blames_credential()
            || is_of_model
            || failover.shared.config.is_set_to_cool(class);
        let is_safe = route.is_repeatable || stage.was_refused() || stage.is_client_error();
        let may_help = if class.blames_request() {
            // The wanted model's refusal goes to the caller. After a fallback's, the next fallback
            // may still accept.
            model != route.wanted.model()
        } else {
            blames_target || stage == Stage::NoConnection
        };
        let is_an_answer = !route.asks_a_model && stage.is_client_error() && !blames_target;
        if is_an_answer {
            return Ok(());
        }
        Err(CallError {
            error,
            blames_target,
            may_try_next: is_safe && may_help,
        })
    }
}

impl<S: HttpClient<B>, B: RequestBody> Caller for Exchange<S, B> {
    type Output = ();

    async fn call(&mut self, target: Target) -> Result<(), CallError> {
        let request = self.request_for(target.clone()).map_err(|error| {
            match self.settings.failover.shared.class_of(&error) {
                ErrorClass::Auth => CallError::of_target(error),
                _ => CallError::fatal(error),
            }
        })?;
        // An earlier target's response may hold the connection or the permit that this call needs.
        self.last = None;
        ready(&mut self.client).await.map_err(CallError::fatal)?;
        match self.send(request, &target).await {
            Some(failure) => self.assess(failure, target.model()),
            None => Ok(()),
        }
    }

    fn release(&mut self) {
        self.client = self.client.clone();
    }
}

/// A stream with no output in time.
fn no_output(limit: Duration) -> HttpFailure {
    let message = format!("the model did not begin within {limit:?}");
    HttpFailure::started(LlmError::new(ErrorClass::Timeout, message))
}
