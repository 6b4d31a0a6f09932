//! `tower-reply serve` under load over loopback, beside a bare axum handler that does the same work.

#[path = "../support/answer.rs"]
mod answer;
mod bare;
mod peers;
#[path = "../support/process.rs"]
mod process;
#[path = "../../tests/stores/support/redis_server.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod redis_server;
mod servers;
mod users;

use std::{env, time::Duration};

use tempfile::TempDir;

use self::{peers::Peers, process::Server, redis_server::RedisServer, users::Users};

const CHATS: u64 = 256;

#[derive(Clone, Copy)]
enum Subject {
    Bare,
    Memory,
    Sqlite,
    Replicas(usize),
}

struct Figures {
    turns_a_second: f64,
    /// The servers' own, without the driver's or a Redis server's.
    cpu_a_turn: Option<Duration>,
    idle_bytes: Option<u64>,
}

fn main() {
    let args: Vec<_> = env::args().skip(1).collect();
    if let [flag, peers_url] = &args[..]
        && flag == bare::FLAG
    {
        return bare::serve(peers_url);
    }
    // `cargo test` passes no `--bench`, and only wants to see that this works.
    let is_trial = !args.iter().any(|arg| arg == "--bench");
    let (rounds, conversations) = if is_trial { (1, 1) } else { (5, 12) };

    let mut subjects = vec![
        ("bare axum handler", Subject::Bare),
        ("memory store", Subject::Memory),
        ("SQLite", Subject::Sqlite),
    ];
    if env::var_os("TOWER_REPLY_REDIS_SERVER").is_some() {
        subjects.push(("one replica", Subject::Replicas(1)));
        subjects.push(("two replicas", Subject::Replicas(2)));
    }
    if let Some(filter) = args.iter().find(|arg| !arg.starts_with('-')) {
        subjects.retain(|(name, _)| name.contains(filter.as_str()));
    }

    // One thread, to leave as much of the machine as it can to the servers.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    let mut results: Vec<Vec<_>> = subjects.iter().map(|_| Vec::new()).collect();
    // Taking turns spreads a noisy minute over all of them.
    for _ in 0..rounds {
        for ((_, subject), results) in subjects.iter().zip(&mut results) {
            results.push(runtime.block_on(measure(*subject, conversations)));
        }
    }

    println!("| {CHATS} chats | Turns a second | Range | CPU a turn | Idle memory |");
    println!("| --- | --- | --- | --- | --- |");
    for ((name, _), results) in subjects.iter().zip(results) {
        print_median(name, results);
    }
}

async fn measure(subject: Subject, conversations: u64) -> Figures {
    let (peers, folder) = (Peers::start().await, TempDir::new().unwrap());
    let redis = matches!(subject, Subject::Replicas(_)).then(|| RedisServer::start(&[]));
    let gateway = |store: &str| Server::gateway(folder.path(), &peers.url, store);
    let servers = match (subject, &redis) {
        (Subject::Replicas(count), Some(redis)) => {
            (0..count).map(|_| gateway(&redis.url())).collect()
        }
        (Subject::Memory, _) => vec![gateway("memory")],
        (Subject::Sqlite, _) => vec![gateway("sqlite://state.db")],
        _ => vec![Server::bare(&peers.url)],
    };
    let users = Users::new(&peers, servers.iter().map(|server| &*server.url));
    users.wait_until_ready().await;
    let idle_bytes = servers[0].resident_bytes();

    let cpu = || servers.iter().map(Server::cpu).sum::<Option<Duration>>();
    users.talk(CHATS, 1).await;
    let (cpu_before, started) = (cpu(), std::time::Instant::now());
    let turns = users.talk(CHATS, conversations).await;
    Figures {
        turns_a_second: f64::from(turns) / started.elapsed().as_secs_f64(),
        cpu_a_turn: (cpu().zip(cpu_before)).map(|(after, before)| (after - before) / turns),
        idle_bytes,
    }
}

fn print_median(name: &str, mut results: Vec<Figures>) {
    results.sort_by(|a, b| a.turns_a_second.total_cmp(&b.turns_a_second));
    let [least, median, most] = [0, results.len() / 2, results.len() - 1].map(|at| &results[at]);
    let cpu = (median.cpu_a_turn).map(|cpu| format!("{} µs", cpu.as_micros()));
    let idle = (median.idle_bytes).map(|bytes| format!("{:.1} MB", bytes as f64 / 1e6));
    println!(
        "| {name} | {:.0} | {:.0} to {:.0} | {} | {} |",
        median.turns_a_second,
        least.turns_a_second,
        most.turns_a_second,
        cpu.unwrap_or_default(),
        idle.unwrap_or_default(),
    );
}
