//! The staff's side: takes their replies out of the staff chat's stack.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::sleep;
use tower::{Layer, Service};

use super::{
    LOG, RESUME, ResponseFuture, lines,
    pages::MAX_FILES,
    records::Pause,
    relay::{Relay, Reported},
    shared::{Shared, own_command},
};
use crate::{
    message::{
        Address, BoxError, Delivery, Error, Inbound, InboundKind, Line, NotReady, Outcome, Quote,
        QuoteKind, Trust, strip_leading_mention,
    },
    util::{Tickets, inner_accessors, ready, take_ready},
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

/// The message that another replies to.
struct Target<'a> {
    id: Option<&'a str>,
    is_from_bot: bool,
}

fn is_resume(message: &Inbound) -> bool {
    own_command(message).is_some_and(|command| command.is(RESUME))
}

impl Shared {
    fn target<'a>(&self, message: &'a Inbound) -> Option<Target<'a>> {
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
            Some(guest) => match self.records.live_pause_by_key(&guest).await? {
                None => &lines::STAFF_NO_CHAT,
                Some(pause) if is_resume(message) => {
                    return self.resume(&pause).await.map(|()| Some(Outcome::Answered));
                }
                // Such as a `/resume` with a slip in it.
                Some(_) if message.command().is_some() => &lines::STAFF_USAGE,
                Some(pause) => return self.answer(&pause, message).await.map(Some),
            },
        };
        self.reply(message, refusal, "").await;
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

    async fn answer(&self, pause: &Pause, message: &Inbound) -> Result<Outcome, Error> {
        let text = strip_leading_mention(message.text(), message.bot_name()).trim();
        let mut answer = Inbound::new(pause.address(), message.sender().clone(), text)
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
        let answered = |pause: &mut Pause| (pause.unanswered, pause.is_full) = (0, false);
        if answer.is_blank() {
            notice = notice.or(Some(&lines::STAFF_USAGE));
        } else if (self.records.update(pause, self.limit(), answered).await?).is_none() {
            notice = Some(&lines::STAFF_NO_CHAT);
        } else {
            self.records.restart_timer(pause, self.limit()).await?;
            let sent = answer.turn().clone();
            if let Err(error) = self.channels.submit(&pause.channel, answer).await
                && sent.get::<Reported>().is_none()
            {
                let (shared, turn, sender) = (self, message.turn(), message.sender());
                if !turn.will_retry(&error) {
                    let by = sender.name().unwrap_or(sender.id());
                    let relay = Relay {
                        shared,
                        pause,
                        turn,
                    };
                    relay.tell_undelivered(by, text, None).await;
                }
                return Err(error);
            }
            tracing::debug!(target: LOG, chat = %pause.address(), "passed on an answer of the staff");
        }
        if let Some(line) = notice {
            self.reply(message, line, &pause.name()).await;
        }
        Ok(Outcome::Answered)
    }

    /// Answers a message of the staff chat, past its model and its history.
    async fn reply(&self, message: &Inbound, line: &Line, guest: &str) {
        let text = self.staff_lines.say(line, &[("chat", &guest)]);
        if text.is_empty() {
            return;
        }
        let mut delivery = Delivery::markdown(message.address().clone(), text);
        if let Some(id) = message.delivery_id() {
            delivery = delivery.with_id(format!("{id}/notice"));
        }
        if let Some(id) = message.id() {
            delivery = delivery.with_reply_to(id);
        }
        if let Err(error) = self.channels.post(delivery).await {
            let error = format_args!("{error:#}");
            tracing::warn!(target: LOG, error, "could not send a notice to the staff chat");
        }
    }
}
