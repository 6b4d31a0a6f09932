//! When an inbox's worker starts, and what it does with an inner service that cannot get ready.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use futures::future::{Ready, ok};
use tokio::time::sleep;
use tower::{Layer, Service, ServiceExt};
use tower_reply::{
    BoxError, DebounceLayer, Error, Inbound, InboxLayer, Outcome, QueueLayer,
    inbox::{InboxStore, MemoryInbox},
    message::{BoxBot, BoxSink, Outbound, Receipt},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

/// Fails to get ready during an outage, and that instance stays broken.
#[derive(Clone, Default)]
struct Fragile {
    outage: Arc<AtomicBool>,
    is_broken: bool,
    handled: Arc<Mutex<Vec<String>>>,
}

impl Service<Inbound> for Fragile {
    type Response = Outcome;
    type Error = BoxError;
    type Future = Ready<Result<Outcome, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        assert!(!self.is_broken, "it was polled again after it had failed");
        self.is_broken = self.outage.load(SeqCst);
        Poll::Ready(match self.is_broken {
            true => Err("the worker has gone".into()),
            false => Ok(()),
        })
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let lines = message.text().lines().map(str::to_owned);
        self.handled.lock().unwrap().extend(lines);
        ok(Outcome::Answered)
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_cannot_get_ready_only_delays_the_backlog() {
    let stacks: [fn(Fragile) -> BoxBot; 3] = [
        BoxBot::new,
        |inner| BoxBot::new(QueueLayer::default().layer(inner)),
        |inner| BoxBot::new(DebounceLayer::default().layer(inner)),
    ];
    for stack in stacks {
        let (store, inner) = (MemoryInbox::default(), Fragile::default());
        inner.outage.store(true, SeqCst);
        let inbox = InboxLayer::new(store.clone(), "bot").with_max_tries(1);
        let bot = inbox.layer(stack(inner.clone()));
        for text in ["a", "b", "/status"] {
            bot.clone().oneshot(message(text)).await.unwrap();
        }
        sleep(secs(600)).await;
        assert_eq!(store.backlog().await.unwrap().dead_letters, 0);

        inner.outage.store(false, SeqCst);
        sleep(secs(10)).await;
        assert_eq!(store.backlog().await.unwrap(), Default::default());
        let mut handled = inner.handled.lock().unwrap().clone();
        // A command may overtake.
        handled.sort_by_key(|text| text.starts_with('/'));
        assert_eq!(handled, ["a", "b", "/status"]);
    }
}

/// A sink whose `poll_ready` fails during the outage.
#[derive(Clone)]
struct UnreadySink(BoxSink, Arc<AtomicBool>);

impl Service<Outbound> for UnreadySink {
    type Response = Receipt;
    type Error = Error;
    type Future = <BoxSink as Service<Outbound>>::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        match self.1.load(SeqCst) {
            true => Poll::Ready(Err(Error::new("the worker has gone"))),
            false => self.0.poll_ready(cx),
        }
    }

    fn call(&mut self, request: Outbound) -> Self::Future {
        self.0.call(request)
    }
}

/// Says `a` while the sink cannot get ready for 20 s.
async fn say_to_an_unready_sink(model: &ScriptedModel) -> (World, RecordingSink) {
    let (sink, outage) = (RecordingSink::new(), Arc::new(AtomicBool::new(true)));
    let world = World::new(
        model,
        &UnreadySink(BoxSink::new(sink.clone()), outage.clone()),
    );
    let process = world.start();
    process.say("a").await;
    sleep(secs(20)).await;
    outage.store(false, SeqCst);
    world.settle().await;
    (world, sink)
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_cannot_get_ready_only_delays_the_reply() {
    let (world, sink) = say_to_an_unready_sink(&three_pieces()).await;
    assert_eq!(world.dead_letters().await, []);
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 3"]);
    assert_eq!(world.history().await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_cannot_get_ready_does_not_repeat_an_effect() {
    let model = ScriptedModel::from_fn(|prompt| {
        prompt.turn().mark_effect();
        Script::new().text("booked")
    });
    let (world, _) = say_to_an_unready_sink(&model).await;
    assert_eq!((model.calls(), world.dead_letters().await.len()), (1, 1));
}

async fn leave_a_backlog(world: &World) {
    let process = world.start();
    process.say("a").await;
    process.crash_after(100).await;
    sleep(secs(60)).await;
}

#[tokio::test(start_paused = true)]
async fn a_stack_that_is_built_and_dropped_takes_no_message() {
    let (model, sink) = (three_pieces(), RecordingSink::new());
    let world = World::new(&model, &sink);
    leave_a_backlog(&world).await;
    drop(world.start());
    sleep(secs(60)).await;
    assert_eq!(model.calls(), 0);
}

#[test]
fn a_stack_that_is_built_outside_a_runtime_starts_when_it_is_used() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let sink = runtime.block_on(async { RecordingSink::new() });
    let world = World::new(&three_pieces(), &sink);
    runtime.block_on(leave_a_backlog(&world));
    let process = world.start();
    runtime.block_on(async {
        process.say("b").await;
        world.settle().await;
    });
    assert_eq!(sink.texts(), ["a+b 1", "a+b 2", "a+b 3"]);
}
