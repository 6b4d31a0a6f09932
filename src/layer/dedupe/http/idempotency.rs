use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::{
    sync::{Semaphore, oneshot},
    time::sleep,
};

use super::{
    layer::{claim, store_failed},
    stored::{Resumed, StoredResponse, not_kept},
};
use crate::{
    layer::dedupe::{DedupeLayer, LOG, claim::Claim},
    message::{BoxError, Error},
    state::{
        MemoryRecords, RecordStore,
        format::{decode, encode},
    },
    util::{RunToEnd, body::BodyLimits, debug_fields},
    web::{
        Burst, Handler, OrderGuard, ResponseBody,
        server::{
            Extract, IDEMPOTENCY_KEY, KeyDigest, body_limit_builders, call_in_order, credentials,
            http_service, refusal, unavailable,
        },
    },
};

/// How many bytes of responses are kept in memory.
const RESPONSE_BYTES: usize = 64 << 20;
const NAMESPACE: &str = "idempotency";
/// How long a handler may go on after its caller has hung up.
const LONGEST_WITHOUT_CALLER: Duration = Duration::from_secs(5 * 60);
/// How many such handlers may run at once. They have no connection, so no other limit counts them.
const MOST_WITHOUT_CALLER: usize = 1_000;

impl DedupeLayer {
    /// Wraps an HTTP API, and implements the `Idempotency-Key` header: a repeat gets the first
    /// response again. See [`HttpIdempotencyLayer`].
    ///
    /// ```
    /// use std::time::Duration;
    /// use axum::{Router, routing::post};
    /// use tower_reply::DedupeLayer;
    ///
    /// let once_a_day = DedupeLayer::new(Duration::from_secs(86_400), 50_000).for_idempotency_key();
    /// let app: Router = Router::new().route("/charges", post(async || "paid")).layer(once_a_day);
    /// ```
    ///
    /// # Panics
    ///
    /// If the layer has a store of your own without [`records`](crate::dedupe::DedupeStore::records).
    #[track_caller]
    pub fn for_idempotency_key(self) -> HttpIdempotencyLayer {
        let in_memory = || {
            Arc::new(MemoryRecords::new(
                self.shared.config.capacity,
                RESPONSE_BYTES,
            )) as _
        };
        let records = match &self.shared.store {
            Some(store) => store.records(),
            None => Some(self.shared.responses.get_or_init(in_memory).clone()),
        };
        HttpIdempotencyLayer {
            responses: records
                .expect("the store cannot keep responses: implement `DedupeStore::records`"),
            dedupe: self,
            caller: Arc::new(credentials),
            max_response: 1 << 20,
            without_caller: Arc::new(Semaphore::new(MOST_WITHOUT_CALLER)),
            limits: BodyLimits::default(),
        }
    }
}

/// Runs a request with an `Idempotency-Key` once, and gives each repeat the same response.
///
/// A key belongs to its method, its URL and its [caller](Self::with_caller). A request without a
/// key always passes, and so does a `GET`.
///
/// | A repeat | Gets |
/// | --- | --- |
/// | with the same body | the first status, headers and body, and `Idempotent-Replayed: true` |
/// | with another body | 422 |
/// | while the first runs | the same once that ends, or a 503 as from [`HttpDedupeLayer`] |
/// | after a 5xx, 401, 403, 408, 409, 425 or 429, or an error | a new run, unless [`with_release_on_failure`] is off |
/// | after a response that could not be kept | 410 |
///
/// If a caller hangs up, its handler goes on for up to five minutes, so that the repeat finds the
/// result. Up to 1,000 handlers do so at once.
///
/// [`HttpDedupeLayer`]: super::HttpDedupeLayer
/// [`with_release_on_failure`]: DedupeLayer::with_release_on_failure
#[derive(Clone)]
#[must_use]
pub struct HttpIdempotencyLayer {
    dedupe: DedupeLayer,
    responses: Arc<dyn RecordStore>,
    caller: Extract<String>,
    max_response: usize,
    without_caller: Arc<Semaphore>,
    limits: BodyLimits,
}

type Served<S> =
    Result<Response<ResponseBody<Resumed>>, <S as tower::Service<Request<Bytes>>>::Error>;

impl HttpIdempotencyLayer {
    /// Says who is calling, such as the account that a layer above has authenticated. No caller is
    /// given the response of another.
    ///
    /// By default it is all the headers that may hold a credential: `Authorization`, `Cookie`, any
    /// that is marked sensitive, and any with a word such as `key`, `token` or `user` in its name.
    /// Set this if callers are known in another way, or if a token may change between two attempts.
    pub fn with_caller<C: Into<String>>(
        mut self,
        caller: impl Fn(&Request<Bytes>) -> C + Send + Sync + 'static,
    ) -> Self {
        self.caller = Arc::new(move |request| caller(request).into());
        self
    }

    /// Keeps responses of up to this many bytes, headers included: 1 MiB by default. A larger one
    /// reaches its own caller whole.
    pub fn with_max_response(mut self, bytes: usize) -> Self {
        self.max_response = bytes;
        self
    }

    body_limit_builders!();

    async fn serve<S>(self, handler: S, request: Request<Bytes>) -> Served<S>
    where
        S: Handler<Bytes, Body: Body<Data = Bytes, Error: Into<BoxError>>>,
    {
        let mut order = Burst::take_order(&request);
        if let Some(burst) = Burst::merged_in(&request) {
            // Each key is owed a response of its own.
            let has_key = burst.requests().iter().map(|it| key_of(it).is_some());
            if has_key.clone().any(|has_key| has_key) {
                return Ok(burst.split(has_key.collect(), order));
            }
        }
        let Some(id) = key_of(&request) else {
            return Ok(unread(call_in_order(handler, request, order).await?));
        };
        let scope = [IDEMPOTENCY_KEY.as_str(), &(self.caller)(&request)].map(str::to_owned);
        let key = KeyDigest::within_url(&request)
            .with(scope)
            .with([id])
            .into_text();
        let fingerprint = KeyDigest::default().with([request.body()]).into_text();

        let keys = [key.as_str().into()];
        let pending = match claim(&self.dedupe.shared, &keys, None, &mut order).await {
            Ok(pending) => pending,
            Err(reason) => return Ok(unavailable(reason)),
        };
        // Look even for a new key: a process may have crashed between the save and the commit.
        match self.load(&key).await {
            Err(error) => return Ok(unavailable(store_failed(&error))),
            Ok(Some(stored)) => {
                pending.claim.settle(true).await;
                // A repeat extends the key's life, so extend the response's too.
                self.save(&key, &stored).await;
                if stored.fingerprint == fingerprint {
                    return Ok(stored.replay());
                }
                let reason = "this Idempotency-Key was used with another request body";
                return Ok(refusal(StatusCode::UNPROCESSABLE_ENTITY, reason.to_owned()));
            }
            Ok(None) if pending.is_duplicate() => {
                return Ok(not_kept("its response is no longer kept"));
            }
            Ok(None) => {}
        }
        let room = self.without_caller.clone();
        let work = self.run(handler, request, pending.claim, order, (key, fingerprint));
        outliving_caller(work, room).await
    }

    async fn run<S>(
        self,
        handler: S,
        request: Request<Bytes>,
        claim: Claim,
        order: Option<OrderGuard>,
        (key, fingerprint): (String, String),
    ) -> Served<S>
    where
        S: Handler<Bytes, Body: Body<Data = Bytes, Error: Into<BoxError>>>,
    {
        let claim = claim.start(false);
        let keeps_failures = !self.dedupe.shared.config.release_on_failure;
        let response = match call_in_order(handler, request, order).await {
            Ok(response) if keeps_failures || !invites_a_retry(response.status()) => response,
            failure => {
                claim.settle(false).await;
                return failure.map(unread);
            }
        };
        let (stored, response) =
            StoredResponse::capture(fingerprint, response, self.max_response, self.limits.time)
                .await;
        self.save(&key, &stored).await;
        claim.settle(true).await;
        Ok(response)
    }

    async fn load(&self, key: &str) -> Result<Option<StoredResponse>, Error> {
        let stored = self.responses.get(NAMESPACE, key).await?;
        let stored = stored.as_deref().map(|bytes| decode("response", bytes));
        stored.transpose().map_err(Error::new)
    }

    /// After a failure the key is committed all the same, so that a repeat does not run.
    async fn save(&self, key: &str, stored: &StoredResponse) {
        let (value, ttl) = (Some(encode(stored).into()), Some(self.dedupe.shared.ttl()));
        let saved = self.responses.set(NAMESPACE, key, value, ttl);
        RunToEnd::new(async {
            if let Err(error) = saved.await {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "the store failed to keep a response");
            }
        })
        .await;
    }
}

fn key_of<B>(request: &Request<B>) -> Option<&HeaderValue> {
    let key = request.headers().get(IDEMPOTENCY_KEY);
    key.filter(|key| !key.is_empty() && !request.method().is_safe())
}

/// Whether the same request may well get another answer later.
fn invites_a_retry(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403 | 408 | 409 | 425 | 429 | 500..)
}

fn unread<B>(response: Response<B>) -> Response<ResponseBody<Resumed>>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    response.map(|body| ResponseBody::inner(body.map_err(Into::into).boxed_unsync()))
}

/// Awaits `work`. If this is dropped, the work goes on in a task for a while, if there is `room`.
async fn outliving_caller<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
    room: Arc<Semaphore>,
) -> T {
    let (mut respond, mut response) = oneshot::channel();
    RunToEnd::new(async move {
        let abandoned = async {
            respond.closed().await;
            if let Ok(_permit) = room.try_acquire() {
                sleep(LONGEST_WITHOUT_CALLER).await;
            }
        };
        let output = tokio::select! {
            biased;
            output = work => output,
            () = abandoned => return tracing::warn!(target: LOG, "gave up a handler whose caller had hung up"),
        };
        // The caller may have gone.
        let _ = respond.send(output);
    })
    .await;
    response
        .try_recv()
        .expect("the work is given up only once the receiver is gone")
}

debug_fields!(HttpIdempotencyLayer, dedupe, max_response, limits);

http_service! {
    HttpIdempotencyLayer => HttpIdempotency,
    Resumed,
    S::Body: Body<Data = Bytes, Error: Into<BoxError>>,
}
