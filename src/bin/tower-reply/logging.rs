use std::{
    env, fmt,
    io::{self, IsTerminal, Write},
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    EnvFilter,
    fmt::{MakeWriter, format::FmtSpan},
};

/// Logs through `writer`, which leads to standard error, by `RUST_LOG` or else by
/// `default_filter`.
pub fn start<W>(writer: W, default_filter: &str, json: bool)
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let chosen = env::var("RUST_LOG").ok();
    let chosen = chosen.filter(|filter| !filter.trim().is_empty());
    let (filter, mistake) = match chosen.map(EnvFilter::try_new) {
        Some(Ok(filter)) => (filter, None),
        other => (EnvFilter::new(default_filter), other.and_then(Result::err)),
    };
    let spans = match filter.max_level_hint() >= Some(LevelFilter::DEBUG) {
        true => FmtSpan::CLOSE,
        false => FmtSpan::NONE,
    };
    let colour =
        io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_span_events(spans)
        // It would report a closed standard error there, which panics.
        .log_internal_errors(false)
        .with_writer(writer);
    if json {
        logs.json().init()
    } else {
        logs.with_ansi(colour).init()
    }
    if let Some(error) = mistake {
        tracing::error!(%error, "ignoring RUST_LOG");
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn say(line: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Reports the error that ends the program, whatever the filter, and even before the log has started.
pub fn fatal(error: &tower_reply::Error, json: bool) {
    if !json {
        return say(format_args!("error: {error:#}"));
    }
    let log = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_writer(io::stderr)
        .json();
    tracing::subscriber::with_default(log.finish(), || tracing::error!("{error:#}"));
}
