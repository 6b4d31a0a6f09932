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

/// A layer's log target is `tower_reply::` and its name. Other code logs under longer paths.
fn layer_of<'a>(event: &Metadata<'a>) -> Option<&'a str> {
    let name = event.target().strip_prefix("tower_reply::")?;
    (!name.contains("::")).then_some(name)
}

/// `HumanDelay` for `human_delay`.
fn type_name(layer: &str) -> String {
    let capitalised = |word: &str| {
        let (first, rest) = word.split_at_checked(1).unwrap_or_default();
        first.to_uppercase() + rest
    };
    layer.split('_').map(capitalised).collect()
}

struct Explain<W>(W);

impl<S: Subscriber, W: for<'a> MakeWriter<'a> + 'static> Layer<S> for Explain<W> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut words = Words::default();
        event.record(&mut words);
        let layer = type_name(layer_of(event.metadata()).unwrap_or_default());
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
