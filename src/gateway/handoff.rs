//! Connects each channel to the staff chat.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

use super::{
    ChatError, ChatRef, Config, ConfigError, Gateway,
    config::{ChannelEntry, TERMINAL, under},
    directory::{Directory, Listing},
    parts::Parts,
};
use crate::{
    Address, DefaultStack, Delivery, Error, HandoffLayer, Inbound,
    channel::{Capability, Channel},
    command::Commands,
    handoff::{Channels, HUMAN, HandoffRecords, StaffChatError},
    message::Receipts,
    stack::handoff_commands,
    util::call_ready,
};

#[derive(Clone)]
pub(super) struct Handoffs {
    /// `None` without `[handoff]`.
    layer: Option<HandoffLayer>,
}

impl Handoffs {
    pub(super) fn new(config: &Config, parts: &Parts<'_>) -> Result<Self, ConfigError> {
        // An earlier config may have had the section.
        parts
            .erasers
            .add(HandoffRecords::new(parts.records.clone()));
        let Some(section) = &config.handoff.0 else {
            #[cfg(feature = "tools")]
            if config.tools.has_hand_off() && !config.channels.is_empty() {
                let problem = "`hand_off` needs a staff chat; add a [handoff] section with `staff`";
                return Err(ConfigError::at("tools.chat", problem));
            }
            return Ok(Self { layer: None });
        };
        let entry = section.staff_channel(&config.channels)?;
        let mut staff = Address::new(&entry.label, &section.staff.chat);
        if let Some(thread) = &section.staff.thread {
            staff = staff.with_thread(thread);
        }
        let channels = GatewayChannels {
            directory: parts.directory.clone(),
            staff: entry.label.clone(),
        };
        let layer = HandoffLayer::new(staff, channels)
            .with_config(section.layer.clone())
            .map_err(under("handoff"))?
            .with_store(parts.records.clone())
            .with_staff_lines(entry.reply.lines.clone())
            .with_thread_replies(entry.kind == "slack");
        Ok(Self { layer: Some(layer) })
    }

    pub(super) fn add_to(
        &self,
        stack: DefaultStack,
        _config: &Config,
        entry: &ChannelEntry,
        _platform: &dyn Channel,
    ) -> Result<DefaultStack, ConfigError> {
        // No answer could reach the terminal.
        let Some(layer) = self.layer.clone().filter(|_| entry.label != TERMINAL) else {
            return Ok(stack);
        };
        Ok(stack.with_handoff(layer.with_channel(entry.label.as_str())))
    }
}

/// Adds `/human` to what `/help` and the menus list.
pub(super) fn commands(own: Commands, config: &Config) -> Result<Commands, ConfigError> {
    if config.handoff.0.is_none() {
        return Ok(own);
    } else if own.get(HUMAN).is_some() {
        let problem = format!("the program has a command `/{HUMAN}`, which this section needs");
        return Err(ConfigError::at("handoff", problem));
    }
    let mut commands = handoff_commands();
    commands.merge(own);
    Ok(commands)
}

impl Gateway {
    /// Pauses the bot in a chat as `/human` does, and says whether it was not paused before.
    ///
    /// It returns once the pause is stored. The staff and the chat are told afterwards.
    pub async fn pause_chat(&self, chat: &ChatRef) -> Result<bool, ChatError> {
        let (layer, address) = self.handoff_of(chat).await?;
        let paused = layer.pause(&address).await;
        paused.map_err(|error| match error.find::<StaffChatError>() {
            Some(problem) => ChatError::Invalid(problem.to_string()),
            None => ChatError::Unavailable(error),
        })
    }

    /// Hands a chat back to the bot as `/resume` does, and says whether it was paused.
    pub async fn resume_chat(&self, chat: &ChatRef) -> Result<bool, ChatError> {
        let (layer, address) = self.handoff_of(chat).await?;
        layer.resume(&address).await.map_err(ChatError::Unavailable)
    }

    async fn handoff_of(&self, chat: &ChatRef) -> Result<(HandoffLayer, Address), ChatError> {
        let listing = self.assembly.directory.channel(&chat.channel)?;
        let Some(layer) = self.assembly.handoffs.layer.clone() else {
            let problem = "nobody could take the chat over; add a [handoff] section to the config";
            return Err(ChatError::Invalid(problem.into()));
        };
        let address = listing.address(&chat.chat, chat.thread.as_deref()).await?;
        Ok((layer.with_channel(listing.label.as_str()), address))
    }
}

/// The channels by their labels.
struct GatewayChannels {
    directory: Directory,
    staff: String,
}

impl GatewayChannels {
    fn listing(&self, label: &str) -> Result<Arc<Listing>, Error> {
        // An address has its channel in lower case.
        let is_staff = label.eq_ignore_ascii_case(&self.staff);
        let label = if is_staff { &self.staff } else { label };
        self.directory.channel(label).map_err(plain_error)
    }
}

/// Keeps the cause, by which an inbox knows whether to try again.
fn plain_error(error: ChatError) -> Error {
    match error {
        ChatError::Unavailable(error) => error,
        other => Error::new(other),
    }
}

/// The layer knows the staff chat only by its label and its id, and not the bot's account.
fn readdressed(delivery: Delivery, address: Address) -> Delivery {
    let mut new = Delivery::markdown(address, "").with_turn(delivery.turn().clone());
    if let Some(id) = delivery.id() {
        new = new.with_id(id);
    }
    if let Some(id) = delivery.reply_to() {
        new = new.with_reply_to(id);
    }
    new.with_content(delivery.into_content())
}

impl Channels for GatewayChannels {
    fn post(&self, delivery: Delivery) -> BoxFuture<'_, Result<Receipts, Error>> {
        Box::pin(async move {
            let (listing, chat) = (self.listing(&self.staff)?, delivery.address().clone());
            let address = listing.address(chat.chat(), chat.thread()).await;
            let delivery = readdressed(delivery, address.map_err(plain_error)?);
            call_ready(&mut listing.sink(), delivery).await
        })
    }

    fn submit(&self, channel: &str, message: Inbound) -> BoxFuture<'_, Result<(), Error>> {
        let listing = self.listing(channel);
        Box::pin(async move { listing?.submit(message).await })
    }

    fn download(
        &self,
        channel: &str,
        reference: &str,
        max_bytes: usize,
    ) -> BoxFuture<'_, Result<Bytes, Error>> {
        let (listing, reference) = (self.listing(channel), reference.to_owned());
        Box::pin(async move {
            let downloader = listing?.downloader();
            let downloader =
                downloader.ok_or_else(|| Error::new("the channel fetches no files"))?;
            downloader.fetch_with_retries(&reference, max_bytes).await
        })
    }

    fn takes_files(&self, channel: &str) -> bool {
        let listing = self.listing(channel);
        listing.is_ok_and(|it| it.channel.capabilities().contains(&Capability::Uploads))
    }

    fn sender_name(&self, channel: &str, mut message: Inbound) -> BoxFuture<'_, Option<String>> {
        let downloader = self.listing(channel).ok().and_then(|it| it.downloader());
        Box::pin(async move {
            downloader?.look_up(&mut message).await;
            message.sender().name().map(Into::into)
        })
    }
}
