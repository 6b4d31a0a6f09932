//! The program's proxy beside nginx and LiteLLM, in front of one upstream that answers at once.
//!
//! An argument keeps only the tables whose title starts with it.

#[path = "../support/answer.rs"]
mod answer;
mod callers;
#[path = "../support/process.rs"]
mod process;
mod report;
mod subjects;
mod upstream;

use std::{
    env,
    time::{Duration, Instant},
};

use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use self::{
    callers::Load,
    process::Server,
    report::{Memory, Round},
    subjects::{OURS, Subject},
    upstream::Mode,
};

const STREAMS: &str = "Open streams";

/// The title, the prompt's kilobytes, and the connections. With one, no request waits for another.
const LOADS: [(&str, usize, usize, Mode); 5] = [
    ("1 KB, 32 connections", 1, 32, Mode::Whole),
    ("1 KB, 1 connection", 1, 1, Mode::Whole),
    ("200 KB, 32 connections", 200, 32, Mode::Whole),
    ("200 KB, 1 connection", 200, 1, Mode::Whole),
    ("Streamed, 1 KB, 32 connections", 1, 32, Mode::Streamed),
];

fn main() {
    let args: Vec<_> = env::args().skip(1).collect();
    // `cargo test` passes no `--bench`, and only wants to see that this works.
    let (rounds, time, streams) = match args.iter().any(|arg| arg == "--bench") {
        true => (5, Duration::from_secs(3), 1_000),
        false => (1, Duration::from_millis(50), 50),
    };
    let filter = args.iter().find(|arg| !arg.starts_with('-'));
    let is_wanted = |title: &str| filter.is_none_or(|filter| title.starts_with(filter.as_str()));

    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (upstream, folder) = (upstream::start(), TempDir::new().unwrap());
    let start_all = || subjects::start_all(upstream, folder.path(), streams);
    let runtime = one_thread();

    let mut subjects = None;
    for (title, kilobytes, connections, mode) in LOADS.into_iter().filter(|it| is_wanted(it.0)) {
        let subjects = subjects.get_or_insert_with(start_all);
        let load = Load {
            kilobytes,
            connections,
            mode,
        };
        let mut results: Vec<_> = subjects.iter().map(|it| (it.name, Vec::new())).collect();
        // Taking turns spreads a noisy minute over all of them.
        for _ in 0..rounds {
            for (subject, (_, results)) in subjects.iter().zip(&mut results) {
                results.push(runtime.block_on(measure(subject, load, time)));
            }
        }
        report::speed(title, results);
    }
    drop(subjects);

    if is_wanted(STREAMS) {
        // New processes have no memory left over from the loads.
        let proxies = start_all().into_iter().filter(|it| it.server.is_some());
        // The streams close with their runtime, so that each proxy can stop at once.
        let results = proxies.map(|it| (it.name, one_thread().block_on(hold(&it, streams))));
        report::memory(STREAMS, results.collect());
    }
}

/// The callers have one thread and the upstream another, to leave the most to the proxy.
fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

async fn measure(subject: &Subject, load: Load, time: Duration) -> Round {
    let callers = callers::warm(subject, load).await;
    let cpu = || subject.server.as_ref().and_then(Server::cpu);
    let (cpu_before, started) = (cpu(), Instant::now());
    let latencies = callers::run(callers, time).await;
    Round {
        time: started.elapsed(),
        cpu: (cpu().zip(cpu_before)).map(|(after, before)| after.saturating_sub(before)),
        latencies,
    }
}

async fn hold(subject: &Subject, count: usize) -> Memory {
    let resident = || subject.server.as_ref().and_then(Server::resident_bytes);
    let first = Load {
        kilobytes: 1,
        connections: 1,
        mode: Mode::Streamed,
    };
    drop(callers::warm(subject, first).await);
    let idle_bytes = resident();
    let open = callers::open_streams(subject, count).await;
    let streams = open.len();
    assert!(streams == count || subject.name != OURS, "{streams} opened");
    Memory {
        streams,
        bytes: idle_bytes.zip(resident()),
    }
}
