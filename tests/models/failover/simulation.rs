//! A day of traffic against scripted outages, limits and billing errors.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tower::{ServiceBuilder, service_fn};
use tower_reply::{
    Prompt, Reply,
    failover::{Exhausted, FailoverHandle, FailoverLayer, Profile},
    message::{ErrorClass, LlmError, ModelRef},
    retry::PerRequestRetryLayer,
};

use crate::support::{ask, hours, mins, secs};

const REQUESTS: u32 = 100_000;
const DAY: Duration = hours(24);

/// Provider and id. The `steady` ones suffer only what their whole provider does.
const PROFILES: [(&str, &str); 7] = [
    ("main", "steady-1"),
    ("main", "steady-2"),
    ("main", "steady-3"),
    ("main", "flaky-1"),
    ("main", "flaky-2"),
    ("backup", "spare-1"),
    ("backup", "spare-2"),
];
const MODELS: [(&str, &str); 3] = [("main", "large"), ("main", "small"), ("backup", "other")];

struct Incident {
    during: Range<Duration>,
    /// A provider, a model or a profile.
    victim: &'static str,
    class: ErrorClass,
    wait: Option<Duration>,
}

struct World {
    started: Instant,
    incidents: Vec<Incident>,
    random: fastrand::Rng,
    /// By model and profile, the end of the latest wait that the server named.
    named: HashMap<(String, String), Instant>,
    /// By steady key, its answers in all, and those begun while no steady key was cooling.
    answers: HashMap<String, [u32; 2]>,
    calls: u32,
    early_calls: u32,
}

impl World {
    fn new(seed: u64) -> Self {
        use ErrorClass::{Auth, Billing, ModelNotFound, Overloaded, RateLimit, Timeout};
        let mut random = fastrand::Rng::with_seed(seed);
        let mut incidents = Vec::new();
        let kinds: [(u32, &[&str], &[ErrorClass], u64); 4] = [
            (
                60,
                &["flaky-1", "flaky-2", "spare-1", "spare-2"],
                &[RateLimit, RateLimit, Timeout, Auth],
                10,
            ),
            (6, &["flaky-1", "flaky-2", "spare-1"], &[Billing], 120),
            (
                20,
                &["large", "small", "other"],
                &[RateLimit, Overloaded, ModelNotFound],
                15,
            ),
            (12, &["main", "backup"], &[Overloaded, Timeout], 30),
        ];
        for (count, victims, classes, longest) in kinds {
            for _ in 0..count {
                let start = secs(random.u64(..DAY.as_secs()));
                let class = *random.choice(classes).unwrap();
                incidents.push(Incident {
                    during: start..start + secs(random.u64(10..longest * 60)),
                    victim: random.choice(victims).unwrap(),
                    class,
                    wait: (class == RateLimit).then(|| secs(random.u64(1..120))),
                });
            }
        }
        // Whatever the seed, there is a time when nothing works.
        incidents.extend(["main", "backup"].map(|victim| Incident {
            during: hours(12)..hours(12) + mins(5),
            victim,
            class: Overloaded,
            wait: None,
        }));
        let started = Instant::now();
        Self {
            started,
            incidents,
            random,
            named: HashMap::new(),
            answers: HashMap::new(),
            calls: 0,
            early_calls: 0,
        }
    }

    /// An incident that hits one of `names` at some time from `since` to now.
    fn incident(&self, names: [&str; 3], since: Instant) -> Option<&Incident> {
        let (from, to) = (since - self.started, self.started.elapsed());
        let overlaps =
            |incident: &&Incident| incident.during.start <= to && from < incident.during.end;
        self.incidents
            .iter()
            .filter(overlaps)
            .find(|incident| names.contains(&incident.victim))
    }

    /// Whether some target was healthy for the whole of a request, and is not cooling.
    fn has_ready_target(&self, handle: &FailoverHandle, since: Instant) -> bool {
        PROFILES
            .iter()
            .zip(handle.snapshot())
            .any(|(&(provider, id), status)| {
                MODELS
                    .iter()
                    .filter(|(owner, _)| *owner == provider)
                    .any(|&(_, model)| {
                        let cools = status.cooldowns.iter().any(|cooldown| {
                            cooldown.model.as_deref().is_none_or(|own| own == model)
                        });
                        !cools && self.incident([provider, model, id], since).is_none()
                    })
            })
    }
}

async fn model(
    world: Arc<Mutex<World>>,
    health: FailoverHandle,
    prompt: Prompt,
) -> Result<Reply, LlmError> {
    let target = prompt.target().unwrap();
    let key = (
        target.model().model().to_owned(),
        target.profile().to_owned(),
    );
    let are_healthy = health.snapshot()[..3]
        .iter()
        .all(|status| status.cooldowns.is_empty());
    let (latency, fault) = {
        let mut world = world.lock().unwrap();
        let now = Instant::now();
        world.calls += 1;
        // Retry keeps to its own target's waits, so only what failover picks is judged here.
        let is_early =
            target.has_alternative() && world.named.get(&key).is_some_and(|&until| now < until);
        world.early_calls += u32::from(is_early);
        let fault = world.incident([target.model().provider(), &key.0, &key.1], now);
        let fault = fault.map(|incident| (incident.class, incident.wait));
        (Duration::from_millis(world.random.u64(20..3000)), fault)
    };
    sleep(latency).await;
    let mut world = world.lock().unwrap();
    match fault {
        Some((class, None)) => Err(LlmError::new(class, "scripted")),
        Some((class, Some(wait))) => {
            if target.has_alternative() {
                world.named.insert(key, Instant::now() + wait);
            }
            Err(LlmError::new(class, "scripted").with_retry_after(wait))
        }
        None if prompt.last_user_text() == "poison" => {
            Err(LlmError::new(ErrorClass::Format, "scripted"))
        }
        None => {
            let [all, while_healthy] = world.answers.entry(key.1).or_default();
            *all += 1;
            *while_healthy += u32::from(are_healthy);
            Ok(Reply::text("ok"))
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_day_of_100_000_requests() {
    let seed = std::env::var("TOWER_REPLY_SEED").map_or(1, |seed| seed.parse().unwrap());
    let world = Arc::new(Mutex::new(World::new(seed)));
    let [first, fallbacks @ ..] = MODELS.map(|(provider, model)| ModelRef::new(provider, model));
    let profiles = PROFILES.map(|(provider, id)| Profile::api_key(id, id).with_provider(provider));
    let failover = FailoverLayer::new(profiles)
        .with_model(first)
        .with_fallbacks(fallbacks);
    let (handle, health, upstream) = (failover.handle(), failover.handle(), world.clone());
    let llm = ServiceBuilder::new()
        .layer(failover)
        .layer(PerRequestRetryLayer::llm().with_seed(seed))
        .service(service_fn(move |prompt| {
            model(upstream.clone(), health.clone(), prompt)
        }));

    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(seed));
    let mut arrivals: Vec<_> = (0..REQUESTS).map(|_| DAY.mul_f64(random.f64())).collect();
    arrivals.sort();
    let mut requests = JoinSet::new();
    for arrival in arrivals {
        sleep_until(start + arrival).await;
        let is_poison = random.u8(..100) == 0;
        let answer = ask(&llm, Prompt::user(if is_poison { "poison" } else { "hi" }));
        let (world, handle, since) = (world.clone(), handle.clone(), Instant::now());
        requests.spawn(async move {
            let error = answer.await.err().filter(|_| !is_poison)?;
            assert!(error.find::<Exhausted>().is_some(), "{error:#}");
            let was_needless = world.lock().unwrap().has_ready_target(&handle, since);
            assert!(
                !was_needless,
                "at {:?}, with a target ready: {error}",
                start.elapsed()
            );
            Some(since.elapsed())
        });
    }
    let failures: Vec<_> = requests.join_all().await.into_iter().flatten().collect();

    let world = world.lock().unwrap();
    // One key can come out of its provider's outage a step higher, and is then not healthy for a while.
    let [all_day, while_healthy] = [0, 1].map(|count| {
        let mut answers = ["steady-1", "steady-2", "steady-3"].map(|id| world.answers[id][count]);
        answers.sort_unstable();
        assert!(answers[0] > REQUESTS / 20, "{answers:?}");
        100.0 * f64::from(answers[2] - answers[0]) / f64::from(answers[2])
    });
    println!(
        "seed {seed}: {} calls, {} failures, the slowest after {:?}; \
         steady keys {while_healthy:.2}% apart while healthy, {all_day:.2}% over the day",
        world.calls,
        failures.len(),
        failures.iter().max().unwrap(),
    );
    assert!(while_healthy <= 5.0);
    assert_eq!(
        world.early_calls, 0,
        "calls before a wait that the server named"
    );
}
