//! Two replicas of the whole stack, with everything going wrong at once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
    time::{Duration, UNIX_EPOCH},
};

use fastrand::Rng;
use futures::future::join_all;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, FailoverLayer, Inbound, Outbound, PerRequestRetryLayer, Prompt, QueueLayer, Receipt,
    failover::{MemoryHealthStore, Profile},
    inbox::{DeadLetter, Entry, InboxStore},
    message::{
        BoxLlm, ErrorClass, IdempotencyKey, LlmError, ModelRef, Role, SendError, SendErrorKind,
    },
    session::{SessionState, SessionStore},
    store::Lease,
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
    failed_over: usize,
    stopped: usize,
    /// Whole replies that the history lacks, as when their write failed three times.
    unrecorded: usize,
}

/// A chat's `/stop`.
#[derive(Clone, Debug)]
struct Stop {
    /// The number of the last message before it.
    after: usize,
    /// The messages that were still stored when it was sent. It can have stopped no other.
    pending: Vec<usize>,
}

/// The pieces of one reply that arrived.
struct SeenReply {
    asked: Vec<usize>,
    text: String,
    is_answered: bool,
}

fn millis(random: &mut Rng, below: u64) -> Duration {
    Duration::from_millis(random.u64(..below))
}

/// Each piece reads `QUESTIONS MODEL/CALL NUMBER`.
fn model(seed: u64) -> ScriptedModel {
    let state = Mutex::new((Rng::with_seed(seed), 0));
    ScriptedModel::from_fn(move |prompt: &Prompt| {
        let (random, calls) = &mut *state.lock().unwrap();
        *calls += 1;
        let questions = prompt.last_user_text().replace('\n', "+");
        let model = prompt.target().unwrap().model().model();
        if random.u8(..8) == 0 {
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
                0 => script.fail(LlmError::new(ErrorClass::Timeout, "the stream broke")),
                _ => script.text(format!("{questions} {model}/{calls} {number}\n\n")),
            }
        })
    })
}

fn unreliable<S: Clone + Send + Sync + 'static>(store: &S, random: &mut Rng) -> Flaky<S> {
    let link = Flaky::new(store, random.u64(..));
    link.fail(0.03);
    link
}

/// Each process has a layer of its own, and they share the health of the profiles.
fn failover(health: Flaky<MemoryHealthStore>) -> FailoverLayer {
    let profile = |(provider, id)| Profile::api_key(id, id).with_provider(provider);
    FailoverLayer::new([("p", "a"), ("p", "b"), ("q", "c")].map(profile))
        .with_model(ModelRef::new("p", "main"))
        .with_fallbacks([ModelRef::new("q", "backup")])
        .with_cooldown([secs(5), secs(20)])
        .with_store(health)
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

async fn simulate(seed: u64, has_own_layers: bool, tally: &mut Tally) {
    let (mut random, platform) = (Rng::with_seed(seed), Platform::default());
    let mut world = World::new(&model(seed), &sink(seed, &platform));
    world.has_own_layers = has_own_layers;
    if seed.is_multiple_of(2) {
        world.queue = || QueueLayer::default().with_max_depth(1).with_max_turns(3);
    }
    let health = MemoryHealthStore::default();
    let began = tokio::time::Instant::now();
    let start = |random: &mut Rng| {
        let mut world = world.clone();
        let layer = failover(unreliable(&health, random))
            .with_wall_clock(UNIX_EPOCH + secs(1 << 30) + began.elapsed());
        world.model = BoxLlm::new(layer.layer(world.model));
        world.start_with(
            unreliable(&world.store, random),
            unreliable(&world.sessions, random),
        )
    };
    let replicas = RefCell::new([start(&mut random), start(&mut random)]);

    // Half of the chats say `/stop` once, after the message of this number.
    let stops = [(); CHATS].map(|()| random.bool().then(|| random.usize(..MESSAGES)));
    let sent_stops = RefCell::new(BTreeMap::new());
    let post = async |chat: usize, text: String, id: usize, random: &mut Rng| loop {
        let message = Inbound::new(Address::new("test", chat.to_string()), "ann", &text);
        let bot = replicas.borrow()[random.usize(..2)].bot.clone();
        if bot.oneshot(message.with_id(id.to_string())).await.is_ok() {
            break;
        }
    };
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

/// The history has each exchange once, in order, and with the text that the chat saw.
fn check_history(
    run: &str,
    history: &SessionState,
    replies: &[SeenReply],
    stop: Option<&Stop>,
    tally: &mut Tally,
) {
    let mut exchanges: Vec<(Vec<usize>, String)> = Vec::new();
    for message in history.messages() {
        match message.role() {
            Role::User => {
                let asked = numbers(&message.text().replace('\n', "+"));
                exchanges.push((asked, String::new()));
            }
            _ => exchanges.last_mut().unwrap().1 = message.text(),
        }
    }
    let context = format!("{run}: the history has {exchanges:#?}");
    let asked = exchanges.iter().flat_map(|(asked, _)| asked);
    assert!(asked.is_sorted_by(|a, b| a < b), "{context}");
    for (asked, answer) in exchanges.iter().filter(|(_, answer)| !answer.is_empty()) {
        let is_seen = |reply: &SeenReply| reply.asked == *asked && reply.text.starts_with(answer);
        assert!(replies.iter().any(is_seen), "{context}");
    }
    let mut unrecorded = 0;
    for reply in replies.iter().filter(|reply| reply.is_answered) {
        // A stop may have come before the last receipt.
        if stop.is_some_and(|stop| stop.pending.contains(&reply.asked[0])) {
            continue;
        }
        match exchanges.iter().find(|(asked, _)| *asked == reply.asked) {
            Some((_, answer)) => assert_eq!(*answer, reply.text, "{context}"),
            None => unrecorded += 1,
        }
    }
    assert!(unrecorded <= 2, "{context}");
    tally.unrecorded += unrecorded;
}

/// The numbers in `m3+m4 …`.
fn numbers(text: &str) -> Vec<usize> {
    let questions = text.split(' ').next().unwrap().split('+');
    questions.map(|it| it[1..].parse().unwrap()).collect()
}

fn check_chat(
    run: &str,
    seen: Seen,
    dead: &[String],
    stop: Option<&Stop>,
    crashes: usize,
    tally: &mut Tally,
) -> Vec<SeenReply> {
    let texts: Vec<_> = seen.arrived.iter().map(|(_, text)| text).collect();
    let context = format!("{run}: {texts:#?}, dead: {dead:?}, {stop:?}");
    // The answer to `/stop` overtakes, so it has no place in the order.
    let is_of_a_turn = |text: &str| text.starts_with('m') || [FAILED, CUT_SHORT].contains(&text);
    let (mut pieces, mut to_stop): (Vec<_>, Vec<_>) =
        (seen.arrived.iter()).partition(|(_, text)| is_of_a_turn(text));
    to_stop.retain(|(_, text)| text != DELAYED);
    pieces.dedup();
    to_stop.dedup();
    assert_eq!(to_stop.len(), stop.iter().len(), "{context}");
    let keys: HashSet<_> = pieces.iter().map(|(key, _)| key).collect();
    assert_eq!(keys.len(), pieces.len(), "a key came back later; {context}");
    let notices = texts.iter().filter(|text| **text == DELAYED).count();
    let doubled = seen.arrived.len() - notices - pieces.len() - to_stop.len();
    assert!(
        doubled <= crashes + to_stop.len() + seen.unconfirmed,
        "{context}"
    );
    tally.doubled += doubled;
    tally.dead += dead.len();

    // Every message has one place in the chat, in order: a reply, or a notice and a dead letter.
    let mut texts = pieces.iter().map(|(_, text)| &**text).peekable();
    let mut dead = dead.iter().map(|letter| numbers(letter)).peekable();
    let (mut questions, mut may_be_stopped, mut replies) = (Vec::new(), stop, Vec::new());
    let take_stopped = |questions: &mut Vec<usize>, stop: &Stop| {
        let stopped = questions.len()..=stop.after;
        let was_pending = |number| stop.pending.contains(&number);
        assert!(
            stopped.clone().all(was_pending),
            "a message was lost; {context}"
        );
        questions.extend(stopped);
    };
    while let Some(first) = texts.next() {
        let (asked, is_whole) = if first == FAILED {
            let next_reply = texts.clone().find(|text| text.starts_with('m'));
            let limit = next_reply.map_or(MESSAGES, |text| numbers(text)[0]);
            let Some(letter) = dead.next_if(|letter| letter[0] < limit) else {
                // It was stopped while its notice was in flight.
                assert!(stop.is_some(), "{context}");
                continue;
            };
            (letter, true)
        } else {
            let reply = (first.strip_suffix(" 0")).unwrap_or_else(|| panic!("{context}"));
            let is_sent =
                |number: &usize| texts.next_if_eq(&&*format!("{reply} {number}")).is_some();
            let sent = 1 + (1..PIECES).take_while(is_sent).count();
            let (asked, is_cut_short) = (numbers(reply), texts.next_if_eq(&CUT_SHORT).is_some());
            if is_cut_short {
                dead.next_if_eq(&asked);
                tally.cut_short += 1;
            } else if sent == PIECES {
                tally.answered += 1;
            }
            let pieces: Vec<_> = (0..sent)
                .map(|number| format!("{reply} {number}"))
                .collect();
            replies.push(SeenReply {
                asked: asked.clone(),
                text: pieces.join("\n\n"),
                is_answered: !is_cut_short && sent == PIECES,
            });
            tally.merged += asked.len() - 1;
            tally.failed_over += usize::from(reply.contains("backup"));
            (asked, is_cut_short || sent == PIECES)
        };
        // A stop takes all that is left before it, and nothing after it.
        if let Some(stop) = may_be_stopped.take_if(|stop| asked[0] > stop.after) {
            tally.stopped += (stop.after + 1).saturating_sub(questions.len());
            take_stopped(&mut questions, stop);
        }
        questions.extend(&asked);
        if !is_whole {
            let stop = may_be_stopped.take().unwrap_or_else(|| panic!("{context}"));
            assert!(stop.pending.contains(&asked[0]), "{context}");
            tally.stopped += 1;
            take_stopped(&mut questions, stop);
        }
    }
    if let Some(stop) = may_be_stopped {
        take_stopped(&mut questions, stop);
    }
    assert_eq!(questions, Vec::from_iter(0..MESSAGES), "{context}");
    assert_eq!(dead.next(), None, "{context}");
    replies
}

#[test]
fn every_acknowledged_message_is_answered_stopped_or_a_dead_letter_in_order_and_once() {
    simulate_all(false);
}

#[test]
fn a_users_own_chunk_and_deliver_keep_the_same_guarantees() {
    simulate_all(true);
}

fn simulate_all(has_own_layers: bool) {
    let mut tally = Tally::default();
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(simulate(seed, has_own_layers, &mut tally));
    }
    println!("{tally:?}");
    let counts = [
        tally.answered,
        tally.merged,
        tally.cut_short,
        tally.dead,
        tally.doubled,
        tally.failed_over,
        tally.stopped,
    ];
    assert!(counts.iter().all(|count| *count >= 20), "{tally:?}");
    assert!(tally.unrecorded * 50 <= tally.answered, "{tally:?}");
}
