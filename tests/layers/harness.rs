//! What every layer promises: it calls only what it polled ready, it reports a service that cannot
//! become ready, a dropped call harms no other and leaves nothing behind, and its memory is bounded.

use std::{
    any::Any,
    fmt::Debug,
    future::poll_fn,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use tokio::{
    task::yield_now,
    time::{sleep, timeout},
};
use tower::{Layer, Service, ServiceExt, limit::ConcurrencyLimit};
use tower_reply::{Address, Error, Outcome};

use crate::support::*;

type Seen = Arc<Mutex<String>>;
type Request<R> = fn(Address, &str) -> R;
type Answer<R, T> = fn(R, &mut String) -> Result<T, Error>;

/// Checks the whole contract. `request` makes a request that holds a name, and `answer` is the inner
/// service, which notes the names that reach it.
pub fn check<L, R, Inner, T>(layer: impl Fn() -> L, request: Request<R>, answer: Answer<Inner, T>)
where
    L: Layer<ConcurrencyLimit<Strict<Inner, T>>, Service: Subject<R>>,
    R: Send + 'static,
{
    let build = |is_broken| {
        let (seen, layer) = (Seen::default(), layer());
        let strict = Strict {
            askings: 0,
            is_broken,
            seen: seen.clone(),
            answer,
        };
        // With one permit, a reservation that is never given back hangs the other calls.
        let service = layer.layer(ConcurrencyLimit::new(strict, 1));
        (layer, service, seen)
    };
    let runtime = paused_runtime();
    let _entered = runtime.enter();

    let (_, service, seen) = build(true);
    runtime.block_on(reports_a_broken_service(service, &seen, request));

    for victim in NAMES {
        for waits in 0.. {
            let (_layer, service, seen) = build(false);
            if runtime.block_on(survives_a_drop(service, &seen, request, victim, waits)) {
                break;
            }
        }
    }

    let (_, service, seen) = build(false);
    let growth = [0, 1, 2].map(|round| {
        let crowd = serve_a_crowd(&service, &seen, request, round);
        allocation_counter::measure(|| runtime.block_on(crowd)).bytes_current
    });
    // The first two crowds size the tables. No entry is as small as this.
    assert!(growth[2] < 8 * CROWD as i64, "{growth:?}");
}

/// A layer's service.
pub trait Subject<R>:
    Service<R, Response: Any + Send, Error: Debug + Send, Future: Send> + Clone + Send + 'static
{
}

impl<S, R> Subject<R> for S where
    S: Service<R, Response: Any + Send, Error: Debug + Send, Future: Send> + Clone + Send + 'static
{
}

/// Is ready only at the second asking, passes its readiness to no clone, and takes 10 ms a call.
pub struct Strict<R, T> {
    askings: u8,
    is_broken: bool,
    seen: Seen,
    answer: Answer<R, T>,
}

impl<R, T> Clone for Strict<R, T> {
    fn clone(&self) -> Self {
        Self {
            askings: 0,
            seen: self.seen.clone(),
            ..*self
        }
    }
}

impl<R, T: Send + 'static> Service<R> for Strict<R, T> {
    type Response = T;
    type Error = Error;
    type Future = BoxFuture<'static, Result<T, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.is_broken {
            return Poll::Ready(Err(Error::new("out of order")));
        }
        self.askings = self.askings.saturating_add(1);
        if self.askings < 2 {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let was_ready = std::mem::take(&mut self.askings) >= 2;
        let seen = self.seen.clone();
        if !was_ready {
            seen.lock().unwrap().push_str("UNREADY");
        }
        let answer = (self.answer)(request, &mut seen.lock().unwrap());
        async move {
            let _in_flight = seen;
            sleep(ms(10)).await;
            answer
        }
        .boxed()
    }
}

async fn reports_a_broken_service<R>(service: impl Subject<R>, seen: &Seen, request: Request<R>) {
    let result = timeout(ms(60_000), service.oneshot(request(chat(), "alpha"))).await;
    match result.unwrap() {
        Err(error) => assert!(format!("{error:?}").contains("out of order"), "{error:?}"),
        Ok(early) => assert_eq!((&early as &dyn Any).downcast_ref(), Some(&Outcome::Stored)),
    }
    sleep(ms(10_000)).await;
    assert_eq!(*seen.lock().unwrap(), "");
}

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
        tokio::spawn(call(service.clone(), request(chat(), name), drop_at))
    });
    let has_ended = !try_join_all(calls).await.unwrap().contains(&false);
    call(service, request(chat(), "delta"), None).await;
    // An inbox's worker has yet to finish.
    sleep(ms(10_000)).await;

    let texts = seen.lock().unwrap().clone();
    let context = format!("{victim} dropped at wait {waits}: {texts}");
    assert!(!texts.contains("UNREADY"), "{context}");
    for name in NAMES.into_iter().chain(["delta"]) {
        let may_be_lost = name == victim && !has_ended;
        assert!(may_be_lost || texts.contains(name), "{context}");
    }
    // The layer is still there, and holds neither a service nor a call.
    assert_eq!(Arc::strong_count(seen), 1, "{context}");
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
    try_join_all(calls).await.unwrap();
    sleep(ms(30 * 60_000)).await;
    // Some layers tidy up only when they are called.
    call(service.clone(), from(CROWD), None).await;
    sleep(ms(10_000)).await;
    *seen.lock().unwrap() = String::new();
}

/// Makes a call that must succeed, unless it is dropped where it waits for the time numbered
/// `drop_at`. One such place is before its future is first polled. Says whether it ended.
async fn call<R>(mut service: impl Subject<R>, request: R, mut drop_at: Option<usize>) -> bool {
    let mut call = Box::pin(async move {
        let future = service.ready().await.unwrap().call(request);
        drop(service);
        yield_now().await;
        future.await.unwrap();
    });
    let ended = poll_fn(|cx| match (call.as_mut().poll(cx), drop_at) {
        (Poll::Ready(()), _) => Poll::Ready(true),
        (Poll::Pending, Some(0)) => Poll::Ready(false),
        (Poll::Pending, left) => {
            drop_at = left.map(|left| left - 1);
            Poll::Pending
        }
    });
    timeout(ms(600_000), ended).await.unwrap()
}
