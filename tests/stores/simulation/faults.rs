//! The model, the platform and the store, and how each of them fails.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use fastrand::Rng;
use http_body_util::Full;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Error, FailoverLayer, Outbound, PerRequestRetryLayer, Prompt, Receipt,
    channel::{Channel, telegram::Telegram},
    failover::{MemoryHealthStore, Profile},
    message::{ErrorClass, IdempotencyKey, LlmError, ModelRef, SendError, SendErrorKind},
    testing::{Script, ScriptedModel},
};

use super::PIECES;
use crate::support::{Flaky, secs, unreachable};

/// The times at which each part is wholly down, while people are writing.
#[derive(Clone)]
pub struct Outages {
    models: Range<Instant>,
    /// A proxy answers in the platform's place.
    proxy: Range<Instant>,
    store: Range<Instant>,
}

impl Outages {
    pub fn new(random: &mut Rng) -> Self {
        let [models, proxy, store] = [150_000, 30_000, 25_000].map(|longest| {
            let start = Instant::now() + millis(random, 50_000);
            start..start + millis(random, longest)
        });
        Self {
            models,
            proxy,
            store,
        }
    }
}

/// What the crate's Telegram sink makes of a proxy's page.
async fn through_proxy(piece: Outbound, status: u16) -> Result<Receipt, Error> {
    let proxy = service_fn(move |_| async move {
        let page = Full::new(Bytes::from("<html><h1>Access denied</h1></html>"));
        Ok::<_, Infallible>(http::Response::builder().status(status).body(page).unwrap())
    });
    let telegram = Telegram::new(proxy, "1:token").unwrap();
    let telegram = telegram.with_base_url("http://127.0.0.1:1/").unwrap();
    Channel::sink(&telegram).oneshot(piece).await
}

#[derive(Default)]
pub struct Seen {
    pub arrived: Vec<(IdempotencyKey, String)>,
    /// Requests that arrived and were answered with a timeout.
    pub unconfirmed: usize,
    /// Requests that a proxy answered.
    pub pages: usize,
}

pub type Platform = Arc<Mutex<BTreeMap<String, Seen>>>;

pub fn millis(random: &mut Rng, below: u64) -> Duration {
    Duration::from_millis(random.u64(..below))
}

/// Each piece reads `QUESTIONS MODEL/CALL NUMBER`.
pub fn model(seed: u64, outages: &Outages, may_break_off: bool) -> ScriptedModel {
    let outage = outages.models.clone();
    let state = Mutex::new((Rng::with_seed(seed), 0));
    ScriptedModel::from_fn(move |prompt: &Prompt| {
        let (random, calls) = &mut *state.lock().unwrap();
        *calls += 1;
        let questions = prompt.last_user_text().replace('\n', "+");
        let model = prompt.target().unwrap().model().model();
        if random.u8(..8) == 0 || outage.contains(&Instant::now()) {
            let class = [
                ErrorClass::RateLimit,
                ErrorClass::Overloaded,
                ErrorClass::Auth,
            ];
            return Script::new().fail(LlmError::new(class[random.usize(..3)], "refused"));
        }
        (0..PIECES).fold(Script::new(), |script, number| {
            let script = script.pause(millis(random, 1_500));
            match random.u8(..25) {
                0 if number == 0 || may_break_off => {
                    script.fail(LlmError::new(ErrorClass::Timeout, "the stream broke"))
                }
                _ => script.text(format!("{questions} {model}/{calls} {number}\n\n")),
            }
        })
    })
}

pub fn unreliable<S>(store: &S, outages: &Outages, random: &mut Rng) -> Flaky<S>
where
    S: Clone + Send + Sync + 'static,
{
    let link = Flaky::new(store, random.u64(..));
    link.fail(0.03);
    link.pause_during(outages.store.clone());
    link
}

/// Each process has a layer of its own, and they share the health of the profiles.
pub fn failover(health: Flaky<MemoryHealthStore>) -> FailoverLayer {
    let profile = |(provider, id)| Profile::api_key(id, id).with_provider(provider);
    FailoverLayer::new([("p", "a"), ("p", "b"), ("q", "c")].map(profile))
        .with_model(ModelRef::new("p", "main"))
        .with_fallbacks([ModelRef::new("q", "backup")])
        .with_cooldown([secs(5), secs(20)])
        .with_store(health)
}

pub fn sink(
    seed: u64,
    outages: &Outages,
    platform: &Platform,
) -> impl tower_reply::ChannelSink + use<> {
    let proxy = outages.proxy.clone();
    let (random, platform) = (Arc::new(Mutex::new(Rng::with_seed(seed))), platform.clone());
    let send = service_fn(move |piece: Outbound| {
        let (random, mut platform) = (&mut *random.lock().unwrap(), platform.lock().unwrap());
        let seen = platform.entry(piece.address().chat().into()).or_default();
        let page = [302, 400, 401, 403, 407][random.usize(..5)];
        let page = proxy.contains(&Instant::now()).then_some(page);
        seen.pages += usize::from(page.is_some());
        let result = match random.u8(..40) {
            _ if page.is_some() => Ok(Receipt::default()),
            0 => Err(SendError::rate_limited(secs(40))),
            1..3 => Err(SendError::rate_limited(secs(1))),
            3..8 => Err(unreachable()),
            roll => {
                let text = piece.text().unwrap().to_owned();
                seen.arrived.push((piece.idempotency_key(), text));
                seen.unconfirmed += usize::from(roll == 8);
                let timeout = SendError::new(SendErrorKind::Timeout, "no answer");
                if roll == 8 {
                    Err(timeout)
                } else {
                    Ok(Receipt::default())
                }
            }
        };
        let latency = millis(random, 400);
        async move {
            sleep(latency).await;
            match page {
                Some(status) => through_proxy(piece, status).await,
                None => result.map_err(Error::new),
            }
        }
    });
    let retry = PerRequestRetryLayer::telegram()
        .with_max_attempts(2)
        .with_seed(seed);
    retry.with_max_wait(Some(secs(10))).layer(send)
}
