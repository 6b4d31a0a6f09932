//! Prints the figures as Markdown tables.

use std::time::Duration;

/// One subject under one load, once.
pub struct Round {
    pub time: Duration,
    /// The proxy's own, without the callers' or the upstream's.
    pub cpu: Option<Duration>,
    pub latencies: Vec<Duration>,
}

pub struct Memory {
    pub streams: usize,
    /// Before the streams, and with them.
    pub bytes: Option<(u64, u64)>,
}

struct Summary {
    /// The least, the median and the most requests a second.
    rates: [f64; 3],
    cpu_micros: Option<f64>,
    /// At p50 and p99, over all rounds.
    latency_millis: [f64; 2],
}

impl Summary {
    fn of(mut rounds: Vec<Round>) -> Self {
        let rate = |round: &Round| round.latencies.len() as f64 / round.time.as_secs_f64();
        rounds.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
        let mut latencies: Vec<_> = rounds.iter().flat_map(|it| &it.latencies).collect();
        latencies.sort_unstable();
        let percentile =
            |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
        let cpu: Option<Duration> = rounds.iter().map(|round| round.cpu).sum();
        Self {
            rates: [0, rounds.len() / 2, rounds.len() - 1].map(|at| rate(&rounds[at])),
            cpu_micros: cpu.map(|cpu| cpu.as_secs_f64() * 1e6 / latencies.len() as f64),
            latency_millis: [50, 99].map(percentile),
        }
    }
}

/// The first subject is the upstream itself, and the last is the program.
pub fn speed(title: &str, results: Vec<(&str, Vec<Round>)>) {
    let rows = results
        .into_iter()
        .map(|(name, rounds)| (name, Summary::of(rounds)));
    let rows: Vec<_> = rows.collect();
    let (direct, ours) = (rows[0].1.latency_millis, rows[rows.len() - 1].1.rates[1]);
    println!(
        "\n| {title} | Requests a second | Range | Ours to its | CPU a request | Added at p50 | Added at p99 |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for (index, (name, summary)) in rows.iter().enumerate() {
        let [least, median, most] = summary.rates;
        let cpu = summary.cpu_micros.map(|micros| format!("{micros:.0} µs"));
        let [p50, p99] = [0, 1].map(|at| match index {
            0 => format!("(takes {:.3} ms)", direct[at]),
            _ => format!("{:.3} ms", summary.latency_millis[at] - direct[at]),
        });
        println!(
            "| {name} | {median:.0} | {least:.0} to {most:.0} | {:.2}× | {} | {p50} | {p99} |",
            ours / median,
            cpu.unwrap_or_default(),
        );
    }
}

pub fn memory(title: &str, results: Vec<(&str, Memory)>) {
    println!("\n| {title} | Opened | Memory before | With them | For each |");
    println!("| --- | --- | --- | --- | --- |");
    for (name, Memory { streams, bytes }) in results {
        let figures = bytes.map(|(before, with)| {
            let [before, with] = [before, with].map(|bytes| bytes as f64 / 1e6);
            let each = (with - before) * 1e3 / streams as f64;
            format!("{before:.1} MB | {with:.1} MB | {each:.0} KB")
        });
        let figures = figures.as_deref().unwrap_or("| |");
        println!("| {name} | {streams} | {figures} |");
    }
}
