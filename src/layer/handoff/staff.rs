//! The staff's side: takes their replies out of the staff chat's stack.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::sleep;
use tower::{Layer, Service};

use super::{
    LOG, ResponseFuture, lines,
    pages::MAX_FILES,
    records::Pause,
    relay::{Relay, Reported},
    shared::{Shared, is_resume, words_after_command},
};
use crate::{
    message::{
        Address, BoxError, Error, Inbound, InboundKind, Line, NotReady, Outcome, QuoteKind, Trust,
        strip_leading_mention,
    },
    util::{Tickets, escape, inner_accessors, ready, take_ready},
};

/// A relay is stored only once the platform has answered, and a reply can come sooner.
const WAITS_FOR_RELAY: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

/// Sends each reply to a relayed message on to its guest. All else that staff write goes to the bot.
///
/// [`HandoffLayer::staff`](super::HandoffLayer::staff) makes it, and the [module](super) says where it
/// goes. It needs an Access layer above, or else everybody is a guest.
#[derive(Clone, Debug)]
#[must_use]
pub struct StaffLayer {
    pub(super) shared: Arc<Shared>,
    pub(super) order: Tickets<Address>,
}

impl<S> Layer<S> for StaffLayer {
    type Service = Staff<S>;

    fn layer(&self, inner: S) -> Staff<S> {
        let layer = self.clone();
        Staff { inner, layer }
    }
}

/// The service of [`StaffLayer`].
#[derive(Clone, Debug)]
pub struct Staff<S> {
    inner: S,
    layer: StaffLayer,
}

impl<S> Staff<S> {
    inner_accessors!();
}

impl<S> Service<Inbound> for Staff<S>
where
    S: Service<Inbound, Response = Outcome, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Outcome;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, message: Inbound) -> ResponseFuture {
        let StaffLayer { shared, order } = &self.layer;
        let is_concerned = shared.may_be_from_staff(&message);
        if !is_concerned && order.is_free(message.address()) {
            let call = self.inner.call(message);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held while the store or a platform answers.
        drop(take_ready(&mut self.inner));
        if is_concerned {
            message.turn().acknowledge();
        }
        let mut ticket = order.take(message.address().clone());
        let (shared, mut inner) = (shared.clone(), self.inner.clone());
        ResponseFuture::new(async move {
            ticket.wait().await;
            if is_concerned && let Some(outcome) = shared.take(&message).await? {
                return Ok(outcome);
            }
            ready(&mut inner).await.map_err(NotReady::wrap)?;
            let call = inner.call(message);
            drop(ticket);
            call.await.map_err(Error::new)
        })
    }
}

/// A remark to a colleague starts with their name.
fn is_for_colleague(text: &str) -> bool {
    let name = text.trim_start_matches('<').strip_prefix('@');
    name.is_some_and(|name| name.starts_with(char::is_alphabetic))
}

impl Shared {
    fn may_be_from_staff(&self, message: &Inbound) -> bool {
        let chat = message.address();
        match message.kind() {
            _ if !self.is_on_staff_channel(chat) => false,
            InboundKind::MovedFrom(old) => **old == *self.staff.chat(),
            InboundKind::Message if self.has_staff_id(chat) => {
                self.target(message).is_some() || is_resume(message)
            }
            // The staff chat may have become this group.
            InboundKind::Message if message.is_group() && message.trust() > Trust::Guest => {
                self.target(message).is_some_and(|it| it.is_from_bot) && !self.has_thread_replies
            }
            _ => false,
        }
    }

    /// Deals with a message that may be from staff. `None` leaves it to the bot.
    async fn take(&self, message: &Inbound) -> Result<Option<Outcome>, Error> {
        let chat = message.address();
        if !message.is_message() {
            tracing::warn!(target: LOG, %chat, "the staff chat has a new id; it is followed, but put it in the config");
            self.records.move_staff(&self.staff, chat.chat()).await?;
            return Ok(None);
        } else if !self.is_staff_chat(chat).await? {
            return Ok(None);
        }
        let target = self.target(message);
        let is_to_bot = target.as_ref().is_some_and(|it| it.is_from_bot);
        // A stranger's replies must not hold up those of the staff.
        let may_wait = is_to_bot && message.trust() > Trust::Guest;
        let guest = match target.and_then(|it| it.id) {
            Some(id) => self.find_relay(chat, id, may_wait).await?,
            None => None,
        };
        let refusal = match guest {
            None if !is_to_bot && !is_resume(message) => return Ok(None),
            _ if message.trust() == Trust::Guest => &lines::STAFF_ONLY,
            None if !is_to_bot => &lines::STAFF_USAGE,
            None => &lines::STAFF_NO_CHAT,
            Some(relay) => match self.records.pause_of(&relay).await? {
                None => &lines::STAFF_NO_CHAT,
                Some(pause) => match self.obey(&pause, message).await? {
                    Some(notice) => {
                        self.post_notice(self.reply_to(message, notice, &pause.name()))
                            .await;
                        return Ok(Some(Outcome::Answered));
                    }
                    None => return Ok(Some(Outcome::Answered)),
                },
            },
        };
        self.post_notice(self.reply_to(message, refusal, "")).await;
        Ok(Some(Outcome::Answered))
    }

    async fn find_relay(
        &self,
        chat: &Address,
        id: &str,
        is_expected: bool,
    ) -> Result<Option<String>, Error> {
        let staff = Address::new(self.staff.channel(), chat.chat());
        for wait in WAITS_FOR_RELAY {
            match self.records.relay(&staff, id).await? {
                None if is_expected => sleep(wait).await,
                found => return Ok(found),
            }
        }
        self.records.relay(&staff, id).await
    }

    /// Carries out a reply to a relay, and gives what its sender is to be told.
    async fn obey(&self, pause: &Pause, message: &Inbound) -> Result<Option<&'static Line>, Error> {
        let text = strip_leading_mention(message.text(), message.bot_name()).trim();
        let words = match words_after_command(message) {
            // Such as a `/resume` with a slip in it.
            _ if !is_resume(message) && message.command().is_some() => {
                return Ok(Some(&lines::STAFF_USAGE));
            }
            _ if !is_resume(message) => Some(text),
            words => words,
        };
        let notice = match words {
            Some(words) if is_for_colleague(words) => return Ok(Some(&lines::STAFF_MENTION)),
            Some(words) => self.answer(pause, message, words).await?,
            None => None,
        };
        if is_resume(message) {
            self.resume(pause).await?;
        }
        Ok(notice)
    }

    async fn answer(
        &self,
        pause: &Pause,
        message: &Inbound,
        text: &str,
    ) -> Result<Option<&'static Line>, Error> {
        // A password or a door code must arrive as it was typed.
        let mut answer = Inbound::new(pause.address(), message.sender().clone(), escape(text))
            .with_kind(InboundKind::SendText);
        if let Some(id) = message.delivery_id() {
            answer = answer.with_event_id(format!("staff:{}:{id}", message.address()));
        }
        // A forward could be another guest's message, and the other files are of the quoted one.
        let mut is_incomplete = message
            .quotes()
            .iter()
            .any(|it| it.kind == QuoteKind::Forward);
        let own_files = message
            .attachments()
            .iter()
            .filter(|it| it.author().is_none());
        let route = (self.staff.channel(), pause.channel.as_str());
        let mut room = self.config.max_file_bytes;
        for (index, file) in own_files.enumerate() {
            if index < MAX_FILES
                && let Some(file) = self.carry(file, route, &mut room).await
            {
                answer = answer.with_attachment(file);
            } else {
                is_incomplete = true;
            }
        }

        let mut notice = is_incomplete.then_some(&lines::STAFF_FILE_NOT_SENT);
        let answered = |pause: &mut Pause| pause.unanswered = 0;
        if answer.is_blank() {
            notice = notice.or(Some(&lines::STAFF_USAGE));
        } else if (self.records.update(pause, self.limit(), answered).await?).is_none() {
            notice = Some(&lines::STAFF_NO_CHAT);
        } else {
            if let Some(counter) = &pause.counter {
                self.records.clear_count(counter).await?;
            }
            self.records.restart_timer(pause, self.limit()).await?;
            let sent = answer.turn().clone();
            if let Err(error) = self.channels.submit(&pause.channel, answer).await
                && sent.get::<Reported>().is_none()
            {
                let (shared, turn, sender) = (self, message.turn(), message.sender());
                if !turn.will_retry(&error) {
                    let relay = Relay {
                        shared,
                        pause,
                        turn,
                    };
                    relay.tell_undelivered(sender, text, None).await;
                }
                return Err(error);
            }
            tracing::debug!(target: LOG, chat = %pause.address(), "passed on an answer of the staff");
        }
        Ok(notice)
    }
}
