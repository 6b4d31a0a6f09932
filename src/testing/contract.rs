//! Holds a layer to the rules that ours keep.

use std::{
    fmt::Debug,
    future::poll_fn,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::{
    task::{JoinHandle, yield_now},
    time::{sleep, timeout},
};
use tower::{Layer, Service, ServiceExt, limit::ConcurrencyLimit};

use crate::{
    message::{
        Action, Address, Delivery, Error, Inbound, Outbound, Outcome, PieceKind, Prompt, Receipt,
        Reply, Text,
    },
    util::{debug_fields, lock},
};

/// The names that have reached the inner service.
type Seen = Arc<Mutex<String>>;
type Request<R> = fn(Address, &str) -> R;
type Answer<R, T> = fn(R, &mut String) -> Result<T, Error>;
type Gauge = fn(&mut dyn FnMut()) -> i64;

/// Long enough for a layer's background work to finish.
const SETTLE: Duration = Duration::from_secs(10);
const HANG: Duration = Duration::from_secs(600);

/// The rules that every layer of this crate keeps, as a test for yours.
///
/// | A layer | Checked by |
/// | --- | --- |
/// | calls only an instance that it polled ready | an inner service whose clones are not ready |
/// | gives back each reservation | a concurrency limit of one |
/// | reports an inner service that cannot become ready, or keeps the request for a later one | a broken one |
/// | lets a dropped call harm no other, and leave nothing behind | dropping each of three calls, at each of its waits |
/// | frees what it holds for an idle chat | [a gauge of yours](Self::with_memory_gauge) |
///
/// The layer must pass the harness's plain requests on. It runs on a paused clock, in a runtime of
/// its own, so use a plain `#[test]`.
///
/// ```
/// use tower::util::MapResponseLayer;
/// use tower_reply::{Reply, testing::Contract};
///
/// let shout = |reply: Reply| reply.map_text(str::to_uppercase);
/// Contract::model().check(|| MapResponseLayer::new(shout));
/// ```
#[must_use]
pub struct Contract<R, Inner, T> {
    request: Request<R>,
    answer: Answer<Inner, T>,
    gauge: Option<Gauge>,
}

debug_fields!(Contract<R, Inner, T>);

fn message(chat: Address, name: &str) -> Inbound {
    Inbound::new(chat, "ann", name).with_id(name)
}

fn sent(piece: Outbound, seen: &mut String) -> Result<Receipt, Error> {
    seen.extend(piece.text());
    Ok(Receipt::new("1"))
}

impl Contract<Inbound, Inbound, Outcome> {
    /// For a layer from [`Inbound`] to [`Outcome`].
    pub fn admit() -> Self {
        Self::new(message, |message, seen| {
            seen.push_str(message.text());
            Ok(Outcome::Answered)
        })
    }
}

impl Contract<Inbound, Inbound, Reply> {
    /// For a layer from [`Inbound`] to [`Reply`], or one that takes Deliver's place.
    pub fn answer() -> Self {
        Self::new(message, |message, seen| {
            seen.push_str(message.text());
            Ok(Reply::text("a\n\nb"))
        })
    }
}

impl Contract<Prompt, Prompt, Reply> {
    /// For a layer from [`Prompt`] to [`Reply`].
    pub fn model() -> Self {
        let prompt = |chat, name: &str| Prompt::user(name).with_address(chat);
        Self::new(prompt, |prompt, seen| {
            seen.push_str(&prompt.last_user_text());
            Ok(Reply::text("ok"))
        })
    }
}

impl Contract<Delivery, Outbound, Receipt> {
    /// For a layer that takes Chunk's place.
    pub fn shape() -> Self {
        Self::new(|chat, name| Delivery::new(chat, Reply::text(name)), sent)
    }
}

impl Contract<Outbound, Outbound, Receipt> {
    /// For a layer from [`Outbound`] to [`Receipt`].
    pub fn send() -> Self {
        let piece = |chat, name: &str| {
            Outbound::new(chat, Action::Text(Text::new(name))).with_position(PieceKind::Block, 1)
        };
        Self::new(piece, sent)
    }
}

impl<R: Send + 'static, Inner, T> Contract<R, Inner, T> {
    /// For any other layer. `request` makes a request in a chat, with a name in it. `answer` is the
    /// inner service, and appends the name that it finds to the string.
    pub fn new(
        request: fn(Address, &str) -> R,
        answer: fn(Inner, &mut String) -> Result<T, Error>,
    ) -> Self {
        Self {
            request,
            answer,
            gauge: None,
        }
    }

    /// Replaces how a request is made, to reach another path of the layer.
    pub fn with_request(mut self, request: fn(Address, &str) -> R) -> Self {
        self.request = request;
        self
    }

    /// Checks memory too. `gauge` runs the work that it is given, and returns by how many bytes the
    /// heap grew. That takes a counting allocator, which only the test program can install.
    pub fn with_memory_gauge(mut self, gauge: fn(&mut dyn FnMut()) -> i64) -> Self {
        self.gauge = Some(gauge);
        self
    }

    /// Checks the layers that `layer` makes. Each must have state of its own.
    ///
    /// # Panics
    ///
    /// If a rule is broken, with a message that names it.
    pub fn check<L>(&self, layer: impl Fn() -> L)
    where
        L: Layer<ConcurrencyLimit<StrictService<Inner, T>>, Service: Subject<R>>,
    {
        let build = |layer: &L, is_broken| {
            let seen = Seen::default();
            let strict = StrictService {
                polls: 0,
                is_broken,
                seen: seen.clone(),
                answer: self.answer,
            };
            // With one permit, a reservation that is never given back hangs the other calls.
            (layer.layer(ConcurrencyLimit::new(strict, 1)), seen)
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build();
        let runtime = runtime.expect("a runtime can be built");
        let _entered = runtime.enter();
        let request = self.request;

        let broken = layer();
        let (service, seen) = build(&broken, true);
        if runtime.block_on(answers_without_its_inner_service(service, &seen, request)) {
            let (_service, seen) = build(&broken, false);
            runtime.block_on(async { sleep(2 * HANG).await });
            let rule = "it answered while its inner service was broken, and lost the request";
            assert!(lock(&seen).contains(NAMES[0]), "{rule}");
        }

        for victim in NAMES {
            for waits in 0.. {
                let layer = layer();
                let (service, seen) = build(&layer, false);
                if runtime.block_on(survives_a_drop(service, &seen, request, victim, waits)) {
                    break;
                }
            }
        }

        if let Some(gauge) = self.gauge {
            let (service, seen) = build(&layer(), false);
            let growth = [0, 1, 2].map(|round| {
                gauge(&mut || runtime.block_on(serve_a_crowd(&service, &seen, request, round)))
            });
            // The first two crowds size the tables. No entry is as small as this.
            let rule = "its memory grows with each new chat";
            assert!(growth[2] < 8 * CROWD as i64, "{rule}: {growth:?}");
        }
    }
}

/// What a [`Contract`] needs of a layer's service.
pub trait Subject<R>:
    Service<R, Response: Send, Error: Debug + Send, Future: Send> + Clone + Send + 'static
{
}

impl<S, R> Subject<R> for S where
    S: Service<R, Response: Send, Error: Debug + Send, Future: Send> + Clone + Send + 'static
{
}

/// The inner service of a [`Contract`]. It is ready only at the second poll, passes its readiness to
/// no clone, and takes 10 ms a call.
pub struct StrictService<R, T> {
    polls: u8,
    is_broken: bool,
    seen: Seen,
    answer: Answer<R, T>,
}

debug_fields!(StrictService<R, T>, is_broken);

impl<R, T> Clone for StrictService<R, T> {
    fn clone(&self) -> Self {
        Self {
            polls: 0,
            seen: self.seen.clone(),
            ..*self
        }
    }
}

impl<R, T: Send + 'static> Service<R> for StrictService<R, T> {
    type Response = T;
    type Error = Error;
    type Future = BoxFuture<'static, Result<T, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.is_broken {
            return Poll::Ready(Err(Error::new("out of order")));
        }
        self.polls = self.polls.saturating_add(1);
        if self.polls < 2 {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let was_ready = std::mem::take(&mut self.polls) >= 2;
        let seen = self.seen.clone();
        if !was_ready {
            lock(&seen).push_str(UNREADY);
        }
        let answer = (self.answer)(request, &mut lock(&seen));
        async move {
            let _in_flight = seen;
            sleep(Duration::from_millis(10)).await;
            answer
        }
        .boxed()
    }
}

/// Calls a service whose inner one is broken. Says whether it succeeded all the same.
async fn answers_without_its_inner_service<R>(
    service: impl Subject<R>,
    seen: &Seen,
    request: Request<R>,
) -> bool {
    let call = service.oneshot(request(Address::new("test", "1"), NAMES[0]));
    let result = timeout(HANG, call).await;
    let error = result.expect("it hangs on a broken inner service").err();
    if let Some(error) = &error {
        let rule = "it hides why its inner service is not ready";
        assert!(
            format!("{error:?}").contains("out of order"),
            "{rule}: {error:?}"
        );
    }
    sleep(SETTLE).await;
    assert!(lock(seen).is_empty(), "{UNREADY}");
    error.is_none()
}

const UNREADY: &str = "it called a service that was not ready";
const NAMES: [&str; 3] = ["alpha", "bravo", "charlie"];

/// Runs three calls in one chat, and drops the victim's at one of its waits. Says whether that call
/// ended before it came to that wait.
async fn survives_a_drop<R: Send + 'static>(
    service: impl Subject<R>,
    seen: &Seen,
    request: Request<R>,
    victim: &str,
    waits: usize,
) -> bool {
    let calls = NAMES.map(|name| {
        let drop_at = (name == victim).then_some(waits);
        tokio::spawn(call(
            service.clone(),
            request(Address::new("test", "1"), name),
            drop_at,
        ))
    });
    let has_ended = !join(calls).await.contains(&false);
    call(service, request(Address::new("test", "1"), "delta"), None).await;
    // An inbox's worker has yet to finish.
    sleep(SETTLE).await;

    let texts = lock(seen).clone();
    let context = format!("{victim} dropped at wait {waits}: {texts}");
    assert!(!texts.contains(UNREADY), "{context}");
    for name in NAMES.into_iter().chain(["delta"]) {
        let may_be_lost = name == victim && !has_ended;
        assert!(
            may_be_lost || texts.contains(name),
            "it lost {name}; {context}"
        );
    }
    let rule = "the layer still holds a service or a call";
    assert_eq!(Arc::strong_count(seen), 1, "{rule}; {context}");
    has_ended
}

const CROWD: usize = 300;

/// Serves new chats all at once, drops some of their calls, and lets the chats go idle.
async fn serve_a_crowd<R: Send + 'static>(
    service: &impl Subject<R>,
    seen: &Seen,
    request: Request<R>,
    round: usize,
) {
    let from = |chat: usize| request(Address::new("test", format!("{round}:{chat:03}")), "alpha");
    let calls = (0..CROWD).map(|chat| {
        let drop_at = (chat % 3 == 0).then_some(chat % 8);
        tokio::spawn(call(service.clone(), from(chat), drop_at))
    });
    join(calls).await;
    sleep(3 * HANG).await;
    // Some layers tidy up only when they are called.
    call(service.clone(), from(CROWD), None).await;
    sleep(SETTLE).await;
    *lock(seen) = String::new();
}

/// Makes a call that must succeed, unless it is dropped where it waits for the time numbered
/// `drop_at`. One such place is before its future is first polled. Says whether it ended.
async fn call<R>(mut service: impl Subject<R>, request: R, mut drop_at: Option<usize>) -> bool {
    let mut call = Box::pin(async move {
        let future = service
            .ready()
            .await
            .expect("it is not ready")
            .call(request);
        drop(service);
        yield_now().await;
        future.await.expect("a call failed");
    });
    let ended = poll_fn(|cx| match (call.as_mut().poll(cx), drop_at) {
        (Poll::Ready(()), _) => Poll::Ready(true),
        (Poll::Pending, Some(0)) => Poll::Ready(false),
        (Poll::Pending, left) => {
            drop_at = left.map(|left| left - 1);
            Poll::Pending
        }
    });
    let ended = timeout(HANG, ended).await;
    ended.expect("a call hangs, perhaps on a reservation that was not given back")
}

/// Waits for the calls, and passes on the message of one that panicked.
async fn join(calls: impl IntoIterator<Item = JoinHandle<bool>>) -> Vec<bool> {
    let results = join_all(calls).await.into_iter();
    results
        .map(|result| result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
        .collect()
}
