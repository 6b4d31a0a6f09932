//! What every layer promises: it calls only what it polled ready, a dropped call harms no other and
//! leaves nothing behind, and clones share their state.

use std::{
    fmt::Debug,
    future::poll_fn,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::{sleep, timeout};
use tower::{Layer, Service, ServiceExt, limit::ConcurrencyLimit};
use tower_reply::{
    AccessLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer, Delivery, DirectiveLayer,
    Error, HumanDelayLayer, Inbound, MentionLayer, Outbound, Outcome, PerRequestRetryLayer, Prompt,
    QueueLayer, Receipt, Reply,
    chunk::Streaming,
    markup::Format,
    message::{Action, PieceKind, Text},
    queue::QueueMode,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::{dedupe::SlowStore, handler::Handler, support::*};

type Seen = Arc<Mutex<String>>;

/// Is ready only at the second asking, passes its readiness to no clone, and takes 10 ms a call.
struct Strict<R, T> {
    askings: u8,
    seen: Seen,
    answer: fn(R, &mut String) -> Result<T, Error>,
}

impl<R, T> Clone for Strict<R, T> {
    fn clone(&self) -> Self {
        Self {
            askings: 0,
            seen: self.seen.clone(),
            answer: self.answer,
        }
    }
}

impl<R, T: Send + 'static> Service<R> for Strict<R, T> {
    type Response = T;
    type Error = Error;
    type Future = BoxFuture<'static, Result<T, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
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

/// Drops `call` where it waits for the time numbered `waits`. Says whether it ended before that.
async fn drop_at(waits: usize, call: impl Future) -> bool {
    let (mut call, mut left) = (Box::pin(call), waits);
    poll_fn(|cx| match call.as_mut().poll(cx) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending if left == 0 => Poll::Ready(false),
        Poll::Pending => {
            left -= 1;
            Poll::Pending
        }
    })
    .await
}

/// Runs three calls in one chat, and drops each in turn at each of its waits. The inner service has
/// one permit, so a reservation that is never given back hangs the others.
async fn check<L, R, Inner, T>(
    layer: impl Fn() -> L,
    request: fn(&str) -> R,
    answer: fn(Inner, &mut String) -> Result<T, Error>,
) where
    L: Layer<ConcurrencyLimit<Strict<Inner, T>>>,
    L::Service:
        Service<R, Response: Send, Error: Debug + Send, Future: Send> + Clone + Send + 'static,
    R: Send + 'static,
{
    let names = ["alpha", "bravo", "charlie"];
    for victim in names {
        for waits in 0.. {
            let (seen, layer) = (Seen::default(), layer());
            let strict = Strict {
                askings: 0,
                seen: seen.clone(),
                answer,
            };
            let service = layer.layer(ConcurrencyLimit::new(strict, 1));
            let calls = names.map(|name| {
                let call = service.clone().oneshot(request(name));
                tokio::spawn(async move {
                    if name == victim {
                        return drop_at(waits, call).await;
                    }
                    timeout(ms(60_000), call).await.unwrap().unwrap();
                    true
                })
            });
            let ended = futures::future::try_join_all(calls).await.unwrap();
            timeout(ms(60_000), service.oneshot(request("delta")))
                .await
                .unwrap()
                .unwrap();

            let texts = seen.lock().unwrap().clone();
            let context = format!("{victim} dropped at wait {waits}: {texts}");
            assert!(!texts.contains("UNREADY"), "{context}");
            for name in names.into_iter().chain(["delta"]) {
                assert!(name == victim || texts.contains(name), "{context}");
            }
            // The layer is still there, and holds neither a service nor a call.
            assert_eq!(Arc::strong_count(&seen), 1, "{context}");
            if !ended.contains(&false) {
                assert!(waits > 1 && texts.contains(victim), "{context}");
                break;
            }
        }
    }
}

fn message(name: &str) -> Inbound {
    direct(name).with_id(name)
}

fn block(name: &str) -> Outbound {
    Outbound::new(chat(), Action::Text(Text::new(name))).with_position(PieceKind::Block, 1)
}

fn admitted(message: Inbound, seen: &mut String) -> Result<Outcome, Error> {
    seen.push_str(message.text());
    Ok(Outcome::Answered)
}

fn replied(message: Inbound, seen: &mut String) -> Result<Reply, Error> {
    admitted(message, seen).map(|_| Reply::text("a\n\nb"))
}

fn sent(piece: Outbound, seen: &mut String) -> Result<Receipt, Error> {
    seen.extend(piece.text());
    Ok(Receipt::new("1"))
}

#[tokio::test(start_paused = true)]
async fn the_layers_that_only_look_keep_the_contract() {
    check(|| AccessLayer::new().with_allowed(["*"]), message, admitted).await;
    check(MentionLayer::default, message, admitted).await;
    check(DirectiveLayer::default, message, admitted).await;
    check(CommandLayer::default, message, replied).await;
}

#[tokio::test(start_paused = true)]
async fn dedupe_keeps_the_contract() {
    check(DedupeLayer::default, message, admitted).await;
    check(
        || DedupeLayer::default().with_store(SlowStore::seeded(1)),
        message,
        admitted,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn debounce_keeps_the_contract() {
    check(DebounceLayer::default, message, admitted).await;
    check(|| DebounceLayer::new(ms(0)), message, admitted).await;
    check(
        DebounceLayer::default,
        |name| message(&format!("/status {name}")),
        admitted,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn queue_keeps_the_contract() {
    check(QueueLayer::default, message, admitted).await;
    check(|| QueueLayer::new(QueueMode::Followup), message, admitted).await;
}

#[tokio::test(start_paused = true)]
async fn deliver_keeps_the_contract() {
    let sink = || by_paragraph(Format::plain()).layer(RecordingSink::new().with_latency(ms(5)));
    check(|| DeliverLayer::new(sink()), message, replied).await;
}

#[tokio::test(start_paused = true)]
async fn deliver_keeps_the_contract_with_its_sink() {
    let layer = || {
        tower::layer::layer_fn(|sink| {
            let echo =
                |message: Inbound| async move { Ok::<_, Error>(Reply::text(message.text())) };
            DeliverLayer::new(by_paragraph(Format::plain()).layer(sink))
                .layer(tower::service_fn(echo))
        })
    };
    check(layer, message, sent).await;
}

#[tokio::test(start_paused = true)]
async fn session_keeps_the_contract() {
    check(bare_sessions, message, |prompt: Prompt, seen| {
        seen.push_str(&prompt.last_user_text());
        Ok(Reply::text("ok"))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn chunk_keeps_the_contract() {
    let streamed = |name: &str| {
        let script = Script::new().text("a\n\nb").pause(ms(1_500)).text(name);
        Delivery::new(chat(), reply(script))
    };
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        check(
            || by_paragraph(Format::discord()).with_streaming(streaming),
            streamed,
            sent,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn human_delay_keeps_the_contract() {
    check(HumanDelayLayer::natural, block, sent).await;
    check(HumanDelayLayer::off, block, sent).await;
}

#[tokio::test(start_paused = true)]
async fn retry_keeps_the_contract() {
    check(
        PerRequestRetryLayer::default,
        block,
        |piece: Outbound, seen| {
            let mark = piece.text().unwrap().to_uppercase();
            if !seen.contains(&mark) {
                seen.push_str(&mark);
                return Err(Error::new("first attempt"));
            }
            sent(piece, seen)
        },
    )
    .await;
}

/// Sends two requests, through two services that clones of `layer` made.
async fn through_two<L, S, R>(layer: L, inner: S, [first, second]: [R; 2])
where
    L: Layer<S> + Clone,
    L::Service:
        Service<R, Response: Send, Error: Debug + Send, Future: Send> + Clone + Send + 'static,
    S: Clone,
    R: Send + 'static,
{
    let (one, other) = (layer.clone().layer(inner.clone()), layer.layer(inner));
    responses([call_at(0, &one, first), call_at(1, &other, second)]).await;
}

#[tokio::test(start_paused = true)]
async fn services_of_one_layer_share_its_state() {
    let handler = Handler::taking(100);
    through_two(
        DedupeLayer::default(),
        handler.clone(),
        ["a", "a"].map(message),
    )
    .await;
    assert_eq!(handler.timeline(), ["0 a"]);

    let handler = Handler::taking(100);
    through_two(
        DebounceLayer::default(),
        handler.clone(),
        ["a", "b"].map(message),
    )
    .await;
    assert_eq!(handler.timeline(), ["501 a\nb"]);

    let handler = Handler::taking(100);
    through_two(
        QueueLayer::default(),
        handler.clone(),
        ["a", "b"].map(message),
    )
    .await;
    assert_eq!(handler.timeline(), ["0 a", "100 b"]);

    let sink = RecordingSink::new();
    through_two(
        HumanDelayLayer::custom(ms(100), ms(0)),
        sink.clone(),
        ["a", "b"].map(block),
    )
    .await;
    assert_eq!(timeline(&sink), ["100 a", "200 b"]);

    let sink = RecordingSink::new().with_failure(1, "down");
    through_two(
        PerRequestRetryLayer::default(),
        sink.clone(),
        ["a", "b"].map(block),
    )
    .await;
    assert_eq!(timeline(&sink), ["0 a", "300 a", "300 b"]);

    let (sessions, model) = (bare_sessions(), ScriptedModel::always("ok"));
    for text in ["a", "b"] {
        say(
            &answering(sessions.clone(), model.clone(), &RecordingSink::new()),
            text,
        )
        .await;
    }
    assert_eq!(last_prompt(&model), ["a", "ok", "b"]);
}
