//! Two replicas of the whole stack, with everything going wrong at once.

mod checks;
mod faults;

use std::{cell::RefCell, collections::BTreeMap, time::UNIX_EPOCH};

use fastrand::Rng;
use futures::future::join_all;
use tokio::time::sleep;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, Inbound, Outcome, QueueLayer,
    deliver::lines::FLOODED,
    failover::MemoryHealthStore,
    inbox::{DeadLetter, Entry, InboxStore},
    message::BoxLlm,
    session::SessionStore,
    store::Lease,
};

use self::{
    checks::{Stop, Tally, check_chat, check_history, numbers},
    faults::{Outages, Platform, failover, millis, model, sink, unreliable},
};
use crate::support::*;

const CHATS: usize = 4;
const MESSAGES: usize = 12;
const PIECES: usize = 3;
/// How many messages the flooder posts, and how many of them may be stored at once.
const FLOOD: usize = 60;
const SHARE: usize = 15;

#[derive(Clone, Copy, PartialEq)]
enum Faults {
    /// Outages, floods and lost requests.
    Passing,
    /// Also crashes, and streams that break after the chat has seen a part.
    All,
}

async fn simulate(seed: u64, faults: Faults, has_own_layers: bool, tally: &mut Tally) {
    let (mut random, platform) = (Rng::with_seed(seed), Platform::default());
    let outages = Outages::new(&mut random);
    let model = model(seed, &outages, faults == Faults::All);
    let mut world = World::new(&model, &sink(seed, &outages, &platform));
    world.tune = |inbox| inbox.with_shares(SHARE, SHARE);
    world.has_own_layers = has_own_layers;
    if seed.is_multiple_of(2) {
        world.queue = || QueueLayer::default().with_max_depth(1).with_max_turns(3);
    }
    let health = MemoryHealthStore::default();
    let began = tokio::time::Instant::now();
    let start = |random: &mut Rng| {
        let mut world = world.clone();
        let layer = failover(unreliable(&health, &outages, random))
            .with_wall_clock(UNIX_EPOCH + secs(1 << 30) + began.elapsed());
        world.model = BoxLlm::new(layer.layer(world.model));
        world.start_with(
            unreliable(&world.store, &outages, random),
            unreliable(&world.sessions, &outages, random),
        )
    };
    let replicas = RefCell::new([start(&mut random), start(&mut random)]);

    // Half of the chats say `/stop` once, after the message of this number.
    let stops = [(); CHATS].map(|()| random.bool().then(|| random.usize(..MESSAGES)));
    let sent_stops = RefCell::new(BTreeMap::new());
    let post = async |chat: usize, text: String, id: usize, random: &mut Rng| loop {
        let (address, sender) = (Address::new("test", chat.to_string()), chat.to_string());
        let message = Inbound::new(address, &*sender, &text).with_id(id.to_string());
        let bot = replicas.borrow()[random.usize(..2)].bot.clone();
        if let Ok(outcome) = bot.oneshot(message).await {
            break outcome;
        }
        sleep(millis(random, 200)).await;
    };
    let flood = async |mut random: Rng| {
        sleep(millis(&mut random, 40_000)).await;
        let mut kept = Vec::new();
        for number in 0..FLOOD {
            if post(CHATS, format!("m{number}"), number, &mut random).await != Outcome::Dropped {
                kept.push(number);
            }
        }
        kept
    };
    let flood = flood(random.fork());
    let talk = async |chat: usize, mut random: Rng| {
        // The platform's ids do not follow the order of arrival.
        let mut ids: Vec<usize> = (0..MESSAGES).collect();
        random.shuffle(&mut ids);
        for number in 0..MESSAGES {
            let longest_pause = if random.bool() { 400 } else { 15_000 };
            sleep(millis(&mut random, longest_pause)).await;
            let repeat = random.bool().then(|| random.usize(..=number));
            for number in [number].into_iter().chain(repeat) {
                post(chat, format!("m{number}"), ids[number], &mut random).await;
            }
            if stops[chat] == Some(number) {
                sleep(millis(&mut random, 4_000)).await;
                let (after, pending) = (number, stored_numbers(&world, chat).await);
                let stop = Stop { after, pending };
                sent_stops.borrow_mut().insert(chat.to_string(), stop);
                post(chat, "/stop".into(), MESSAGES, &mut random).await;
            }
        }
    };
    let talks: Vec<_> = (0..CHATS).map(|chat| talk(chat, random.fork())).collect();
    let crashes = if faults == Faults::All {
        random.usize(2..8)
    } else {
        0
    };
    let crash = async {
        for _ in 0..crashes {
            sleep(millis(&mut random, 20_000)).await;
            let replica = &mut replicas.borrow_mut()[random.usize(..2)];
            replica.inbox.abort();
            *replica = start(&mut random);
        }
    };
    let (kept_of_flood, ..) = tokio::join!(flood, join_all(talks), crash);
    world.settle().await;

    let letters = world.dead_letters().await;
    let letters: Vec<_> = letters
        .iter()
        .map(|letter| letter.to_inbound().unwrap())
        .collect();
    let flooder = platform.lock().unwrap().remove(&CHATS.to_string()).unwrap();
    let texts = || flooder.arrived.iter().map(|(_, text)| text);
    tally.dropped += FLOOD - kept_of_flood.len();
    tally.told_of_flood += texts().filter(|it| **it == FLOODED.default_text()).count();
    if faults == Faults::Passing {
        assert!(
            letters.is_empty(),
            "seed {seed}: {:?}",
            world.dead_letters().await
        );
        let mut first_pieces: Vec<_> = texts().filter(|text| text.ends_with(" 0")).collect();
        first_pieces.dedup();
        let answered: Vec<_> = first_pieces.iter().flat_map(|text| numbers(text)).collect();
        assert_eq!(answered, kept_of_flood, "seed {seed}");
    }
    for chat in (0..CHATS).map(|chat| chat.to_string()) {
        let own = letters
            .iter()
            .filter(|letter| letter.address().chat() == chat);
        let dead: Vec<_> = own.map(|letter| letter.text().replace('\n', "+")).collect();
        let seen = platform.lock().unwrap().remove(&chat).unwrap();
        let session = world
            .sessions
            .load(&Address::new("test", &*chat).into())
            .await;
        let history = session.unwrap().unwrap_or_default();
        let run = format!("seed {seed}, chat {chat}");
        let stop = sent_stops.borrow_mut().remove(&chat);
        let replies = check_chat(&run, seen, &dead, stop.as_ref(), crashes, tally);
        check_history(&run, &history, &replies, stop.as_ref(), tally);
    }
}

/// The numbers of the messages that the inbox holds for a chat.
async fn stored_numbers(world: &World, chat: usize) -> Vec<usize> {
    let lease = Lease::new("bot", format!(r#"["test",null,"{chat}",null]"#), 0);
    let entries = world.store.read(&lease, 0, MESSAGES).await.unwrap();
    let message = |entry: Entry| DeadLetter::new(0, "", secs(0), "", entry.message).to_inbound();
    let messages = entries.into_iter().map(|entry| message(entry).unwrap());
    messages
        .flat_map(|it| numbers(&it.text().replace('\n', "+")))
        .collect()
}

#[test]
fn every_acknowledged_message_is_answered_stopped_or_a_dead_letter_in_order_and_once() {
    let tally = simulate_all(Faults::All, false);
    assert!(tally.cut_short >= 20 && tally.dead >= 20, "{tally:?}");
    assert!(
        tally.delayed >= 20 && tally.told_of_flood >= 10,
        "{tally:?}"
    );
}

#[test]
fn a_users_own_chunk_and_deliver_keep_the_same_guarantees() {
    let tally = simulate_all(Faults::All, true);
    assert!(tally.cut_short >= 20 && tally.dead >= 20, "{tally:?}");
}

#[test]
fn faults_that_pass_only_delay() {
    let tally = simulate_all(Faults::Passing, false);
    assert_eq!(
        (tally.cut_short, tally.dead, tally.unrecorded),
        (0, 0, 0),
        "{tally:?}"
    );
    assert!(
        tally.delayed >= 20 && tally.told_of_flood >= 10,
        "{tally:?}"
    );
}

fn simulate_all(faults: Faults, has_own_layers: bool) -> Tally {
    let mut tally = Tally::default();
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(simulate(seed, faults, has_own_layers, &mut tally));
    }
    println!("{tally:?}");
    // Floors, so that a run cannot pass by answering nothing, or by meeting no fault.
    let messages = seeds as usize * CHATS * MESSAGES;
    assert!(
        (tally.answered + tally.merged) * 3 >= messages * 2,
        "{tally:?}"
    );
    let counts = [
        tally.merged,
        tally.doubled,
        tally.failed_over,
        tally.stopped,
        tally.pages,
        tally.dropped,
    ];
    assert!(counts.iter().all(|count| *count >= 20), "{tally:?}");
    assert!(tally.unrecorded * 50 <= tally.answered, "{tally:?}");
    tally
}
