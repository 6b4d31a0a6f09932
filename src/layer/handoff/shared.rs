use std::{sync::Arc, time::Duration};

use super::{Channels, HUMAN, HandoffConfig, HandoffRecords, RESUME, running::RunningTurns};
use crate::{
    message::{Address, CommandLine, Error, Inbound, Lines, Quote, QuoteKind, Trust},
    turn::SessionControl,
    util::{Tickets, debug_fields},
};

/// The settings and the state that a layer's services share.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) config: HandoffConfig,
    /// Its channel is a channel's name.
    pub(super) staff: Address,
    pub(super) staff_lines: Lines,
    pub(super) has_thread_replies: bool,
    /// The name of this stack's channel, if that is not the one in its addresses.
    pub(super) channel: Option<Arc<str>>,
    /// Who may use `/human`. `None` is nobody.
    pub(super) command: Option<Trust>,
    pub(super) channels: Arc<dyn Channels>,
    pub(super) records: HandoffRecords,
    pub(super) session: Option<Arc<dyn SessionControl>>,
    pub(super) order: Tickets<Address>,
    pub(super) openings: Tickets<Address>,
    pub(super) running: RunningTurns,
}

debug_fields!(Shared, config, staff, channel);

/// The message that another replies to.
pub(super) struct Target<'a> {
    pub(super) id: Option<&'a str>,
    pub(super) is_from_bot: bool,
}

impl Shared {
    pub(super) fn target<'a>(&self, message: &'a Inbound) -> Option<Target<'a>> {
        // A link to another guest's message, in a thread, must not redirect the answer.
        if self.has_thread_replies {
            let thread = message.address().thread();
            return thread
                .filter(|it| Some(*it) != message.id())
                .map(|id| Target {
                    id: Some(id),
                    is_from_bot: message.mentions_bot(),
                });
        }
        let is_reply = |quote: &&Quote| quote.kind == QuoteKind::Reply;
        message.quotes().iter().find(is_reply).map(|quote| Target {
            id: quote.message_id.as_deref(),
            is_from_bot: quote.is_from_bot,
        })
    }

    pub(super) fn limit(&self) -> Duration {
        Duration::from_millis(self.config.resume_after_ms)
    }

    pub(super) fn channel_of<'a>(&'a self, chat: &'a Address) -> &'a str {
        self.channel.as_deref().unwrap_or(chat.channel())
    }

    pub(super) fn is_on_staff_channel(&self, chat: &Address) -> bool {
        let is_same_bot = self
            .staff
            .account()
            .is_none_or(|it| Some(it) == chat.account());
        is_same_bot && (self.channel_of(chat)).eq_ignore_ascii_case(self.staff.channel())
    }

    /// Whether `chat` is the staff chat or one of its threads, by the id that the layer was given.
    pub(super) fn has_staff_id(&self, chat: &Address) -> bool {
        chat.chat() == self.staff.chat() && self.is_on_staff_channel(chat)
    }

    /// The same, also by an id that the staff chat has got since.
    pub(super) async fn is_staff_chat(&self, chat: &Address) -> Result<bool, Error> {
        Ok(self.has_staff_id(chat)
            || (self.is_on_staff_channel(chat) && self.staff_chat().await?.chat() == chat.chat()))
    }

    /// Where the staff chat is now.
    pub(super) async fn staff_chat(&self) -> Result<Address, Error> {
        let Some(id) = self.records.staff_move(&self.staff).await? else {
            return Ok(self.staff.clone());
        };
        let moved = Address::new(self.staff.channel(), id);
        Ok(match self.staff.account() {
            Some(account) => moved.with_account(account),
            None => moved,
        })
    }

    /// Whether `message` is a `/human` that its sender may use.
    pub(super) fn asks_for_person(&self, message: &Inbound) -> bool {
        let is_open = self.command.is_some_and(|least| message.trust() >= least);
        is_open && own_command(message).is_some_and(|command| command.is(HUMAN))
    }

    /// A guest changes nothing that a group shares.
    pub(super) fn may_pause(&self, message: &Inbound) -> bool {
        let is_shared = message.is_group() && message.trust() == Trust::Guest;
        !is_shared && !self.has_staff_id(message.address())
    }
}

pub(super) fn own_command(message: &Inbound) -> Option<CommandLine<'_>> {
    message.command().filter(|it| !it.is_for_another_bot())
}

pub(super) fn is_resume(message: &Inbound) -> bool {
    own_command(message).is_some_and(|command| command.is(RESUME))
}

/// `None` if the command is all that the message has. The words may be empty beside a file.
pub(super) fn words_after_command(message: &Inbound) -> Option<&str> {
    let words = message.command()?.arguments();
    (!words.is_empty() || !message.is_only_text()).then_some(words)
}
