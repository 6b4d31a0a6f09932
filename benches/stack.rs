//! The cost of the layers themselves: a message through the whole stack, dedupe, and directives.

use std::{
    future::ready,
    hint::black_box,
    time::{Duration, Instant},
};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use tokio::runtime::Builder;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_reply::{
    Address, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer, Delivery,
    DirectiveLayer, Error, HumanDelayLayer, Inbound, LlmService, Outbound, Outcome,
    PerRequestRetryLayer, Prompt, QueueLayer, Receipt, Receipts, Reply, SessionLayer,
    dedupe::{DedupeCache, DedupeKey},
    directive::Parser,
    failover::{FailoverLayer, Profile},
    markup::Format,
    message::BoxBot,
};

const QUESTION: &str = "How much is the room for two nights, and is breakfast included?";
const ANSWER: &str = "The room is 1,200 baht a night, and breakfast is included.";
const CHATS: usize = 100;

fn instant_model() -> impl LlmService {
    ServiceBuilder::new()
        .layer(FailoverLayer::new([Profile::api_key("a", "key")]))
        .layer(PerRequestRetryLayer::llm())
        .service_fn(|_: Prompt| ready(Ok::<_, Error>(Reply::text(ANSWER))))
}

fn instant_sink()
-> impl Service<Delivery, Response = Receipts, Error = Error, Future: Send> + Clone + Send + Sync {
    ServiceBuilder::new()
        .layer(ChunkLayer::new(Format::markdown()))
        .layer(HumanDelayLayer::off())
        .layer(PerRequestRetryLayer::telegram())
        .service_fn(|_: Outbound| ready(Ok::<_, Error>(Receipt::default())))
}

/// Dedupe, debounce, directive, failover, chunk, human delay and retry, joined by Deliver.
fn seven_layers() -> BoxBot {
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::default())
        .layer(DebounceLayer::new(Duration::ZERO))
        .layer(DirectiveLayer::default())
        .layer(DeliverLayer::new(instant_sink()).with_typing(None))
        .map_request(|message: Inbound| {
            Prompt::user(message.text()).with_turn(message.turn().clone())
        })
        .service(instant_model());
    BoxBot::new(bot)
}

/// Those and the queue, typing, commands, and a history of ten exchanges.
fn every_layer() -> BoxBot {
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::default())
        .layer(DebounceLayer::new(Duration::ZERO))
        .layer(DirectiveLayer::default())
        .layer(QueueLayer::default())
        .layer(DeliverLayer::new(instant_sink()))
        .layer(CommandLayer::default())
        .layer(SessionLayer::default().with_max_exchanges(10))
        .service(instant_model());
    BoxBot::new(bot)
}

fn stack(criterion: &mut Criterion) {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let chats: Vec<_> = (0..CHATS)
        .map(|chat| Address::new("bench", chat.to_string()))
        .collect();
    let mut group = criterion.benchmark_group("stack");
    group.throughput(Throughput::Elements(1));
    for (name, mut bot) in [
        ("seven layers", seven_layers()),
        ("every layer", every_layer()),
    ] {
        let mut sent = 0;
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|messages| {
                runtime.block_on(async {
                    let start = Instant::now();
                    for _ in 0..messages {
                        sent += 1;
                        let message = Inbound::new(chats[sent % CHATS].clone(), "ann", QUESTION);
                        let call = bot
                            .ready()
                            .await
                            .unwrap()
                            .call(message.with_id(sent.to_string()));
                        assert_eq!(call.await.unwrap(), Outcome::Answered);
                    }
                    start.elapsed()
                })
            });
        });
    }
}

fn dedupe(criterion: &mut Criterion) {
    let key = |id: u32| {
        let id = id.to_string();
        DedupeKey::from_fields([
            Some("telegram"),
            None,
            None,
            Some("123456789"),
            None,
            Some(&*id),
            None,
        ])
    };
    // Four times what the table holds, so each key has been forgotten when it comes round again.
    let keys: Vec<_> = (0..20_000).map(key).collect();
    let (mut keys, mut cache, now) = (keys.iter().cycle(), DedupeCache::default(), Instant::now());
    let mut group = criterion.benchmark_group("dedupe");
    group.throughput(Throughput::Elements(1));
    group.bench_function("new key in a full table", |bencher| {
        bencher.iter(|| assert!(cache.insert(keys.next().unwrap().clone(), now)));
    });
    group.bench_function("claim and commit", |bencher| {
        bencher.iter(|| {
            let key = keys.next().unwrap();
            assert!(cache.claim(key.clone(), now));
            cache.commit(key.clone(), now);
        });
    });
}

fn directives(criterion: &mut Criterion) {
    let parser = Parser::new();
    let mut group = criterion.benchmark_group("directives");
    group.throughput(Throughput::Elements(1));
    for (name, text) in [
        ("none", QUESTION.to_owned()),
        ("one at the start", format!("/think high {QUESTION}")),
        ("one further in", format!("{QUESTION} /think high")),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| parser.parse(black_box(&text), Some("mybot")));
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(2));
    targets = stack, dedupe, directives
}
criterion_main!(benches);
