use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use http::{HeaderName, Request, Response, StatusCode};

use super::events::{events, retain_events};
use crate::{
    layer::dedupe::{DedupeKey, DedupeLayer, LOG, pending::PendingClaim, shared::Shared},
    message::Error,
    turn::Turn,
    util::{body::BodyLimits, debug_fields},
    web::{
        Burst, Handler, JsonPointer, OrLiteral, OrderGuard, ResponseBody,
        server::{
            Extract, KeyDigest, MissingField, Served, body_limit_builders, call_in_order,
            http_service, is_success, refusal, replace_body, unavailable,
        },
    },
};

/// Each event costs the store a claim and a commit.
const MAX_EVENTS: usize = 5_000;

impl DedupeLayer {
    /// Wraps an HTTP handler, and keys on a header, the method and the URL. A request without the
    /// header always passes.
    ///
    /// # Panics
    ///
    /// If `name` is a [literal](OrLiteral) that is not a header name.
    #[track_caller]
    pub fn for_header(self, name: impl OrLiteral<HeaderName>) -> HttpDedupeLayer {
        let name = name.into_value();
        let needed = format!("the header `{name}`");
        let key = move |request: &Request<Bytes>| {
            let id = request.headers().get(&name).filter(|id| !id.is_empty())?;
            Some(KeyDigest::within_url(request).with([id]).into_text().into())
        };
        self.for_http(needed, Keys::Whole(Arc::new(key)))
    }

    /// Wraps an HTTP handler, and keys on the string or number at a JSON pointer, the method and
    /// the URL. A request without one always passes.
    ///
    /// For a body that holds several events, write `*` for each element, as in `/events/*/id`.
    /// Those that were seen are taken out of the body, and the rest go on.
    ///
    /// # Panics
    ///
    /// If `id` is a [literal](OrLiteral) that is not a JSON pointer, such as `/message/id`.
    #[track_caller]
    pub fn for_json(self, id: impl OrLiteral<JsonPointer>) -> HttpDedupeLayer {
        let id = id.into_value();
        self.for_http(format!("a JSON body with an id at `{id}`"), Keys::Json(id))
    }

    /// Wraps an HTTP handler, and keys on a field of a URL-encoded form, the method and the URL. A
    /// request without the field always passes.
    ///
    /// ```
    /// let twilio = tower_reply::DedupeLayer::default().for_form("MessageSid");
    /// ```
    pub fn for_form(self, field: impl Into<String>) -> HttpDedupeLayer {
        let field = field.into();
        let needed = format!("the form field `{field}`");
        let key = move |request: &Request<Bytes>| {
            let fields = form_urlencoded::parse(request.body());
            let ids = fields.filter(|(name, id)| *name == field && !id.is_empty());
            let ids: Vec<_> = ids.map(|(_, id)| id.into_owned()).collect();
            let url = (!ids.is_empty()).then(|| KeyDigest::within_url(request))?;
            Some(url.with(ids).into_text().into())
        };
        self.for_http(needed, Keys::Whole(Arc::new(key)))
    }

    /// Wraps an HTTP handler, and takes the whole key from a closure. A request without one always
    /// passes.
    pub fn for_request<K: Into<DedupeKey>>(
        self,
        key: impl Fn(&Request<Bytes>) -> Option<K> + Send + Sync + 'static,
    ) -> HttpDedupeLayer {
        let keys = Keys::Whole(Arc::new(move |request| key(request).map(Into::into)));
        self.for_http("a key from the closure".to_owned(), keys)
    }

    fn for_http(self, name: String, keys: Keys) -> HttpDedupeLayer {
        HttpDedupeLayer {
            dedupe: self,
            keys,
            missing: MissingField::new(name, "their repeats are not dropped"),
            duplicate: Arc::default(),
            limits: BodyLimits::default(),
        }
    }
}

/// Where the keys of a request come from.
#[derive(Clone)]
enum Keys {
    /// One key stands for the whole request.
    Whole(Extract<Option<DedupeKey>>),
    /// Each event in the body has one.
    Json(JsonPointer),
}

impl Keys {
    /// Stops at one more than [`MAX_EVENTS`].
    fn of(&self, request: &Request<Bytes>) -> Vec<DedupeKey> {
        match self {
            Self::Whole(key) => Vec::from_iter(key(request)),
            Self::Json(pointer) => {
                let url = KeyDigest::within_url(request);
                let events = events(pointer, request.body(), MAX_EVENTS + 1).into_iter();
                events
                    .map(|ids| url.clone().with(ids).into_text().into())
                    .collect()
            }
        }
    }

    /// Takes out of a request what is not new, and says whether anything is left.
    fn retain(&self, request: &mut Request<Bytes>, is_new: &[bool]) -> bool {
        if !is_new.contains(&false) {
            return true;
        }
        let Self::Json(pointer) = self else {
            return false;
        };
        let mut is_new = is_new.iter();
        match retain_events(pointer, request.body(), |_| is_new.next() != Some(&false)) {
            Some(Cow::Owned(body)) => replace_body(request, body),
            Some(Cow::Borrowed(_)) => {}
            None => return false,
        }
        true
    }
}

/// [`DedupeLayer`] for an HTTP handler. Any answer but a 2xx releases the key.
///
/// A repeat that meets a running call waits for it. If that call succeeds, the repeat gets the
/// duplicate's answer; if not, one repeat runs in its place. The answer is a 503 with `Retry-After`
/// past the limits on waiting, if another process has the call, or if the store fails.
///
/// Use it for a webhook whose sender repeats deliveries. Put it below the check of signatures, and
/// above Debounce.
///
/// ```
/// use axum::{Router, routing::post};
///
/// let dedupe = tower_reply::DedupeLayer::default().for_header("x-github-delivery");
/// let app: Router = Router::new().route("/hook", post(async || "handled once")).layer(dedupe);
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpDedupeLayer {
    dedupe: DedupeLayer,
    keys: Keys,
    missing: MissingField,
    duplicate: Arc<Response<Bytes>>,
    limits: BodyLimits,
}

impl HttpDedupeLayer {
    /// Sets the answer to a repeat: an empty 200 by default.
    pub fn with_duplicate_response(mut self, response: Response<impl Into<Bytes>>) -> Self {
        self.duplicate = Arc::new(response.map(Into::into));
        self
    }

    body_limit_builders!();

    async fn serve<S: Handler<Bytes>>(self, handler: S, mut request: Request<Bytes>) -> Served<S> {
        let mut order = Burst::take_order(&request);
        // Through it, a Debounce below says what became of a request whose caller has hung up.
        let turn = request
            .extensions_mut()
            .get_or_insert_default::<Turn>()
            .clone();
        if let Some(burst) = Burst::merged_in(&request).cloned() {
            return self.serve_burst(handler, request, burst, order).await;
        }
        let keys = self.keys.of(&request);
        self.missing.note(&request, !keys.is_empty());
        if keys.len() > MAX_EVENTS {
            let reason = format!("the request has more than {MAX_EVENTS} events");
            return Ok(refusal(StatusCode::PAYLOAD_TOO_LARGE, reason));
        }
        let pending = match claim(&self.dedupe.shared, &keys, Some(&turn), &mut order).await {
            Ok(pending) => pending,
            Err(reason) => return Ok(unavailable(reason)),
        };
        if !self.keys.retain(&mut request, &pending.is_new) {
            tracing::debug!(target: LOG, "dropped as a duplicate");
            return Ok(Response::clone(&self.duplicate).map(ResponseBody::own));
        }
        call(handler, request, pending, order).await
    }

    /// Below Debounce, a request stands for several. It goes on only if all of them are new.
    /// Otherwise Debounce hands on the others one by one, and each is judged as usual.
    async fn serve_burst<S: Handler<Bytes>>(
        self,
        handler: S,
        request: Request<Bytes>,
        burst: Burst,
        order: Option<OrderGuard>,
    ) -> Served<S> {
        let last_uri = burst.requests().last().map(Request::uri);
        let keys_of = |original: &Request<Bytes>| {
            // The original, as it would have arrived here without the merge.
            let mut single = original.clone();
            if last_uri != Some(request.uri()) {
                // A router has changed the URI, and what it makes of another is unknown.
                if last_uri != Some(original.uri()) {
                    return Vec::new();
                }
                single.uri_mut().clone_from(request.uri());
            }
            single.extensions_mut().clone_from(request.extensions());
            single
                .extensions_mut()
                .extend(original.extensions().clone());
            self.keys.of(&single)
        };
        let keys: Vec<_> = burst.requests().iter().map(keys_of).collect();
        let all = keys.concat();
        // A layer in between may add the key, and then an original lacks it.
        let is_keyed = !self.keys.of(&request).is_empty();
        self.missing.note(&request, is_keyed);
        if all.len() > MAX_EVENTS || (is_keyed && keys.iter().any(Vec::is_empty)) {
            return Ok(burst.split(vec![true; keys.len()], order));
        }

        let pending =
            PendingClaim::new(&self.dedupe.shared, &all, request.extensions().get()).await;
        if pending.is_new.contains(&false) {
            let mut is_new = pending.is_new.iter();
            let has_repeat = |keys: &Vec<_>| {
                let own = is_new.by_ref().take(keys.len());
                own.filter(|is_new| !**is_new).count() > 0
            };
            let goes_alone = keys.iter().map(has_repeat).collect();
            pending.claim.settle(false).await;
            return Ok(burst.split(goes_alone, order));
        }
        if let Some(error) = &pending.store_error {
            return Ok(unavailable(store_failed(error)));
        }
        call(handler, request, pending, order).await
    }
}

/// Claims `keys`, once no call in this process has any. The error is the reason for a 503.
pub(super) async fn claim(
    shared: &Arc<Shared>,
    keys: &[DedupeKey],
    turn: Option<&Turn>,
    order: &mut Option<OrderGuard>,
) -> Result<PendingClaim, String> {
    let pending = PendingClaim::new(shared, keys, turn).await;
    if pending.must_wait() {
        // The sender's later requests go ahead of a repeat.
        *order = None;
    }
    let pending = pending
        .wait(keys, None)
        .await
        .map_err(|error| error.to_string())?;
    match &pending.store_error {
        Some(error) => Err(store_failed(error)),
        None => Ok(pending),
    }
}

/// Logs the cause, and gives what the caller may know of it.
pub(super) fn store_failed(error: &Error) -> String {
    let error = format_args!("{error:#}");
    tracing::warn!(target: LOG, error, "the store failed, so a request was refused");
    "it cannot be told just now whether this request is a repeat".to_owned()
}

async fn call<S: Handler<Bytes>>(
    handler: S,
    request: Request<Bytes>,
    pending: PendingClaim,
    order: Option<OrderGuard>,
) -> Served<S> {
    let claim = pending.claim.start(false);
    let result = call_in_order(handler, request, order).await;
    claim.settle(is_success(&result)).await;
    Ok(result?.map(ResponseBody::inner))
}

debug_fields!(HttpDedupeLayer, dedupe, limits);

http_service!(HttpDedupeLayer => HttpDedupe);
