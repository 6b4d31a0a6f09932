//! The one place that puts all the layers in order.

use std::sync::Arc;

use tower::{Layer, ServiceBuilder, util::MapResultLayer};

use super::{
    Config, ConfigError,
    config::{ChannelConfig, Location, ReplyConfig},
    metrics::Metrics,
    models::ModelStack,
    storage::Storage,
};
use crate::{
    Address, CommandLayer, Error, Inbound, Outcome, PerRequestRetryLayer, QueueLayer,
    RateLimitLayer, SessionLayer,
    channel::{Downloader, terminal::Terminal},
    chunker::ReasoningTags,
    command::{Commands, Status},
    failover::{HealthStore, MemoryHealthStore, ProfileState, ProfileStatus},
    markup::Format,
    message::{BoxBot, BoxSink},
    session::Envelope,
    transport::BoxHttp,
};

/// What the stacks of all channels have in common.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) models: Arc<ModelStack>,
    /// Where the tokens that an OAuth refresh gives are kept.
    pub(super) logins: Arc<dyn HealthStore>,
    pub(super) location: Location,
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
            typing: false,
        }
    }
}

impl Shared {
    pub(super) fn new(config: &Config, http: &BoxHttp) -> Result<Self, ConfigError> {
        let location = config.store.location()?;
        let (storage, metrics) = (location.storage(), Metrics::new());
        let models = ModelStack::new(config, http, storage.as_ref(), &metrics)?;
        let mut sessions = config.session.layer()?;
        if config.llm.model.is_none() {
            // The echo should say back only what was typed.
            sessions = sessions.with_envelope(Envelope::off());
        }
        let commands = config.commands.apply(Commands::default())?;
        Ok(Self {
            models: Arc::new(models),
            logins: storage
                .clone()
                .map_or_else(|| Arc::new(MemoryHealthStore::default()) as _, |it| it as _),
            location,
            storage,
            metrics,
            commands: Arc::new(commands),
            sessions,
            queue: config.queue.layer()?,
        })
    }

    /// The same with its state in memory, but for the health of profiles where one has a login.
    pub(super) fn for_terminal(
        &self,
        config: &Config,
        http: &BoxHttp,
    ) -> Result<Self, ConfigError> {
        let mut shared = self.clone();
        let mut profiles = config.providers.values().flat_map(|it| &it.profiles);
        if shared.storage.take().is_some() && !profiles.any(|profile| profile.oauth.is_some()) {
            shared.models = Arc::new(ModelStack::new(config, http, None, &self.metrics)?);
        }
        Ok(shared)
    }

    /// The layers above the inbox, around it or around the [`turns`](Self::turns) themselves.
    pub(super) fn admit(
        &self,
        label: &str,
        channel: &ChannelConfig,
        inner: BoxBot,
    ) -> Result<BoxBot, ConfigError> {
        let commands = self.commands.clone();
        let bot = ServiceBuilder::new()
            .map_result(self.count(label))
            .layer(channel.access.layer()?)
            .map_request(move |message| commands.classify(message))
            .service(inner);
        Ok(BoxBot::new(bot))
    }

    fn count(
        &self,
        label: &str,
    ) -> impl Fn(Result<Outcome, Error>) -> Result<Outcome, Error> + Clone + use<> {
        let (metrics, label) = (self.metrics.clone(), Arc::<str>::from(label));
        move |result| {
            metrics.count_message(&label, &result);
            result
        }
    }

    /// The layers below the inbox.
    pub(super) fn turns(
        &self,
        label: &str,
        config: &Config,
        channel: &ChannelConfig,
        reply: &ReplyConfig,
        ends: Ends,
    ) -> Result<BoxBot, ConfigError> {
        let sink = ServiceBuilder::new()
            .layer(reply.chunk.layer(ends.format)?)
            .layer(reply.human_delay()?)
            .layer(
                self.metrics
                    .count_retries(channel.retry.apply(ends.retry)?, label),
            )
            .service(if channel.rate_limit {
                BoxSink::new(channel.rates.apply(ends.rate_limit)?.layer(ends.sink))
            } else {
                ends.sink
            });

        let mut directives = self.models.choices.clone();
        directives.model_for_everyone = self
            .commands
            .get("model")
            .is_some_and(|model| !model.is_owners_only());
        let queue = self
            .queue
            .clone()
            .with_overflow_notice(sink.clone(), &config.overflow.overflow_notice);
        let mut sessions = self.sessions.clone();
        if let Some(prefix) = &reply.prefix {
            sessions = sessions.with_reply_prefix(prefix.as_str());
        }
        if let Some(storage) = &self.storage {
            sessions = sessions.with_store(storage.clone());
        }

        // An inbox answers before the turn, so the turn's outcome is counted below it too.
        let count = self
            .storage
            .as_ref()
            .map(|_| MapResultLayer::new(self.count(label)));
        let timing = self.metrics.clone();
        let tags = reply.chunk.reasoning_tags.as_ref().map(ReasoningTags::new);

        let bot = ServiceBuilder::new()
            .option_layer(count)
            .layer(config.inbound.dedupe()?)
            .map_request(move |message| {
                timing.time_first_piece(&message);
                message
            })
            .layer(config.inbound.debounce(channel.debounce_ms)?)
            .layer(directives.layer()?)
            .layer(channel.mention.layer()?)
            .layer(queue)
            .layer(reply.deliver(sink, ends.typing)?)
            .layer(
                CommandLayer::new(Commands::clone(&self.commands))
                    .with_status(self.status(config, ends.emoji)),
            )
            .option_layer(config.inbound.download(ends.downloader))
            .map_request(move |mut message: Inbound| {
                // For the session's summaries, and for the provider to judge whether a reply is empty.
                if let Some(tags) = &tags {
                    message.extensions_mut().insert(tags.clone());
                }
                message
            })
            .layer(sessions)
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
