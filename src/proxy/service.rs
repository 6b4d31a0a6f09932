use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header, request::Parts};
use http_body::Body;
use http_body_util::Full;
use serde_json::Value;
use tower::Service;

use super::{
    LOG, Observer, ProxyBody,
    call::Call,
    headers,
    key::identify,
    mask::Masker,
    refusal::{Refusal, SHORT_WAIT, json_response, set_retry_after},
    route::{Api, Route, dialect_of},
    shared::Shared,
    upstream::{Upstream, UpstreamBody},
    usage::estimate_input,
};
use crate::{
    failover::{
        Exhausted,
        relay::{ModelField, Wanted, is_forbidden},
    },
    message::{Answerer, BoxError, Credential, Error, ErrorClass, LlmError},
    util::{body::ReadError, debug_fields},
    web::{
        FailedResponse, ReplayBody, ResponseFuture,
        client::{endpoint::Dialect, inspect::is_encoded},
    },
};

/// A server of OpenAI's and Anthropic's APIs that fails over among providers. See the
/// [module](super).
///
/// It is always ready, and every failure is a response. One from a model has an
/// [`Answerer`] in its extensions. Clones share everything.
#[derive(Clone)]
pub struct Proxy(pub(super) Arc<Shared>);

debug_fields!(Proxy);

impl<B> Service<Request<B>> for Proxy
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ProxyBody>;
    type Error = Infallible;
    type Future = ResponseFuture<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let shared = self.0.clone();
        let (head, body) = request.into_parts();
        let dialect = dialect_of(&head);
        let caller = identify(&shared.keys, &head.headers);
        let key = caller.map(|(key, _)| key);
        let admitted = admit(&shared, &head, caller);
        ResponseFuture::new(async move {
            let mut report = Report {
                observer: &*shared.observer,
                key: key.map(|key| &*shared.keys[key].id),
                status: None,
            };
            let answer = match admitted {
                Ok(Admitted::Ask(key, api, head)) => ask(&shared, key, api, *head, body).await,
                Ok(Admitted::Models) => {
                    let list = match dialect {
                        Dialect::OpenAi => &shared.openai_list,
                        Dialect::Anthropic => &shared.anthropic_list,
                    };
                    Ok(json_response(list.clone()).map(ProxyBody::whole))
                }
                Err(refusal) => Err(refusal),
            };
            let refuse = |refusal: Refusal| refusal.into_response(dialect).map(ProxyBody::whole);
            let response = answer.unwrap_or_else(refuse);
            report.status = Some(response.status());
            Ok(response)
        })
    }
}

/// Tells the observer how a request ended, also if the caller hangs up.
struct Report<'a> {
    observer: &'a dyn Observer,
    key: Option<&'a str>,
    status: Option<StatusCode>,
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        // nginx's status for a caller that has gone.
        if let Some(status) = self.status.or(StatusCode::from_u16(499).ok()) {
            self.observer.on_response(self.key, status);
        }
    }
}

enum Admitted {
    /// The index of the key, and the head that goes upstream.
    Ask(usize, Api, Box<Request<()>>),
    Models,
}

/// Decides all that can be decided before the body is read.
fn admit(
    shared: &Shared,
    head: &Parts,
    caller: Option<(usize, &str)>,
) -> Result<Admitted, Refusal> {
    let Some((key, secret)) = caller else {
        if let Some(requests) = shared.wrong_keys.count() {
            tracing::warn!(target: LOG, requests, "refused requests without a key of the proxy");
        }
        let message = "give one of the proxy's keys, as a bearer token or as `x-api-key`";
        let refusal = Refusal::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message);
        return Err(refusal.with_header(header::WWW_AUTHENTICATE, "Bearer"));
    };
    let Some(route) = Route::of(head.uri.path()) else {
        let message =
            "the proxy serves /v1/chat/completions, /v1/responses, /v1/messages and /v1/models";
        return Err(Refusal::new(StatusCode::NOT_FOUND, "unknown_url", message));
    };
    if head.method != route.method() {
        let message = format!("this route takes only {}", route.method());
        let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "invalid_method", message);
        return Err(refusal.with_header(header::ALLOW, route.method()));
    }
    let Route::Ask(api) = route else {
        return Ok(Admitted::Models);
    };
    if is_encoded(&head.headers) {
        let message = "the proxy takes no compressed body";
        let refusal = Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "compressed", message);
        return Err(refusal.with_header(header::ACCEPT_ENCODING, "identity"));
    }
    let limit = shared.limits.bytes;
    if headers::declared_length(&head.headers) > Some(limit as u64) {
        return Err(Refusal::of_body(ReadError::TooLarge, limit));
    }
    let head = headers::for_provider(head, secret);
    Ok(Admitted::Ask(key, api, Box::new(head)))
}

async fn ask(
    shared: &Arc<Shared>,
    key: usize,
    api: Api,
    head: Request<()>,
    body: impl Body<Error: Into<BoxError>>,
) -> Result<Response<ProxyBody>, Refusal> {
    let read = shared.limits.read(body).await;
    let (body, _room) = read.map_err(|error| Refusal::of_body(error, shared.limits.bytes))?;
    let field = ModelField::find(body.clone()).ok_or_else(|| {
        Refusal::bad_request("the body must be a JSON object with one `model`, which is a name")
    })?;
    let (model, is_unlisted) = shared
        .models
        .resolve(field.name.as_deref(), api.dialect())?;
    if field.is_background && api == Api::Responses {
        // The provider would run and bill a job that the caller can neither fetch nor cancel here.
        return Err(Refusal::bad_request(
            "the proxy takes no `background` request",
        ));
    }
    if is_unlisted && shared.keys[key].counts_dollars() {
        // A provider's default prices say nothing of a model that only the caller has named.
        return Err(Refusal::unpriced());
    }
    let mut call = Call::new(
        shared.clone(),
        key,
        api,
        field.wants_stream,
        estimate_input(&body),
    );
    call.reserve(&model).await.map_err(Refusal::of_ledger)?;

    let call = Arc::new(call);
    let wanted = Wanted {
        route: api.path(),
        dialect: api.dialect(),
        field,
        model,
        is_unlisted,
    };
    let (client, request) = (Upstream(call.clone()), head.map(|()| Full::new(body)));
    let asking = shared
        .relay
        .ask(client, request, wanted, |model| call.can_pay_for(model));
    let outcome = asking.await;

    let keys = call.begin_response();
    match outcome {
        Ok(response) => pass_on(response, keys),
        Err(error) => give_up(&error, keys).map(|response| response.map(ProxyBody::whole)),
    }
}

/// A model's answer, or a provider's refusal of a bad request.
fn pass_on(
    response: Response<ReplayBody<UpstreamBody>>,
    keys: Vec<Credential>,
) -> Result<Response<ProxyBody>, Refusal> {
    let (mut head, body) = response.into_parts();
    let answerer = head.extensions.remove::<Answerer>();
    let mut masker = Masker::new(keys, answerer.is_none());
    let passing = headers::for_caller(&head.headers, &masker);
    if is_encoded(&head.headers) {
        if answerer.is_none() {
            let message = "the provider refused the request, in a compressed body";
            return Err(Refusal::new(head.status, "invalid_request", message));
        }
        masker = Masker::default();
    }
    let mut response = Response::new(ProxyBody::passing(body, masker));
    (*response.status_mut(), *response.headers_mut()) = (head.status, passing);
    if let Some(answerer) = answerer {
        // Only the map is used again. What the client put there may quote a key.
        head.extensions.clear();
        head.extensions.insert(answerer);
        *response.extensions_mut() = head.extensions;
    }
    Ok(response)
}

/// No target is left. The provider's own error is passed on if it means the same to the caller.
fn give_up(error: &Error, keys: Vec<Credential>) -> Result<Response<Bytes>, Refusal> {
    let wait = (error.find().and_then(Exhausted::retry_after))
        .or_else(|| error.find().and_then(LlmError::retry_after))
        .unwrap_or(SHORT_WAIT);
    let class = ErrorClass::of(error);
    let is_forbidden = is_forbidden(error);
    let is_fit = |failed: &&FailedResponse| {
        let has_meaning = match (class, failed.status().as_u16()) {
            (ErrorClass::ModelNotFound, status) => status >= 400,
            (ErrorClass::Auth, _) => is_forbidden,
            (_, status) => status == 429 || status >= 500,
        };
        has_meaning
            && serde_json::from_slice(failed.body())
                .is_ok_and(|json: Value| json["error"].is_object())
    };
    let Some(failed) = error.find::<FailedResponse>().filter(is_fit) else {
        return Err(Refusal::of_failover(error, wait));
    };
    let mut masker = Masker::new(keys, true);
    let mut response = Response::new(masker.push(Bytes::copy_from_slice(failed.body()), true));
    *response.status_mut() = failed.status();
    *response.headers_mut() = headers::for_caller(failed.headers(), &masker);
    if is_forbidden {
        // A 401 would speak of the caller's own key.
        *response.status_mut() = StatusCode::FORBIDDEN;
    } else if class != ErrorClass::ModelNotFound {
        set_retry_after(response.headers_mut(), wait);
    }
    Ok(response)
}
