//! The one place that puts all the layers in order.

use std::sync::Arc;

use tower::{Layer, ServiceBuilder, util::MapResultLayer};

use super::{
    Config, ConfigError,
    config::{ChannelConfig, ReplyConfig},
    metrics::Metrics,
    models::ModelStack,
    storage::Storage,
};
use crate::{
    AccessLayer, Address, CommandLayer, DirectiveLayer, Error, InboxLayer, MentionLayer, Outcome,
    PerRequestRetryLayer, QueueLayer, RateLimitLayer, SessionLayer,
    channel::{Downloader, terminal::Terminal},
    command::{Commands, Status},
    failover::{ProfileState, ProfileStatus},
    markup::Format,
    message::{BoxBot, BoxSink},
    session::Envelope,
};

/// What the stacks of all channels have in common.
pub(super) struct Shared {
    pub(super) models: ModelStack,
    pub(super) commands: Arc<Commands>,
    pub(super) storage: Option<Storage>,
    pub(super) metrics: Metrics,
    pub(super) queue: QueueLayer,
    sessions: SessionLayer,
}

/// A platform's part of its stack.
pub(super) struct Ends {
    pub(super) format: Format,
    pub(super) sink: BoxSink,
    pub(super) retry: PerRequestRetryLayer,
    pub(super) rate_limit: RateLimitLayer,
    pub(super) downloader: Option<Downloader>,
    /// Whether emoji suit the platform.
    pub(super) emoji: bool,
    /// Whether it has a typing sign. Asking for one in vain would still spend its overall rate.
    pub(super) typing: bool,
}

impl Ends {
    pub(super) fn terminal(terminal: &Terminal) -> Self {
        Self {
            format: terminal.format(),
            sink: BoxSink::new(terminal.sink()),
            retry: PerRequestRetryLayer::default(),
            rate_limit: RateLimitLayer::per_chat(),
            downloader: None,
            emoji: false,
            typing: true,
        }
    }
}

impl Shared {
    pub(super) fn new(
        config: &Config,
        models: ModelStack,
        storage: Option<Storage>,
        metrics: Metrics,
    ) -> Result<Self, ConfigError> {
        config.store.location()?;
        config
            .reply
            .chunk(Format::markdown())
            .map_err(|error| error.under("reply"))?;
        let mut sessions = config
            .session
            .layer()
            .map_err(|error| error.under("session"))?;
        if config.llm.model.is_none() {
            // The echo should say back only what was typed.
            sessions = sessions.with_envelope(Envelope::off());
        }
        if let Some(storage) = &storage {
            sessions = sessions.with_store(storage.clone());
        }
        let commands = config
            .commands
            .registry()
            .map_err(|error| error.under("commands"))?;
        Ok(Self {
            models,
            storage,
            metrics,
            commands: Arc::new(commands),
            sessions,
            queue: config.queue.layer(),
        })
    }

    pub(super) fn bot(
        &self,
        label: &str,
        config: &Config,
        channel: &ChannelConfig,
        reply: &ReplyConfig,
        ends: Ends,
        inbox: Option<InboxLayer>,
    ) -> Result<BoxBot, ConfigError> {
        let sink = ServiceBuilder::new()
            .layer(reply.chunk(ends.format)?)
            .layer(reply.human_delay())
            .layer(
                self.metrics
                    .count_retries(channel.retry.apply(ends.retry)?, label),
            )
            .service(if channel.rate_limit {
                BoxSink::new(channel.rates.apply(ends.rate_limit)?.layer(ends.sink))
            } else {
                ends.sink
            });

        let ids = |ids: &[String]| {
            ids.iter()
                .map(|id| id.trim().to_owned())
                .collect::<Vec<_>>()
        };
        let access = AccessLayer::new()
            .with_allowed(ids(channel.allow_from.as_deref().unwrap_or_default()))
            .with_owners(ids(&channel.owners));
        let commands = self.commands.clone();
        let directives = DirectiveLayer::default()
            .with_models(self.models.choices.clone())
            .with_model_for_everyone(
                commands
                    .get("model")
                    .is_some_and(|model| !model.is_owners_only()),
            );
        let queue = self
            .queue
            .clone()
            .with_overflow_notice(sink.clone(), &config.queue.overflow_notice);
        let sessions = reply
            .prefix
            .iter()
            .fold(self.sessions.clone(), |layer, prefix| {
                layer.with_reply_prefix(prefix.as_str())
            });

        let (metrics, label) = (self.metrics.clone(), Arc::<str>::from(label));
        let count = MapResultLayer::new(move |result: Result<Outcome, Error>| {
            metrics.count_message(&label, &result);
            result
        });
        // An inbox answers before the turn, so the turn's outcome is counted below it.
        let inbox = inbox.map(|inbox| (inbox, count.clone()));
        let (timing, watching) = (self.metrics.clone(), self.metrics.clone());

        let bot = ServiceBuilder::new()
            .layer(count)
            .layer(access)
            .map_request(move |message| commands.classify(message))
            .option_layer(inbox)
            .layer(config.inbound.dedupe())
            .map_request(move |message| {
                timing.time_first_piece(&message);
                message
            })
            .layer(config.inbound.debounce(channel.debounce_ms))
            .layer(directives)
            .layer(MentionLayer::default().with_required(channel.require_mention))
            .layer(queue)
            .layer(reply.deliver(sink, ends.typing))
            .layer(
                CommandLayer::new(Commands::clone(&self.commands))
                    .with_status(self.status(config, ends.emoji)),
            )
            .option_layer(config.inbound.download(ends.downloader))
            .layer(sessions)
            .map_response(move |reply| watching.watch(reply))
            .service(self.models.llm.clone());
        Ok(BoxBot::new(bot))
    }

    /// Adds the queue's and failover's figures to `/status`.
    fn status(
        &self,
        config: &Config,
        emoji: bool,
    ) -> impl Fn(Status, &Address, bool) -> Status + use<> {
        let (queue, health, default_model) = (
            self.queue.handle(),
            self.models.health.clone(),
            config.llm.model.clone(),
        );
        move |mut status, chat, is_owner| {
            if let Some(model) = default_model.clone().filter(|_| status.model().is_none()) {
                status = status.with_model(model);
            }
            let profiles = health
                .iter()
                .filter(|_| is_owner)
                .flat_map(|health| health.snapshot());
            let line = queue.chat(chat);
            profiles
                .fold(status, with_cooling)
                .with_queue(line.mode, line.waiting)
                .with_emoji(emoji)
        }
    }
}

fn with_cooling(status: Status, profile: ProfileStatus) -> Status {
    let name = profile
        .provider
        .iter()
        .fold(profile.id.to_string(), |id, provider| {
            format!("{provider}@{id}")
        });
    match profile.state {
        ProfileState::Expired => status.with_cooling(name, "expired", None),
        ProfileState::LoginNeeded => status.with_cooling(name, "needs a new login", None),
        _ => profile.cooldowns.iter().fold(status, |status, cooldown| {
            let scope = cooldown
                .model
                .iter()
                .fold(name.clone(), |name, model| format!("{name} for {model}"));
            status.with_cooling(scope, cooldown.reason, Some(cooldown.time_left))
        }),
    }
}
