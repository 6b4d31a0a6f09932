use std::{
    sync::{Arc, OnceLock},
    task::Poll,
    time::Duration,
};

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{self, Either},
};
use http::{Request, Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tower::{Layer, Service};
use tracing::Instrument;

use super::{
    merge::{Call, Merger, Part, PartResult, Waiting, as_message},
    shape::shape,
};
use crate::{
    layer::debounce::{Debounce, DebounceLayer, Handling, LOG, rules::Rules},
    message::{Error, Inbound, Overloaded},
    util::{Tickets, body::BodyLimits, debug_fields},
    web::{
        Burst, Handler, JsonPointer, OrLiteral, ResponseBody,
        server::{
            Extract, KeyDigest, MissingField, Served, TextField, body_limit_builders, credentials,
            http_service, pass, refusal, unadapted, unavailable,
        },
    },
};

impl DebounceLayer {
    /// Wraps an HTTP handler, and joins the strings at the JSON pointer `text`.
    ///
    /// Requests are from one sender if they agree in method, URL, credentials and the strings or
    /// numbers at all the `keys`, which should name the chat and the sender. One that lacks any of
    /// the `keys` passes at once, untouched.
    ///
    /// # Panics
    ///
    /// If an argument is a [literal](OrLiteral) that is not a JSON pointer, such as `/message/text`.
    #[track_caller]
    pub fn for_json(
        self,
        text: impl OrLiteral<JsonPointer>,
        keys: impl IntoIterator<Item = impl OrLiteral<JsonPointer>>,
    ) -> HttpDebounceLayer {
        let keys = pointers(keys);
        let names: String = keys.iter().map(|key| format!(", `{key}`")).collect();
        self.for_http(text.into_value(), &names, move |request| {
            let ids: Option<Vec<_>> = keys.iter().map(|key| key.id(request.body())).collect();
            let sender = KeyDigest::within_url(request).with(ids?);
            Some(sender.with([credentials(request)]).into_text())
        })
    }

    /// Like [`for_json`](Self::for_json), but takes the whole key of a sender from a closure.
    ///
    /// # Panics
    ///
    /// If `text` is a [literal](OrLiteral) that is not a JSON pointer.
    #[track_caller]
    pub fn for_request<K: Into<String>>(
        self,
        text: impl OrLiteral<JsonPointer>,
        key: impl Fn(&Request<Bytes>) -> Option<K> + Send + Sync + 'static,
    ) -> HttpDebounceLayer {
        self.for_http(text.into_value(), ", the closure's key", move |request| {
            key(request).map(Into::into)
        })
    }

    fn for_http(
        self,
        text: JsonPointer,
        key_names: &str,
        key: impl Fn(&Request<Bytes>) -> Option<String> + Send + Sync + 'static,
    ) -> HttpDebounceLayer {
        let needed = format!("all of `{text}`{key_names}");
        HttpDebounceLayer {
            rules: self.with_rules(|rules| rules.obeys_commands = false).rules,
            bursts: Arc::default(),
            order: Tickets::default(),
            text,
            key: Arc::new(key),
            ignored: Arc::default(),
            missing: MissingField::new(needed, "they are not merged"),
            merged: Arc::default(),
            acknowledged: None,
            limits: BodyLimits::default(),
        }
    }
}

#[track_caller]
fn pointers(all: impl IntoIterator<Item = impl OrLiteral<JsonPointer>>) -> Vec<JsonPointer> {
    // A loop, since `#[track_caller]` does not reach through a closure.
    let mut pointers = Vec::new();
    for pointer in all {
        pointers.push(pointer.into_value());
    }
    pointers
}

/// [`DebounceLayer`] for an HTTP handler, which gets the last request of a burst with all of its
/// text, and the originals as a [`Burst`].
///
/// A merge loses no content. Two bodies merge only if they differ in nothing but the text, the
/// fields of [`with_ignored`](Self::with_ignored), and ids and times at the top or beside the text.
/// Otherwise the waiting burst goes first.
///
/// The last caller gets the handler's answer. The others get a 200 if that is a 2xx, and else a 500,
/// so that they send again. Verify signatures outside this layer: it rewrites the body, and the
/// merged request has only the last one's headers. [`Burst`] has an example.
#[derive(Clone)]
#[must_use]
pub struct HttpDebounceLayer {
    /// Those of the layer that this one was made from.
    rules: Arc<Rules<Inbound>>,
    /// Made at the first request, since it depends on `with_max_body`.
    bursts: Arc<OnceLock<DebounceLayer<Waiting, String>>>,
    order: Tickets<String>,
    text: JsonPointer,
    key: Extract<Option<String>>,
    ignored: Arc<[JsonPointer]>,
    missing: MissingField,
    merged: Arc<Response<Bytes>>,
    /// The permits for requests that are acknowledged but not yet handled, and their number.
    acknowledged: Option<(Arc<Semaphore>, u32)>,
    limits: BodyLimits,
}

impl HttpDebounceLayer {
    /// Adds fields in which the bodies of a burst may differ. The merged body has the last one's.
    ///
    /// ```
    /// // Slack repeats the text in `blocks`.
    /// let slack = tower_reply::DebounceLayer::default()
    ///     .for_json("/event/text", ["/event/channel", "/event/user"])
    ///     .with_ignored(["/event/blocks", "/event_context"]);
    /// ```
    ///
    /// # Panics
    ///
    /// If one is a [literal](OrLiteral) that is not a JSON pointer.
    #[track_caller]
    pub fn with_ignored(
        mut self,
        fields: impl IntoIterator<Item = impl OrLiteral<JsonPointer>>,
    ) -> Self {
        self.ignored = [&self.ignored, &pointers(fields)[..]].concat().into();
        self
    }

    /// Treats commands as [`DebounceLayer`] does in a bot: none is merged, and `/stop` discards the
    /// text that waits, whose callers get a 200. By default a command is text like any other.
    pub fn with_commands(mut self) -> Self {
        Arc::make_mut(&mut self.rules).obeys_commands = true;
        self
    }

    /// Sets the answer to callers that do not get the handler's: an empty 200 by default.
    pub fn with_merged_response(mut self, response: Response<impl Into<Bytes>>) -> Self {
        self.merged = Arc::new(response.map(Into::into));
        self
    }

    /// Answers every caller with a text at once, for a sender that waits for each answer before it
    /// sends more. The handler runs in a task; its response is dropped, and a failure is only logged.
    ///
    /// While `max_pending` acknowledged requests are unfinished, the next gets a 503. There is room
    /// for at least one.
    pub fn with_ack_early(mut self, max_pending: usize) -> Self {
        let size = max_pending.clamp(1, Semaphore::MAX_PERMITS.min(u32::MAX as usize));
        self.acknowledged = Some((Arc::new(Semaphore::new(size)), size as u32));
        self
    }

    body_limit_builders!();

    /// Waits until every request that was [acknowledged early](Self::with_ack_early) is handled, and
    /// admits no more meanwhile. Await it on a clone, under a timeout, once the server has stopped.
    pub async fn drain(&self) {
        if let Some((room, size)) = &self.acknowledged {
            drop(room.acquire_many(*size).await);
        }
    }

    fn bursts(&self) -> &DebounceLayer<Waiting, String> {
        self.bursts.get_or_init(|| {
            let key = |request: &Waiting| request.key.clone();
            let merge = |all: &mut Waiting, later: Waiting| all.parts.extend(later.parts);
            let mut config = self.rules.config.clone();
            // A merged body is then no larger than one request may be, so a layer below takes it.
            config.max_bytes = config.max_bytes.min(self.limits.bytes);
            DebounceLayer::custom(Duration::ZERO, key, merge)
                .with_classifier(|request| request.handling)
                .with_size(|request| request.size)
                .with_rules(|rules| (rules.config, rules.shape) = (config, |it: &Waiting| it.shape))
        })
    }

    fn describe(&self, key: String, part: Part) -> Waiting {
        let mut waiting = Waiting {
            key,
            shape: 0,
            size: part.request.body().len(),
            // A body without a text follows the text that waits.
            handling: Handling::Flush,
            parts: Vec::new(),
        };
        if let Some(field) = &part.field {
            let message = as_message(&waiting.key, field);
            waiting.shape = shape(&part.request, &self.text, &self.ignored);
            waiting.size = waiting.size.max(self.rules.size(&message));
            waiting.handling = self.rules.handling(&message);
        }
        waiting.parts.push(part);
        waiting
    }

    /// The permit for a request that is to be acknowledged early.
    fn admit(&self, field: Option<&TextField>) -> Result<Option<OwnedSemaphorePermit>, Error> {
        let Some((room, size)) = self.acknowledged.as_ref().filter(|_| field.is_some()) else {
            return Ok(None);
        };
        let full = |_| Overloaded::new("the backlog of acknowledged requests", *size as usize);
        let permit = room.clone().try_acquire_owned();
        permit.map(Some).map_err(full).map_err(Error::new)
    }

    async fn serve<S: Handler<Bytes>>(self, handler: S, mut request: Request<Bytes>) -> Served<S> {
        // Another Debounce has merged it. A new `Burst` would hide the originals from Dedupe.
        if Burst::merged_in(&request).is_some() {
            return pass(handler, request).await;
        }
        let (field, key) = (self.text.text(request.body()), (self.key)(&request));
        self.missing
            .note(&request, field.is_some() && key.is_some());
        let Some(key) = key else {
            let burst = Burst::new([request.clone()].into(), None);
            request.extensions_mut().insert(burst);
            return pass(handler, request).await;
        };
        let permit = match self.admit(field.as_ref()) {
            Ok(permit) => permit,
            Err(full) => return Ok(failure(&full)),
        };

        let (caller, answer) = oneshot::channel();
        let part = Part {
            request,
            field,
            caller,
        };
        let (waiting, rules) = (self.describe(key.clone(), part), self.rules.clone());
        let merger = Merger::new(
            Call {
                handler,
                rules,
                key,
            },
            self.order.clone(),
        );
        let call = self.bursts().layer(merger).call(waiting);
        let mut answer = own_result(answer, call).boxed();
        let PartResult { status, served } = match permit {
            None => answer.await,
            // One poll, so that a full backlog is refused and not acknowledged.
            Some(permit) => match future::poll_fn(|cx| Poll::Ready(answer.poll_unpin(cx))).await {
                Poll::Ready(answer) => PartResult::from(answer.status),
                Poll::Pending => {
                    tokio::spawn(finish(answer, permit).in_current_span());
                    PartResult::from(Ok(()))
                }
            },
        };
        if let Some(Ok(served)) = served.map(|served| served.downcast()) {
            return *served;
        }
        Ok(match status {
            Ok(()) => Response::clone(&self.merged).map(ResponseBody::own),
            Err(error) => failure(&error),
        })
    }
}

/// Drives a burst until this caller has its answer. A burst that was split has several calls, and
/// one that was refused or cancelled has none.
async fn own_result(
    answer: oneshot::Receiver<PartResult>,
    burst: impl Future<Output = Result<(), Error>> + Unpin,
) -> PartResult {
    match future::select(answer, burst).await {
        Either::Left((Ok(answer), _)) => answer,
        Either::Left((Err(_), burst)) => PartResult::from(burst.await),
        Either::Right((status, mut answer)) => answer.try_recv().unwrap_or(status.into()),
    }
}

async fn finish(answer: impl Future<Output = PartResult>, _permit: OwnedSemaphorePermit) {
    if let Err(error) = answer.await.status {
        tracing::error!(target: LOG, %error, "a request that was acknowledged early has failed");
    }
}

fn failure<B>(error: &Error) -> Response<ResponseBody<B>> {
    if let Some(full) = error.find::<Overloaded>() {
        return unavailable(full.to_string());
    }
    tracing::warn!(target: LOG, %error, "a burst has failed");
    let reason = "the burst that this request was part of has failed";
    refusal(StatusCode::INTERNAL_SERVER_ERROR, reason.to_owned())
}

debug_fields!(HttpDebounceLayer, rules.config, text, acknowledged, limits);

http_service!(HttpDebounceLayer => HttpDebounce);
unadapted!(Debounce);
