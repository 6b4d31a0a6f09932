//! Connects each channel to the staff chat.

mod channels;
mod pausing;

use self::channels::GatewayChannels;
use super::{
    Config, ConfigError,
    config::{ChannelEntry, TERMINAL, under},
    parts::Parts,
};
use crate::{
    Address, DefaultStack, HandoffLayer,
    channel::Channel,
    command::Commands,
    handoff::{HUMAN, HandoffRecords},
    stack::handoff_commands,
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
        let Some(section) = &config.handoff.keys else {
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
    if config.handoff.keys.is_none() {
        return Ok(own);
    } else if own.get(HUMAN).is_some() {
        let problem = format!("the program has a command `/{HUMAN}`, which this section needs");
        return Err(ConfigError::at("handoff", problem));
    }
    let mut commands = handoff_commands();
    commands.merge(own);
    Ok(commands)
}
