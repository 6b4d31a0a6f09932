mod line;
mod queue;

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    fmt,
    io::{self, IsTerminal, Write},
    panic,
    sync::OnceLock,
};

use tower_reply::gateway::Config;
use tracing::{Metadata, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter,
    filter::filter_fn,
    fmt::{MakeWriter, format::FmtSpan},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use self::{line::own_line, queue::Queue};

fn queue(json: bool) -> &'static Queue {
    static QUEUE: OnceLock<Queue> = OnceLock::new();
    QUEUE.get_or_init(|| Queue::start(json))
}

/// A log that never blocks its callers. Dropping it waits for the lines that are not yet written.
#[must_use]
pub struct Background {
    queue: &'static Queue,
    json: bool,
}

impl Background {
    pub fn new(json: bool) -> Self {
        let queue = queue(json);
        Self { queue, json }
    }

    /// Logs as [`start`] does. Panics go the same way, since their usual report would block.
    pub fn start(&self, default_filter: &str, config: &Config) {
        let (queue, json) = (self.queue, self.json);
        start(move || queue, default_filter, json, config);
        panic::set_hook(Box::new(move |panic| {
            let trace = Backtrace::capture();
            let message = match trace.status() {
                BacktraceStatus::Captured => format!("{panic}\n{trace}"),
                _ => panic.to_string(),
            };
            queue.push_urgent(&own_line("ERROR", &message, json));
        }));
    }

    /// Reads how many lines were dropped.
    pub fn dropped_lines(&self) -> impl Fn() -> u64 + use<> {
        let queue = self.queue;
        move || queue.dropped()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.queue.drain();
    }
}

/// Logs through `writer`, which leads to standard error, by `RUST_LOG` or else by
/// `default_filter`.
pub fn start<W>(writer: W, default_filter: &str, json: bool, config: &Config)
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let chosen = config.variable("RUST_LOG");
    let (filter, mistake) = match chosen.map(EnvFilter::try_new) {
        Some(Ok(filter)) => (filter, None),
        other => (EnvFilter::new(default_filter), other.and_then(Result::err)),
    };
    let spans = match filter.max_level_hint() >= Some(LevelFilter::DEBUG) {
        true => FmtSpan::CLOSE,
        false => FmtSpan::NONE,
    };
    let colour = io::stderr().is_terminal() && config.variable("NO_COLOR").is_none();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_span_events(spans)
        // It would report a closed standard error there, which panics.
        .log_internal_errors(false)
        .with_writer(writer);
    if json {
        logs.json().finish().with(filter_fn(may_show)).init()
    } else {
        logs.with_ansi(colour)
            .finish()
            .with(filter_fn(may_show))
            .init()
    }
    if let Some(error) = mistake {
        tracing::error!(%error, "ignoring RUST_LOG");
    }
}

/// lopdf logs parts of the PDF that it reads, and the MCP crates log payloads and a command's
/// environment. A directive would not do, since a longer one in `RUST_LOG` wins over it.
fn may_show(line: &Metadata<'_>) -> bool {
    const HIDDEN: [&str; 4] = ["lopdf", "rmcp", "sse_stream", "process_wrap"];
    !HIDDEN.iter().any(|name| line.target().starts_with(name))
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn say(line: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Reports the errors that end the program, whatever the filter, and even before the log has started.
pub fn fatal<'a>(errors: impl IntoIterator<Item = &'a str>, json: bool) {
    let line = |error| match json {
        true => own_line("ERROR", error, json),
        false => format!("error: {error}\n"),
    };
    let queue = queue(json);
    queue.push_urgent(&errors.into_iter().map(line).collect::<String>());
    queue.drain();
}
