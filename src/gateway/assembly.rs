//! Fills a [`DefaultStack`] from the config, for a channel or the terminal.

use std::sync::Arc;

use tower::{
    layer::util::Identity,
    util::{MapRequestLayer, MapResultLayer},
};

use super::{
    Config, ConfigError,
    budget::Budgets,
    chat_routes::ChatRoutes,
    chats::{Erasers, MemoryChats},
    config::{ChannelEntry, under},
    directory::Directory,
    metrics::Metrics,
    models::Models,
    parts::Parts,
    storage::{Location, Storage},
};
use crate::{
    DefaultStack, FailoverLayer, Inbound, QueueLayer, RateLimitLayer, SessionLayer, Stage,
    channel::{Capability, Channel},
    chunker::ReasoningTags,
    command::Commands,
    inbox::OutageTracker,
    session::Envelope,
    store::RecordStore,
};

/// What the stacks of all channels have in common.
#[derive(Clone)]
pub(super) struct Assembly {
    pub(super) models: Arc<Models>,
    /// `None` for the echo.
    pub(super) failover: Option<FailoverLayer>,
    pub(super) location: Location,
    /// `None` while the state is in memory.
    pub(super) storage: Option<Storage>,
    pub(super) directory: Directory,
    pub(super) erasers: Erasers,
    /// Used while the state is in memory.
    pub(super) memory: MemoryChats,
    pub(super) budgets: Budgets,
    routes: ChatRoutes,
    #[cfg(feature = "handoff")]
    pub(super) handoffs: super::handoff::Handoffs,
    pub(super) commands: Arc<Commands>,
    pub(super) metrics: Metrics,
    pub(super) outages: OutageTracker,
    pub(super) queue: QueueLayer,
    pub(super) sessions: SessionLayer,
    #[cfg(feature = "media")]
    media: Option<crate::MediaLayer>,
    #[cfg(feature = "tools")]
    pub(super) tools: super::tools::Tools,
    user_layers: Vec<UserLayer>,
}

/// A layer that was given to the builder.
#[derive(Clone)]
pub(super) struct UserLayer {
    /// A platform or one of its accounts. `None` is every channel.
    pub(super) channel: Option<String>,
    pub(super) add: Arc<dyn Fn(DefaultStack) -> DefaultStack + Send + Sync>,
}

impl UserLayer {
    pub(super) fn is_for(&self, label: &str) -> bool {
        let platform = label.split('/').next();
        let channel = self.channel.as_deref();
        channel.is_none_or(|channel| channel == label) || channel == platform
    }
}

impl Assembly {
    pub(super) fn new(
        config: &Config,
        (location, records): (Location, Arc<dyn RecordStore>),
        models: Models,
        commands: Commands,
        user_layers: Vec<UserLayer>,
        #[cfg(feature = "tools")] tools: super::tools::Tools,
    ) -> Result<Self, ConfigError> {
        let storage = location.storage.clone();
        let mut sessions = config.session.layer().map_err(under("session"))?;
        if config.llm.model.is_none() {
            // The echo should say back only what was typed.
            sessions = sessions.with_envelope(Envelope::off());
        }
        let (metrics, directory) = (Metrics::new(), Directory::default());
        let (erasers, memory) = (Erasers::new(storage.as_ref()), MemoryChats::default());
        let sessions = sessions.with_store(memory.sessions.clone());
        #[cfg(feature = "tools")]
        erasers.add(tools.approvals());
        let parts = Parts {
            records: &records,
            metrics: &metrics,
            #[cfg(feature = "handoff")]
            directory: &directory,
            #[cfg(feature = "handoff")]
            erasers: &erasers,
        };
        let budgets = Budgets::new(config, &parts)?;
        Ok(Self {
            routes: ChatRoutes::new(
                config,
                #[cfg(feature = "tools")]
                &tools,
            ),
            #[cfg(feature = "handoff")]
            handoffs: super::handoff::Handoffs::new(config, &parts)?,
            #[cfg(feature = "media")]
            media: media_layer(config, &models, storage.as_ref(), &metrics, &budgets),
            failover: models.failover(config, storage.as_ref()),
            models: Arc::new(models),
            location,
            storage,
            directory,
            erasers,
            memory,
            budgets,
            commands: Arc::new(commands),
            metrics,
            outages: OutageTracker::default(),
            queue: config.queue.layer().map_err(under("queue"))?,
            sessions,
            #[cfg(feature = "tools")]
            tools,
            user_layers,
        })
    }

    /// The same with its state in memory. Profile health stays in the store if a profile uses OAuth.
    pub(super) fn for_terminal(&self, config: &Config) -> Self {
        let mut assembly = self.clone();
        assembly.storage = None;
        let has_logins = self.models.profiles.iter().any(|profile| profile.is_oauth);
        if !has_logins {
            assembly.failover = self.models.failover(config, None);
        }
        assembly.budgets = self.budgets.in_memory(config);
        #[cfg(feature = "media")]
        {
            let (storage, budgets) = (self.storage.as_ref(), &assembly.budgets);
            let storage = storage.filter(|_| has_logins);
            assembly.media = media_layer(config, &self.models, storage, &self.metrics, budgets);
        }
        assembly
    }

    /// A channel's stack, with all but its inbox.
    pub(super) fn stack(
        &self,
        config: &Config,
        entry: &ChannelEntry,
        platform: &dyn Channel,
        rate_limit: RateLimitLayer,
    ) -> Result<DefaultStack, ConfigError> {
        let (label, channel, reply) = (&entry.label, &entry.common, &entry.reply);
        let mut directives = self.models.choices.clone();
        let model_command = self.commands.get("model");
        directives.model_for_everyone = model_command.is_some_and(|it| !it.is_owners_only());
        let mut sessions = self.sessions.clone();
        if let Some(prefix) = &reply.prefix {
            sessions = sessions.with_reply_prefix(prefix.as_str());
        }
        if let Some(storage) = &self.storage {
            sessions = sessions.with_store(storage.clone());
        }
        let has = |capability| platform.capabilities().contains(&capability);
        let (format, emoji) = (platform.format(), has(Capability::Emoji));
        let chunk = reply.chunk_layer(&format)?;
        let send_retry = channel.retry.apply(platform.retry())?;
        let default_model = config.llm.model.clone();

        let mut stack = DefaultStack::new(self.models.llm.clone(), platform.sink(), format)
            .with_access(channel.access.layer()?)
            .with_dedupe(config.inbound.dedupe()?)
            .with_debounce(config.inbound.debounce(channel.debounce_ms)?)
            .with_directives(directives.layer()?)
            .with_mention(channel.mention.layer()?)
            .with_queue(self.queue.clone())
            .with_overflow_notice(&config.overflow.overflow_notice)
            .with_lines(reply.lines.clone())
            .with_deliver(reply.deliver(has(Capability::Typing))?)
            .with_commands(Commands::clone(&self.commands))
            .with_status(move |status, _, _| match &default_model {
                Some(model) if status.model().is_none() => status.with_model(model.clone()),
                _ => status,
            })
            .with_status(move |status, _, _| status.with_emoji(emoji))
            .with_session(sessions)
            .with_empty_reply(Identity::new())
            .with_chunk(chunk)
            .with_human_delay(reply.human_delay.layer().map_err(under("human_delay"))?)
            .with_send_retry(self.metrics.count_retries(send_retry, label));
        // Where the bot answers everything, its session has all that the group says.
        #[cfg(feature = "group-context")]
        if config.inbound.group_context > 0 && channel.mention.require_mention {
            let layer = crate::GroupContextLayer::new(config.inbound.group_context);
            stack = stack.with_group_context(match &self.storage {
                Some(storage) => layer.with_store(storage.clone()),
                None => {
                    self.erasers.add(layer.clone());
                    layer
                }
            });
        }
        stack = match self.failover.clone() {
            Some(failover) => {
                let retry = self.models.retry.clone();
                let retry = self.metrics.count_retries(retry, "model");
                stack.with_failover(failover).with_llm_retry(retry)
            }
            None => stack.with_llm_retry(Identity::new()),
        };
        stack = match channel.rate_limit {
            true => stack.with_rate_limit(channel.rates.apply(rate_limit)?),
            false => stack.with_rate_limit(Identity::new()),
        };
        if let Some(download) = config.inbound.download(platform.downloader()) {
            stack = stack.with_download(download);
        }
        #[cfg(feature = "media")]
        if let Some(media) = self.media.clone() {
            stack = stack.with_media(media);
        }
        #[cfg(feature = "tools")]
        {
            let channel = (label.as_str(), platform.capabilities());
            stack = (self.tools).add_to(stack, &config.tools, self.storage.as_ref(), channel);
        }
        if let Some(tags) = reply.chunk.reasoning_tags.as_ref().map(ReasoningTags::new) {
            // For the session's summaries, and for the provider to judge whether a reply is empty.
            let add_tags = MapRequestLayer::new(move |mut message: Inbound| {
                message.extensions_mut().insert(tags.clone());
                message
            });
            stack = stack.with_layer(Stage::REPLY, add_tags);
        }
        stack = self.routes.add_to(stack, config, entry, platform);
        stack = self.budgets.add_to(stack);
        #[cfg(feature = "handoff")]
        {
            stack = self.handoffs.add_to(stack, config, entry, platform)?;
        }
        Ok(self.with_metrics_and_user_layers(stack, label))
    }

    /// Messages are counted above the user's layers and model calls below them, so that what those
    /// layers refuse, or ask of the model, is counted too.
    fn with_metrics_and_user_layers(&self, mut stack: DefaultStack, label: &str) -> DefaultStack {
        let count = MapResultLayer::new(self.metrics.message_counter(label));
        if self.storage.is_some() {
            // An inbox answers before the turn, so the turn's outcome is counted below it too.
            stack = stack.with_layer(Stage::STORED, count.clone());
        } else {
            stack = stack.with_layer(Stage::DEDUPED, self.memory.clone());
        }
        stack = stack
            .with_layer(Stage::RECEIVE, count)
            .with_layer(Stage::SHAPE, self.directory.capture_sink(label))
            .with_layer(Stage::DEDUPED, self.metrics.first_piece_timer());
        let user_layers = self.user_layers.iter().filter(|layer| layer.is_for(label));
        user_layers
            .fold(stack, |stack, layer| (layer.add)(stack))
            .with_layer(Stage::MODEL, self.metrics.model_counter())
    }
}

/// All channels share it, and so its decoders. `None` if it is turned off.
#[cfg(feature = "media")]
#[cfg_attr(not(feature = "transcription"), expect(unused_variables))]
fn media_layer(
    config: &Config,
    models: &Models,
    storage: Option<&Storage>,
    metrics: &Metrics,
    budgets: &Budgets,
) -> Option<crate::MediaLayer> {
    // The loader has checked it.
    let layer = config.media.layer.layer().ok()?;
    let mut layer = layer.with_max_image_bytes(config.inbound.max_image_bytes);
    if let Some(storage) = storage {
        layer = layer.with_store(storage.clone());
    }
    #[cfg(feature = "transcription")]
    if let Some(transcriber) =
        models.transcriber(config, storage, metrics, |llm| budgets.metered(llm))
    {
        layer = layer.with_transcription_model(transcriber);
    }
    config.media.own.enabled.then_some(layer)
}
