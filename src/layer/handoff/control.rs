//! Begins and ends a pause from outside its chat.
//!
//! The record changes at once. A signal then goes through the chat's own stack, so that the replica
//! which holds the chat tells both sides, in the chat's order and through a crash.

use super::{LOG, records::Pause, shared::Shared};
use crate::message::{Address, Error, Inbound, InboundKind, Intent};

const PAUSED: &str = "handoff:paused:";
const RESUMED: &str = "handoff:resumed:";

/// The staff chat cannot itself be paused.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("this is the staff chat, which cannot be paused")]
#[non_exhaustive]
pub struct StaffChatError;

pub(super) enum Signal {
    Paused,
    /// With the id of the pause.
    Resumed(String),
}

impl Signal {
    /// A signal is a text to send that has no text, which no receiver can make.
    pub(super) fn of(message: &Inbound) -> Option<Self> {
        let is_signal = *message.kind() == InboundKind::SendText && message.is_blank();
        let id = message.event_id().filter(|_| is_signal)?;
        match id.strip_prefix(RESUMED) {
            Some(pause) => Some(Self::Resumed(pause.into())),
            None => id.starts_with(PAUSED).then_some(Self::Paused),
        }
    }
}

fn signal(kind: &str, pause: &Pause) -> Inbound {
    Inbound::send_text(pause.address(), "").with_event_id(format!("{kind}{}", pause.id))
}

impl Shared {
    pub(super) async fn pause(&self, chat: &Address) -> Result<bool, Error> {
        if self.is_staff_chat(chat).await? {
            return Err(Error::new(StaffChatError));
        }
        let mut new = Pause::new(self.channel_of(chat), chat);
        new.is_by_program = true;
        let earlier = self.records.begin(&new, self.limit()).await?;
        let pause = earlier.as_ref().unwrap_or(&new);
        if !pause.is_open {
            // It overtakes, to reach the turn that is running.
            let paused = signal(PAUSED, pause).with_intent(Intent::Status);
            if let Err(error) = self.channels.submit(&pause.channel, paused).await {
                self.records.end(&new).await?;
                return Err(error);
            }
        }
        Ok(earlier.is_none())
    }

    pub(super) async fn resume(&self, pause: &Pause) -> Result<(), Error> {
        // First, since the signal ends the pause too if this process dies now.
        let resumed = signal(RESUMED, pause);
        self.channels.submit(&pause.channel, resumed).await?;
        tracing::info!(target: LOG, chat = %pause.address(), "handed back to the bot");
        self.records.end(pause).await
    }
}
