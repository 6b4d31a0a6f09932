//! One attempt: the client below failover, which takes a slot, keeps the time and counts the tokens.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full};
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};
use tower::{Service, service_fn};

use super::{
    Provider,
    call::{Call, Meter},
};
use crate::{
    concurrency_limit::Permit,
    failover::relay::add_headers,
    message::{Error, ErrorClass, LlmError, Target},
    util::{Quotable, Secrets, after, call_ready, net::BoxHttpBody},
    web::{
        ResponseFuture,
        client::{
            inspect::{Inspection, inspect},
            request_body::content_of,
        },
    },
};

#[derive(Clone)]
pub(super) struct Upstream(pub(super) Arc<Call>);

impl Service<Request<Full<Bytes>>> for Upstream {
    type Response = Response<UpstreamBody>;
    type Error = Error;
    type Future = ResponseFuture<Result<Self::Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Full<Bytes>>) -> Self::Future {
        ResponseFuture::new(attempt(self.0.clone(), request))
    }
}

async fn attempt(
    call: Arc<Call>,
    mut request: Request<Full<Bytes>>,
) -> Result<Response<UpstreamBody>, Error> {
    let unaddressed = || Error::new(LlmError::local("the attempt has no provider"));
    let target: Target = (mem::take(request.extensions_mut()).remove()).ok_or_else(unaddressed)?;
    let model = target.model();
    let (_, provider) = (call.shared.providers.iter())
        .find(|(name, _)| &**name == model.provider())
        .ok_or_else(unaddressed)?;
    if let Some(headers) = provider.models.get(model.model()) {
        add_headers(headers, request.headers_mut())?;
    }
    call.note_key(target.credential());

    let mut sender = service_fn(|request| send(&call, provider, &target, request));
    let limited = provider
        .limiter
        .call(&mut sender, request, Some(&target), None);
    let (mut response, permit) = limited.await?;
    if response.status().is_success() {
        response.body_mut().permit = Some(permit);
    }
    Ok(response)
}

async fn send(
    call: &Arc<Call>,
    provider: &Provider,
    target: &Target,
    request: Request<Full<Bytes>>,
) -> Result<Response<UpstreamBody>, Error> {
    let limit = match call.wants_stream {
        true => provider.first_event_timeout,
        false => provider.answer_timeout,
    };
    let first_output_by = after(Instant::now(), limit);
    let (mut http, sent) = (call.shared.http.clone(), request.body().clone());
    // From here on, a caller that hangs up is charged.
    let mut meter = Meter::new(call.clone(), target.model().clone());
    let outcome = timeout_at(first_output_by, call_ready(&mut http, request)).await;
    meter.is_billed = match &outcome {
        Ok(Ok(response)) => response.status().is_success(),
        Ok(Err(_)) => false,
        // A whole answer's head comes only once it is written.
        Err(_) => !call.wants_stream,
    };
    let mut response = outcome.map_err(|_| silence(limit))??;

    let status = response.status();
    if status.is_redirection() {
        let error = LlmError::new(ErrorClass::Unknown, "the provider's URL redirects");
        return Err(Error::new(error.with_status(status.as_u16())));
    }
    if status == StatusCode::TOO_MANY_REQUESTS {
        // The limiter must see a rate limit as an error, to make fewer calls at once.
        let secrets = || {
            (call.shared.secrets.iter().chain([target.credential()]))
                .fold(Secrets::default(), |all, key| all.with(key.expose().trim()))
                .with_words(Quotable::Body(content_of(&sent)))
        };
        response = match inspect(response, None, secrets).await {
            (_, Inspection::Failed(failure))
                if !ErrorClass::of(&failure.error).blames_request() =>
            {
                return Err(failure.error);
            }
            (response, _) => response.map(BodyExt::boxed_unsync),
        };
    }
    Ok(response.map(|inner| UpstreamBody {
        inner,
        meter: Some(meter),
        permit: None,
        first_output: (first_output_by, limit),
        idle_timeout: provider.idle_timeout,
        silent_since: None,
        timer: None,
    }))
}

fn silence(limit: Duration) -> Error {
    let message = format!("the model wrote nothing for {limit:?}");
    Error::new(LlmError::new(ErrorClass::Timeout, message))
}

/// A provider's body, which keeps its slot until it ends or is dropped.
pub(super) struct UpstreamBody {
    inner: BoxHttpBody,
    /// `None` once the body has ended.
    meter: Option<Meter>,
    permit: Option<Permit>,
    /// When the first output is due, and the limit that this comes from.
    first_output: (Instant, Duration),
    idle_timeout: Duration,
    silent_since: Option<Instant>,
    /// Made only if the body has to wait.
    timer: Option<Pin<Box<Sleep>>>,
}

impl UpstreamBody {
    fn poll_timeout(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let (deadline, limit) = match &self.meter {
            // Pings do not put this off.
            Some(meter) if !meter.call.has_begun() => self.first_output,
            _ => {
                let since = *self.silent_since.get_or_insert_with(Instant::now);
                (after(since, self.idle_timeout), self.idle_timeout)
            }
        };
        let timer = (self.timer).get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if timer.deadline() != deadline {
            timer.as_mut().reset(deadline);
        }
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(silence(limit))
    }
}

impl Body for UpstreamBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = self.get_mut();
        let next = match Pin::new(&mut this.inner).poll_frame(cx) {
            Poll::Ready(next) => next,
            Poll::Pending => Some(Err(ready!(this.poll_timeout(cx)))),
        };
        this.silent_since = None;
        if let (Some(Ok(frame)), Some(meter)) = (&next, &mut this.meter)
            && let Some(data) = frame.data_ref()
        {
            meter.reader.read(data);
        }
        // Before the caller has the last byte, and may ask again.
        if !matches!(next, Some(Ok(_))) || this.inner.is_end_stream() {
            (this.meter, this.permit) = (None, None);
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
