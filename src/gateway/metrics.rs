//! Counts what the layers do, for `/metrics`. Every label is a configured name, a fixed word,
//! or one of a bounded number of tools.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicU64},
};

use futures::StreamExt;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::Instant;
use tower::{ServiceBuilder, util::MapRequestLayer};

use crate::{
    Error, Inbound, Outcome, PerRequestRetryLayer, Prompt, Reply,
    budget::{Level, Limit},
    failover::{Exhausted, ProfileState, ProfileStatus},
    inbox::Backlog,
    message::{Attempt, BoxBot, BoxLlm, ErrorClass, Event, Usage, UsageListeners},
    queue::QueueSnapshot,
    stack::StackLayer,
};

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const OUTCOMES: [&str; 9] = [
    "answered",
    "silent",
    "duplicate",
    "merged",
    "cancelled",
    "refused",
    "ignored",
    "dropped",
    "failed",
];

type Counters<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;
type Gauges = Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>;

#[derive(Clone)]
pub(super) struct Metrics(Arc<Instruments>);

struct Instruments {
    messages: Counters<2>,
    retries: Counters<1>,
    failovers: Counters<1>,
    tokens: Counters<1>,
    cache_tokens: Counters<1>,
    /// The series of those two: input, output, read and written.
    token_series: [Counter; 4],
    first_piece: Histogram,
    budget_refusals: Counters<2>,
    budget_used: Gauges,
    budget_limit: Gauges,
}

/// What is read at each scrape, and not counted as it happens.
pub(super) struct Levels {
    pub(super) counters: super::counters::Counters,
    #[cfg(feature = "tools")]
    pub(super) tools: super::tools::Tools,
    pub(super) queue: QueueSnapshot,
    pub(super) profiles: Vec<ProfileStatus>,
    /// `None` without a store, or while it is unavailable.
    pub(super) backlog: Option<Backlog>,
    /// For each channel that gets receipts, how many said that a message was not delivered.
    pub(super) failed_receipts: Vec<(String, u64)>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let (tokens, cache_tokens) = (Counters::<1>::default(), Counters::<1>::default());
        let token_series = [
            (&tokens, "direction", "input"),
            (&tokens, "direction", "output"),
            (&cache_tokens, "operation", "read"),
            (&cache_tokens, "operation", "write"),
        ]
        .map(|(family, label, value)| family.get_or_create(&[(label, value.into())]).clone());
        Self(Arc::new(Instruments {
            messages: Family::default(),
            retries: Family::default(),
            failovers: Family::default(),
            tokens,
            cache_tokens,
            token_series,
            first_piece: Histogram::new(exponential_buckets(0.125, 2.0, 11)),
            budget_refusals: Family::default(),
            budget_used: Family::default(),
            budget_limit: Family::default(),
        }))
    }

    /// Starts series at zero, since Prometheus's `rate` misses the first increment of a new series.
    pub(super) fn declare<'a>(&self, channels: impl Iterator<Item = &'a str>) {
        for channel in channels {
            for outcome in OUTCOMES {
                self.add_messages(channel, outcome.into(), 0);
            }
        }
    }

    fn add_messages(&self, channel: &str, outcome: String, count: u64) {
        let labels = [("channel", channel.to_owned()), ("outcome", outcome)];
        self.0.messages.get_or_create(&labels).inc_by(count);
    }

    pub(super) fn add_tokens(&self, usage: &Usage) {
        let [input, output, read, written] = &self.0.token_series;
        input.inc_by(usage.input_tokens);
        output.inc_by(usage.output_tokens);
        read.inc_by(usage.cached_tokens);
        written.inc_by(usage.cache_write_tokens);
    }

    pub(super) fn add_budget_refusals(&self, scope: impl fmt::Display, limit: Limit, count: u64) {
        let labels = [("scope", scope.to_string()), ("limit", limit.to_string())];
        self.0.budget_refusals.get_or_create(&labels).inc_by(count);
    }

    pub(super) fn set_budget_levels(&self, total: &[Level]) {
        for level in total {
            let labels = [("limit", level.limit.to_string())];
            self.0.budget_used.get_or_create(&labels).set(level.used);
            self.0
                .budget_limit
                .get_or_create(&labels)
                .set(level.allowed);
        }
    }

    pub(super) fn message_counter(
        &self,
        channel: &str,
    ) -> impl Fn(Result<Outcome, Error>) -> Result<Outcome, Error> + Clone + use<> {
        let (metrics, channel) = (self.clone(), Arc::<str>::from(channel));
        move |result| {
            let outcome = match &result {
                // It is counted when the inbox has handled it.
                Ok(Outcome::Stored) => return result,
                Ok(outcome) => format!("{outcome:?}").to_lowercase(),
                Err(_) => "failed".into(),
            };
            metrics.add_messages(&channel, outcome, 1);
            result
        }
    }

    pub(super) fn count_retries(
        &self,
        layer: PerRequestRetryLayer,
        target: &str,
    ) -> PerRequestRetryLayer {
        let labels = [("target", target.to_owned())];
        let counter = self.0.retries.get_or_create(&labels).clone();
        layer.with_on_retry(move |_| {
            counter.inc();
        })
    }

    pub(super) fn first_piece_timer(&self) -> impl StackLayer<BoxBot> {
        let histogram = self.0.first_piece.clone();
        MapRequestLayer::new(move |message: Inbound| {
            // Nobody waits for what the program sends first.
            if !message.is_send() {
                let (histogram, arrived) = (histogram.clone(), Instant::now());
                let observe = move || histogram.observe(arrived.elapsed().as_secs_f64());
                message.turn().on_visible(observe);
            }
            message
        })
    }

    pub(super) fn model_counter(&self) -> impl StackLayer<BoxLlm> {
        let (listening, counting) = (self.clone(), self.clone());
        ServiceBuilder::new()
            .map_request(move |mut prompt: Prompt| {
                // This counts the tokens of a call whose reply is not read to its end.
                let metrics = listening.clone();
                UsageListeners::add(&mut prompt, move |usage| metrics.add_tokens(usage));
                prompt
            })
            .map_result(move |result| counting.watch_model(result))
    }

    /// Counts the tokens and the failed attempts in what failover gives.
    fn watch_model(self, result: Result<Reply, Error>) -> Result<Reply, Error> {
        let reply = result.inspect_err(|error| self.count_failovers(attempts_in(error)))?;
        // After a restart the list of attempts comes again, with more at its end.
        let mut counted = 0;
        Ok(reply.wrap(|events| {
            events.inspect(move |event| {
                let failed = match event {
                    Ok(Event::Usage(usage)) => return self.add_tokens(usage),
                    Ok(Event::Model(answerer)) => &answerer.failed[..],
                    Ok(_) => return,
                    Err(error) => attempts_in(error),
                };
                self.count_failovers(failed.get(counted..).unwrap_or_default());
                counted = counted.max(failed.len());
            })
        }))
    }

    fn count_failovers(&self, attempts: &[Attempt]) {
        for attempt in attempts {
            self.count_failover(attempt.class);
        }
    }

    pub(super) fn count_failover(&self, class: ErrorClass) {
        let class = class.to_string().replace(' ', "_");
        self.0.failovers.get_or_create(&[("class", class)]).inc();
    }

    pub(super) fn encode(&self, levels: &Levels) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("tower_reply");
        levels.counters.register_in(&mut registry);
        #[cfg(feature = "tools")]
        levels.tools.register_in(&mut registry);
        let own = &*self.0;
        let failed_receipts = Counters::<1>::default();
        for (channel, failed) in &levels.failed_receipts {
            let labels = [("channel", channel.clone())];
            failed_receipts.get_or_create(&labels).inc_by(*failed);
        }
        let profiles_cooling = levels.profiles.iter().filter(|profile| {
            profile.state != ProfileState::Ready || !profile.cooldowns.is_empty()
        });
        let gauge = |level: u64| ConstGauge::new(i64::try_from(level).unwrap_or(i64::MAX));

        macro_rules! register {
            ($($name:literal, $help:literal: $metric:expr;)*) => {
                $(registry.register($name, $help, $metric);)*
            };
        }
        register! {
            "messages", "Messages by outcome": own.messages.clone();
            "retries", "Repeated requests": own.retries.clone();
            "failovers", "Attempts on a model and profile that failed": own.failovers.clone();
            "tokens", "Tokens that models used": own.tokens.clone();
            "cache_tokens", "Input tokens read from or written to a provider's cache":
                own.cache_tokens.clone();
            "first_piece_seconds", "From a message to the first piece of its reply":
                own.first_piece.clone();
            "budget_refusals", "Turns and model calls that a budget refused":
                own.budget_refusals.clone();
            "budget_used", "What all replicas have used of the total budget in its minute or day":
                own.budget_used.clone();
            "budget_limit", "The limits of the total budget": own.budget_limit.clone();
            "failed_receipts", "Messages that a platform accepted and could not deliver":
                failed_receipts;
            "profiles_cooling", "Profiles out of use for some model":
                gauge(profiles_cooling.count() as u64);
            "turns_running", "Turns that are running": gauge(levels.queue.running as u64);
            "queue_depth", "Messages that wait behind a turn": gauge(levels.queue.waiting as u64);
        }
        if let Some(backlog) = &levels.backlog {
            register! {
                "inbox_backlog", "Stored messages not yet dealt with":
                    gauge(backlog.entries.values().sum());
                "dead_letters", "Messages that were given up": gauge(backlog.dead_letters);
            }
        }
        let mut exposition = String::new();
        text::encode(&mut exposition, &registry).map(|()| exposition)
    }
}

fn attempts_in(error: &Error) -> &[Attempt] {
    error.find::<Exhausted>().map_or(&[], Exhausted::attempts)
}
