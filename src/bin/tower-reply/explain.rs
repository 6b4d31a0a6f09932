//! `chat --explain`: the layers' own tracing events, one short line each.

use std::{
    fmt::{self, Write as _},
    io::Write as _,
};

use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    filter::filter_fn,
    fmt::MakeWriter,
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

/// Each layer's module, and its name.
const LAYERS: [(&str, &str); 14] = [
    ("mention", "Mention"),
    ("access", "Access"),
    ("dedupe", "Dedupe"),
    ("debounce", "Debounce"),
    ("directive", "Directive"),
    ("queue", "Queue"),
    ("deliver", "Deliver"),
    ("command", "Command"),
    ("session", "Session"),
    ("failover", "Failover"),
    ("retry", "Retry"),
    ("chunk", "Chunk"),
    ("human_delay", "HumanDelay"),
    ("rate_limit", "RateLimit"),
];

/// These tell nothing in a terminal, which has one chat and one sender.
const LEFT_OUT: [&str; 4] = ["chat", "sender", "key", "id"];

/// Takes the place of the log.
pub fn start<W: for<'a> MakeWriter<'a> + Send + Sync + 'static>(writer: W) {
    let is_shown = |event: &Metadata<'_>| {
        event.is_event() && *event.level() <= Level::DEBUG && layer_of(event).is_some()
    };
    tracing_subscriber::registry()
        .with(Explain(writer).with_filter(filter_fn(is_shown)))
        .init();
}

fn layer_of(event: &Metadata<'_>) -> Option<&'static str> {
    let path = event.target().strip_prefix("tower_reply::")?;
    let is_within = |module: &str| {
        path.strip_prefix(module)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    };
    let (_, name) = LAYERS.iter().find(|(module, _)| is_within(module))?;
    Some(name)
}

struct Explain<W>(W);

impl<S: Subscriber, W: for<'a> MakeWriter<'a> + 'static> Layer<S> for Explain<W> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut words = Words::default();
        event.record(&mut words);
        let layer = layer_of(event.metadata()).unwrap_or_default();
        // An error may quote a server, which must not steer the terminal.
        let line = format!("  {layer:<10} {}{}", words.message, words.details)
            .replace(char::is_control, " ");
        let _ = self.0.make_writer().write_all((line + "\n").as_bytes());
    }
}

#[derive(Default)]
struct Words {
    message: String,
    details: String,
}

impl Visit for Words {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name if LEFT_OUT.contains(&name) => Ok(()),
            name => write!(self.details, "  {name}={value:?}"),
        };
    }
}
