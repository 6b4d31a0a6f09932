//! A wrapped app with senders that time out and send again, handlers that fail, batches and crashes.
//!
//! A 2xx must mean that the handler has completed all that the request carried, and nothing may be
//! completed twice unless a crash lost the record of it.

use std::{
    cell::RefCell,
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::Router;
use fastrand::Rng;
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower_reply::{DebounceLayer, DedupeLayer};

use super::{on_each_store, post};
use crate::support::{Link, Loss, PausedStore, paused, secs};

const CHATS: usize = 4;
const MESSAGES: usize = 15;

on_each_store!(two_replicas);

async fn two_replicas(store: PausedStore) {
    simulate(Some(store), 6).await;
}

#[test]
fn one_process_in_memory() {
    paused(simulate(None, 60));
}

async fn simulate(store: Option<PausedStore>, seeds: u64) {
    for is_dedupe_above in [true, false] {
        let mut tally = Tally::default();
        for seed in 0..seeds {
            let world = World::new(seed, store.clone(), is_dedupe_above, tally);
            tally = world.run().await;
        }
        let Tally {
            merged,
            batches,
            failed,
            abandoned,
            overlapping,
            crashed_in_handler,
            redelivered,
        } = tally;
        let all = [
            merged,
            batches,
            failed,
            abandoned,
            overlapping,
            crashed_in_handler,
            redelivered,
        ];
        assert!(all.iter().all(|count| *count >= seeds), "{tally:?}");
    }
}

/// What the runs went through, to prove that they went through it.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    merged: u64,
    batches: u64,
    failed: u64,
    abandoned: u64,
    overlapping: u64,
    crashed_in_handler: u64,
    redelivered: u64,
}

#[derive(Serialize, Deserialize)]
struct Webhook {
    events: Vec<Event>,
}

/// Its text and its photo are named after its id.
#[derive(Clone, Serialize, Deserialize)]
struct Event {
    id: String,
    chat: String,
    text: String,
    photo: Option<String>,
}

impl Webhook {
    /// Each text and photo.
    fn content(&self) -> Vec<String> {
        let events = self.events.iter();
        let content = events.flat_map(|event| event.text.lines().chain(event.photo.as_deref()));
        content.map(str::to_owned).collect()
    }
}

/// What the handlers have done.
struct Ledger {
    random: Rng,
    /// When each content was last completed, and by which process.
    completed: HashMap<String, (Instant, usize)>,
    deaths: HashMap<usize, Instant>,
    /// How soon after a completion a crash can still lose the record of it.
    time_to_record: Duration,
    doubled: Vec<String>,
    running: HashMap<usize, u64>,
    tally: Tally,
}

/// Counts a handler as running until it is dropped.
struct Running(Arc<Mutex<Ledger>>, usize);

impl Drop for Running {
    fn drop(&mut self) {
        // A failed assertion poisons the lock, and a second panic would abort all the tests.
        if let Ok(mut ledger) = self.0.lock() {
            *ledger.running.entry(self.1).or_default() -= 1;
        }
    }
}

async fn handle(ledger: Arc<Mutex<Ledger>>, process: usize, body: String) -> StatusCode {
    let webhook: Webhook = serde_json::from_str(&body).unwrap();
    let (work, fails) = {
        let Ledger {
            random, running, ..
        } = &mut *ledger.lock().unwrap();
        *running.entry(process).or_default() += 1;
        // Some calls outlast a lease.
        let longest = if random.u8(..20) == 0 { 40_000 } else { 3_000 };
        (millis(random, longest), random.u8(..5) == 0)
    };
    let _running = Running(ledger.clone(), process);
    sleep(work).await;

    let ledger = &mut *ledger.lock().unwrap();
    if fails {
        ledger.tally.failed += 1;
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    ledger.tally.merged += u64::from(webhook.events[0].text.contains('\n'));
    ledger.tally.batches += u64::from(webhook.events.len() > 1);
    for content in webhook.content() {
        if let Some((at, by)) = ledger
            .completed
            .insert(content.clone(), (Instant::now(), process))
            && ledger
                .deaths
                .get(&by)
                .is_none_or(|death| *death - at > ledger.time_to_record)
        {
            ledger.doubled.push(content);
        }
    }
    StatusCode::OK
}

fn millis(random: &mut Rng, below: u64) -> Duration {
    Duration::from_millis(random.u64(..below))
}

#[derive(Clone)]
struct Process {
    id: usize,
    app: Router,
    death: CancellationToken,
}

struct World {
    name: String,
    seed: u64,
    store: Option<PausedStore>,
    is_dedupe_above: bool,
    ledger: Arc<Mutex<Ledger>>,
    processes: RefCell<Vec<Process>>,
}

impl World {
    fn new(seed: u64, store: Option<PausedStore>, is_dedupe_above: bool, tally: Tally) -> Self {
        let ledger = Ledger {
            random: Rng::with_seed(seed),
            completed: HashMap::new(),
            deaths: HashMap::new(),
            // Keys in memory go with their process.
            time_to_record: store.as_ref().map_or(Duration::MAX, |_| Link::LONGEST_LEG),
            doubled: Vec::new(),
            running: HashMap::new(),
            tally,
        };
        Self {
            name: format!("seed {seed}, Dedupe above: {is_dedupe_above}"),
            seed,
            store,
            is_dedupe_above,
            ledger: Arc::new(Mutex::new(ledger)),
            processes: RefCell::default(),
        }
    }

    fn start(&self, id: usize) -> Process {
        let (death, mut dedupe) = (CancellationToken::new(), DedupeLayer::default());
        if let Some(store) = &self.store {
            let link = store.link(&death);
            link.lose(Loss {
                claims_and_releases: 0.01,
                commits: 0.0,
            });
            dedupe = dedupe.with_store(link);
        }
        let dedupe = dedupe.for_json("/events/*/id");
        let debounce = DebounceLayer::default().for_json("/events/0/text", ["/events/0/chat"]);
        let ledger = self.ledger.clone();
        let app = Router::new().fallback(move |body| handle(ledger, id, body));
        let app = match self.is_dedupe_above {
            true => app.layer(debounce).layer(dedupe),
            false => app.layer(dedupe).layer(debounce),
        };
        Process { id, app, death }
    }

    async fn run(self) -> Tally {
        let replicas = if self.store.is_some() { 2 } else { 1 };
        self.processes
            .replace((0..replicas).map(|id| self.start(id)).collect());
        let mut random = Rng::with_seed(!self.seed);
        let webhooks = self.webhooks(&mut random);
        let senders = webhooks
            .iter()
            .map(|(at, webhook)| self.deliver(*at, webhook, random.fork()));
        let senders = join_all(senders.collect::<Vec<_>>());
        tokio::join!(senders, self.crash_now_and_then(replicas, random));

        let ledger = self.ledger.lock().unwrap();
        assert_eq!(ledger.doubled, [""; 0], "completed twice; {}", self.name);
        ledger.tally
    }

    /// People write in bursts. Some bodies also bring along earlier events, of any chat.
    fn webhooks(&self, random: &mut Rng) -> Vec<(Duration, Webhook)> {
        let (mut webhooks, mut earlier) = (Vec::new(), Vec::<Event>::new());
        let mut times = [Duration::ZERO; CHATS];
        for number in 0..CHATS * MESSAGES {
            let (chat, id) = (number % CHATS, format!("{number} of {}", self.name));
            let longest_gap = if random.u8(..4) == 0 { 8_000 } else { 400 };
            times[chat] += millis(random, longest_gap);
            let event = Event {
                chat: chat.to_string(),
                text: format!("text {id}"),
                photo: (random.u8(..8) == 0).then(|| format!("photo {id}")),
                id,
            };
            let mut events = vec![event.clone()];
            while random.u8(..4) == 0 && !earlier.is_empty() {
                events.push(
                    earlier[random.usize(earlier.len().saturating_sub(8)..earlier.len())].clone(),
                );
            }
            random.shuffle(&mut events);
            earlier.push(event);
            webhooks.push((times[chat], Webhook { events }));
        }
        webhooks
    }

    async fn crash_now_and_then(&self, replicas: usize, mut random: Rng) {
        for id in replicas..replicas + 3 {
            sleep(millis(&mut random, 12_000)).await;
            let next = self.start(id);
            let dead = std::mem::replace(&mut self.processes.borrow_mut()[id % replicas], next);
            dead.death.cancel();
            let ledger = &mut *self.ledger.lock().unwrap();
            ledger.deaths.insert(dead.id, Instant::now());
            ledger.tally.crashed_in_handler += ledger.running.get(&dead.id).unwrap_or(&0);
        }
    }

    /// Sends until a 2xx comes, and sometimes once more. It may not wait for an attempt to end.
    async fn deliver(&self, at: Duration, webhook: &Webhook, mut random: Rng) {
        sleep(at).await;
        let (mut attempts, mut acknowledgements) = (FuturesUnordered::new(), 0);
        let wanted = if random.u8(..4) == 0 { 2 } else { 1 };
        for _ in 0..100 {
            self.count(|tally| {
                tally.overlapping += u64::from(!attempts.is_empty());
                tally.redelivered += u64::from(acknowledgements > 0);
            });
            attempts.push(self.attempt(webhook, random.fork()));
            let until_next = timeout(millis(&mut random, 8_000), async {
                while let Some(is_acknowledged) = attempts.next().await {
                    acknowledgements += u8::from(is_acknowledged);
                }
                std::future::pending::<()>().await
            });
            assert!(until_next.await.is_err());
            if acknowledgements >= wanted {
                return;
            }
        }
        panic!("{:?} was never acknowledged", webhook.content());
    }

    async fn attempt(&self, webhook: &Webhook, mut random: Rng) -> bool {
        let process = random.choice(self.processes.borrow().clone()).unwrap();
        let patience = if random.bool() {
            secs(60)
        } else {
            millis(&mut random, 3_000)
        };
        let body = serde_json::to_string(webhook).unwrap();
        let response = tokio::select! {
            biased;
            () = process.death.cancelled() => return false,
            response = timeout(patience, post(&process.app, &body)) => response,
        };
        self.count(|tally| tally.abandoned += u64::from(response.is_err()));
        let is_acknowledged = response.is_ok_and(|response| response.status().is_success());
        if is_acknowledged {
            // Unlocked again before the assertion, since a handler that is dropped needs the lock.
            let is_lost =
                |content: &_| !self.ledger.lock().unwrap().completed.contains_key(content);
            let lost = webhook.content().into_iter().find(is_lost);
            assert_eq!(lost, None, "acknowledged, but not completed");
        }
        is_acknowledged
    }

    fn count(&self, add: impl FnOnce(&mut Tally)) {
        add(&mut self.ledger.lock().unwrap().tally);
    }
}
