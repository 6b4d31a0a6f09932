use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

/// Logs to standard error, by `RUST_LOG` or else by `default_filter`.
pub fn start(default_filter: &str, json: bool) {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_filter));
    let colour = io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr);
    if json {
        logs.json().init()
    } else {
        logs.with_ansi(colour).init()
    }
}
