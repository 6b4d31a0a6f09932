//! Two replicas of the whole stack, with everything going wrong at once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use futures::future::join_all;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, Inbound, Outbound, PerRequestRetryLayer, Prompt, QueueLayer, Receipt,
    message::{IdempotencyKey, SendError, SendErrorKind},
    testing::{Script, ScriptedModel},
};

use crate::support::*;

const CHATS: usize = 4;
const MESSAGES: usize = 12;
const PIECES: usize = 3;

#[derive(Default)]
struct Seen {
    arrived: Vec<(IdempotencyKey, String)>,
    /// Requests that arrived and were answered with a timeout.
    unconfirmed: usize,
}

type Platform = Arc<Mutex<BTreeMap<String, Seen>>>;

/// What the runs went through, to prove that they went through it.
#[derive(Debug, Default)]
struct Tally {
    answered: usize,
    merged: usize,
    cut_short: usize,
    dead: usize,
    doubled: usize,
}

fn millis(random: &mut Rng, below: u64) -> Duration {
    Duration::from_millis(random.u64(..below))
}

/// Each piece reads `QUESTIONS CALL NUMBER`.
fn model(seed: u64) -> ScriptedModel {
    let state = Mutex::new((Rng::with_seed(seed), 0));
    ScriptedModel::from_fn(move |prompt: &Prompt| {
        let (random, calls) = &mut *state.lock().unwrap();
        *calls += 1;
        let questions = prompt.last_user_text().replace('\n', "+");
        (0..PIECES).fold(Script::new(), |script, number| {
            let script = script.pause(millis(random, 1_500));
            match random.u8(..25) {
                0 => script.fail("the stream broke"),
                _ => script.text(format!("{questions} call{calls} {number}\n\n")),
            }
        })
    })
}

fn sink(seed: u64, platform: &Platform) -> impl tower_reply::ChannelSink + use<> {
    let (random, platform) = (Arc::new(Mutex::new(Rng::with_seed(seed))), platform.clone());
    let send = service_fn(move |piece: Outbound| {
        let (random, mut platform) = (&mut *random.lock().unwrap(), platform.lock().unwrap());
        let seen = platform.entry(piece.address().chat().into()).or_default();
        let result = match random.u8(..40) {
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
            result
        }
    });
    let retry = PerRequestRetryLayer::telegram()
        .with_max_attempts(2)
        .with_seed(seed);
    retry.with_max_wait(Some(secs(10))).layer(send)
}

async fn simulate(seed: u64, tally: &mut Tally) {
    let (mut random, platform) = (Rng::with_seed(seed), Platform::default());
    let mut world = World::new(&model(seed), &sink(seed, &platform));
    if seed.is_multiple_of(2) {
        world.queue = || QueueLayer::default().with_max_depth(1).with_max_turns(3);
    }
    let start = |random: &mut Rng| {
        let process = world.start_seeded(random.u64(..));
        process.link.fail(0.03);
        process
    };
    let replicas = RefCell::new([start(&mut random), start(&mut random)]);

    let talk = async |chat: usize, mut random: Rng| {
        // The platform's ids do not follow the order of arrival.
        let mut ids: Vec<usize> = (0..MESSAGES).collect();
        random.shuffle(&mut ids);
        for number in 0..MESSAGES {
            let longest_pause = if random.bool() { 400 } else { 15_000 };
            sleep(millis(&mut random, longest_pause)).await;
            let repeat = random.bool().then(|| random.usize(..=number));
            for number in [number].into_iter().chain(repeat) {
                loop {
                    let address = Address::new("test", chat.to_string());
                    let message = Inbound::new(address, "ann", format!("m{number}"));
                    let bot = replicas.borrow()[random.usize(..2)].bot.clone();
                    if bot
                        .oneshot(message.with_id(ids[number].to_string()))
                        .await
                        .is_ok()
                    {
                        break;
                    }
                }
            }
        }
    };
    let talks: Vec<_> = (0..CHATS).map(|chat| talk(chat, random.fork())).collect();
    let crashes = random.usize(2..8);
    let crash = async {
        for _ in 0..crashes {
            sleep(millis(&mut random, 20_000)).await;
            let replica = &mut replicas.borrow_mut()[random.usize(..2)];
            replica.inbox.abort();
            *replica = start(&mut random);
        }
    };
    tokio::join!(join_all(talks), crash);
    world.settle().await;

    let letters = world.dead_letters().await;
    let letters: Vec<_> = letters
        .iter()
        .map(|letter| letter.to_inbound().unwrap())
        .collect();
    for chat in (0..CHATS).map(|chat| chat.to_string()) {
        let own = letters
            .iter()
            .filter(|letter| letter.address().chat() == chat);
        let dead: Vec<_> = own.map(|letter| letter.text().replace('\n', "+")).collect();
        let seen = platform.lock().unwrap().remove(&chat).unwrap();
        judge(
            &format!("seed {seed}, chat {chat}"),
            seen,
            &dead,
            crashes,
            tally,
        );
    }
}

fn judge(run: &str, seen: Seen, dead: &[String], crashes: usize, tally: &mut Tally) {
    let mut pieces = seen.arrived.clone();
    pieces.dedup();
    let texts: Vec<&str> = pieces.iter().map(|(_, text)| &**text).collect();
    let context = format!("{run}: {texts:#?}, dead: {dead:?}");
    let keys: HashSet<_> = pieces.iter().map(|(key, _)| key).collect();
    assert_eq!(keys.len(), pieces.len(), "a key came back later; {context}");
    let doubled = seen.arrived.len() - pieces.len();
    assert!(doubled <= crashes + seen.unconfirmed, "{context}");
    tally.doubled += doubled;
    tally.dead += dead.len();

    // Every message has one place in the chat, in order: a reply, or a notice and a dead letter.
    let (mut texts, mut dead) = (texts.into_iter().peekable(), dead.iter().peekable());
    let mut questions = Vec::new();
    while let Some(first) = texts.next() {
        if first == FAILED {
            let letter = dead.next().unwrap_or_else(|| panic!("{context}"));
            questions.extend(letter.split('+'));
            continue;
        }
        let reply = first
            .strip_suffix(" 0")
            .unwrap_or_else(|| panic!("{context}"));
        let asked = reply.split(' ').next().unwrap();
        let is_sent = |number: &usize| texts.next_if_eq(&&*format!("{reply} {number}")).is_some();
        let sent = 1 + (1..PIECES).take_while(is_sent).count();
        if texts.next_if_eq(&CUT_SHORT).is_some() {
            dead.next_if(|letter| *letter == asked);
            tally.cut_short += 1;
        } else {
            assert_eq!(sent, PIECES, "{context}");
            tally.answered += 1;
        }
        tally.merged += asked.matches('+').count();
        questions.extend(asked.split('+'));
    }
    let expected: Vec<_> = (0..MESSAGES).map(|number| format!("m{number}")).collect();
    assert_eq!(questions, expected, "{context}");
    assert_eq!(dead.next(), None, "{context}");
}

#[test]
fn every_acknowledged_message_is_answered_or_a_dead_letter_in_order_and_once() {
    let mut tally = Tally::default();
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(simulate(seed, &mut tally));
    }
    println!("{tally:?}");
    let counts = [
        tally.answered,
        tally.merged,
        tally.cut_short,
        tally.dead,
        tally.doubled,
    ];
    assert!(counts.iter().all(|count| *count >= 20), "{tally:?}");
}
