//! Counts what the layers do, for `/metrics`. Every label is a configured name or a fixed word.

use std::{fmt, sync::Arc};

use futures::TryStreamExt;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::Instant;

use crate::{
    Error, Inbound, Outcome, PerRequestRetryLayer, Reply,
    failover::{ProfileState, ProfileStatus},
    inbox::Backlog,
    message::Event,
    queue::QueueSnapshot,
};

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Counters<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;

#[derive(Clone)]
pub(super) struct Metrics(Arc<Instruments>);

struct Instruments {
    messages: Counters<2>,
    retries: Counters<1>,
    failovers: Counters<1>,
    tokens: Counters<1>,
    first_piece: Histogram,
}

/// What is read at each scrape, and not counted as it happens.
pub(super) struct Levels {
    pub(super) queue: QueueSnapshot,
    pub(super) profiles: Vec<ProfileStatus>,
    /// `None` without a store, or while it is away.
    pub(super) backlog: Option<Backlog>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        Self(Arc::new(Instruments {
            messages: Family::default(),
            retries: Family::default(),
            failovers: Family::default(),
            tokens: Family::default(),
            first_piece: Histogram::new(exponential_buckets(0.125, 2.0, 11)),
        }))
    }

    pub(super) fn count_message(&self, channel: &str, result: &Result<Outcome, Error>) {
        let outcome = match result {
            // It is counted when the inbox has dealt with it.
            Ok(Outcome::Stored) => return,
            Ok(outcome) => format!("{outcome:?}").to_lowercase(),
            Err(_) => "failed".into(),
        };
        let labels = [("channel", channel.to_owned()), ("outcome", outcome)];
        self.0.messages.get_or_create(&labels).inc();
    }

    pub(super) fn count_retries(
        &self,
        layer: PerRequestRetryLayer,
        target: &str,
    ) -> PerRequestRetryLayer {
        let counter = self
            .0
            .retries
            .get_or_create(&[("target", target.to_owned())])
            .clone();
        layer.with_on_retry(move |_| {
            counter.inc();
        })
    }

    pub(super) fn time_first_piece(&self, message: &Inbound) {
        let (histogram, arrived) = (self.0.first_piece.clone(), Instant::now());
        message
            .turn()
            .on_visible(move || histogram.observe(arrived.elapsed().as_secs_f64()));
    }

    pub(super) fn watch(&self, reply: Reply) -> Reply {
        let instruments = self.0.clone();
        Reply::new(reply.inspect_ok(move |event| match event {
            Event::Usage(usage) => {
                for (direction, tokens) in [
                    ("input", usage.input_tokens),
                    ("output", usage.output_tokens),
                ] {
                    instruments
                        .tokens
                        .get_or_create(&[("direction", direction.into())])
                        .inc_by(tokens);
                }
            }
            Event::Model(answerer) => {
                for attempt in &answerer.failed {
                    let class = attempt.class.to_string().replace(' ', "_");
                    instruments
                        .failovers
                        .get_or_create(&[("class", class)])
                        .inc();
                }
            }
            _ => {}
        }))
    }

    pub(super) fn encode(&self, levels: &Levels) -> Result<String, fmt::Error> {
        let Instruments {
            messages,
            retries,
            failovers,
            tokens,
            first_piece,
        } = &*self.0;
        let mut registry = Registry::with_prefix("tower_reply");
        registry.register("messages", "Messages by outcome", messages.clone());
        registry.register("retries", "Repeated requests", retries.clone());
        registry.register(
            "failovers",
            "Attempts that failed before another target answered",
            failovers.clone(),
        );
        registry.register("tokens", "Tokens that models reported", tokens.clone());
        registry.register(
            "first_piece_seconds",
            "From a message to the first piece of its reply",
            first_piece.clone(),
        );

        let mut gauge = |name, help, level: u64| {
            registry.register(
                name,
                help,
                ConstGauge::new(i64::try_from(level).unwrap_or(i64::MAX)),
            );
        };
        let out_of_use = |profile: &&ProfileStatus| {
            profile.state != ProfileState::Ready || !profile.cooldowns.is_empty()
        };
        gauge(
            "profiles_cooling",
            "Profiles out of use for some model",
            levels.profiles.iter().filter(out_of_use).count() as u64,
        );
        gauge(
            "turns_running",
            "Turns that are running",
            levels.queue.running as u64,
        );
        gauge(
            "queue_depth",
            "Messages that wait behind a turn",
            levels.queue.waiting as u64,
        );
        if let Some(backlog) = &levels.backlog {
            gauge(
                "inbox_backlog",
                "Stored messages not yet dealt with",
                backlog.entries.values().sum(),
            );
            gauge(
                "dead_letters",
                "Messages that were given up",
                backlog.dead_letters,
            );
        }
        let mut exposition = String::new();
        text::encode(&mut exposition, &registry).map(|()| exposition)
    }
}
