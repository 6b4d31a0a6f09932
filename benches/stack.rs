//! The cost of the layers themselves: a message through the whole stack, dedupe, and directives.

mod support;

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use tokio::runtime::Builder;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_reply::{
    Address, DebounceLayer, DedupeLayer, DeliverLayer, DirectiveLayer, Inbound, Outcome, Prompt,
    Reply,
    dedupe::{DedupeCache, DedupeKey},
    directive::Parser,
    message::BoxBot,
};

use self::support::{ANSWER, QUESTION, every_layer, model, sink};

const CHATS: usize = 100;

/// Dedupe, debounce, directive, failover, chunk, human delay and retry, joined by Deliver.
fn seven_layers() -> BoxBot {
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::default())
        .layer(DebounceLayer::new(Duration::ZERO))
        .layer(DirectiveLayer::default())
        .layer(DeliverLayer::new(sink()).with_typing(None))
        .map_request(|message: Inbound| {
            Prompt::user(message.text()).with_turn(message.turn().clone())
        })
        .service(model(|| Reply::text(ANSWER)));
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
        ("every layer", every_layer(|| Reply::text(ANSWER))),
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
    // The first two are the texts that OpenClaw is measured on.
    for (name, text) in [
        ("none", "Could you check why the deploy failed last night?"),
        ("one", "/think high Could you check why the deploy failed?"),
        (
            "one at the end",
            "Could you check why the deploy failed? /think high",
        ),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| parser.parse(black_box(text), Some("mybot")));
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(2));
    targets = stack, dedupe, directives
}
criterion_main!(benches);
