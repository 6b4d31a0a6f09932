//! The guest's side: decides at the start of each turn whether the bot or the staff get it.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    LOG, TurnHandoff,
    control::Signal,
    lines,
    pages::{MAX_FILES, Said},
    records::Pause,
    relay::{self, Relay, is_of_store, saved_number},
    request::Request,
    shared::{Shared, own_command},
};
use crate::{
    message::{
        Address, BoxError, Error, Inbound, InboundKind, Intent, Line, NotReady, Outcome, SendError,
    },
    turn::{InterruptGuard, SessionKey, Turn},
    util::{Ticket, boxed_future, inner_accessors, ready, take_ready},
};

/// How often a message has failed to reach the staff.
const FAILURES: &str = "handoff/failures";
/// An inbox would try for a day, with nobody talking to the guest. These take it about 150 s.
const MAX_TRIES: usize = 6;

/// The service of [`HandoffLayer`](super::HandoffLayer).
#[derive(Clone, Debug)]
pub struct Handoff<S> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared>,
}

impl<S> Handoff<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`Handoff`] and of [`Staff`](super::Staff).
    ResponseFuture => Result<Outcome, Error>
}

impl<S> Service<Inbound> for Handoff<S>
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
        let (signal, asks) = (Signal::of(&message), self.shared.asks_for_person(&message));
        if signal.is_none() && !asks && message.intent().overtakes() {
            let call = self.inner.call(message);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held while the store or the staff chat answers.
        drop(take_ready(&mut self.inner));
        message.turn().acknowledge();
        let chat = message.address().clone();
        let call = Call {
            shared: self.shared.clone(),
            inner: self.inner.clone(),
            ticket: self.shared.order.take(chat.clone()),
            guard: Some(message.turn().defer_interrupts()),
            session: SessionKey::of(&message),
            turn: message.turn().clone(),
            id: message.delivery_id(),
            chat,
        };
        match signal {
            Some(Signal::Paused) => ResponseFuture::new(call.paused()),
            Some(Signal::Resumed(id)) => ResponseFuture::new(call.resumed(id)),
            None if asks => ResponseFuture::new(call.ask_for_person(message)),
            None if is_for_model(&message) => ResponseFuture::new(call.talk(message)),
            None => ResponseFuture::new(call.other(message)),
        }
    }
}

/// Whether the bot would answer with the model, or run a tool. Other commands work in a pause.
fn is_for_model(message: &Inbound) -> bool {
    let starts_model = own_command(message).is_some_and(|command| {
        let has_question = message.intent() == Intent::Reset && !command.arguments().is_empty();
        has_question || command.is("approve") || command.is("deny")
    });
    let is_captioned_file = message.is_message() && !message.is_only_text();
    message.expects_reply() && (message.is_talk() || starts_model || is_captioned_file)
}

/// One message on its way through the layer.
struct Call<S> {
    shared: Arc<Shared>,
    inner: S,
    chat: Address,
    session: SessionKey,
    id: Option<Arc<str>>,
    turn: Turn,
    /// Held to the end, so that a switch falls between two turns.
    ticket: Ticket<Address>,
    /// A newer message must not cut off one that is on its way to the staff.
    guard: Option<InterruptGuard>,
}

impl<S> Call<S>
where
    S: Service<Inbound, Response = Outcome, Error: Into<BoxError>, Future: Send> + Send,
{
    async fn talk(mut self, message: Inbound) -> Result<Outcome, Error> {
        self.ticket.wait().await;
        // Before the read, so that a pause which the read misses finds the turn.
        let running = self.shared.running.add(&self.chat, &self.turn);
        let pause = self.shared.records.pause(&self.chat).await?;
        let message = match pause {
            Some(_) if self.turn.is_resumed() => {
                // Only what is left of a reply. Its tool may have made the pause.
                let result = self.pass(message).await;
                self.open_if_paused(None).await;
                return result;
            }
            Some(pause) => match Box::pin(self.talk_in_pause(pause, message)).await? {
                Ok(outcome) => return Ok(outcome),
                Err(message) => message,
            },
            None => message,
        };
        let (handoff, said) = (TurnHandoff::new(&self.shared, &message), Said::of(&message));
        if let Some(handoff) = &handoff {
            self.turn.insert(handoff.clone());
        }
        let result = self.pass(message).await;
        let is_unanswered = running.was_cut_off() && matches!(result, Ok(Outcome::Cancelled));
        if is_unanswered || handoff.is_some_and(|it| it.has_paused()) {
            Box::pin(self.open_if_paused(is_unanswered.then_some(said))).await;
        }
        result
    }

    /// Gives the message back if the bot is to answer it after all.
    async fn talk_in_pause(
        &mut self,
        pause: Pause,
        mut message: Inbound,
    ) -> Result<Result<Outcome, Inbound>, Error> {
        if !self.shared.records.has_time_left(&pause).await? {
            tracing::info!(target: LOG, chat = %self.chat, "the time limit has handed back to the bot");
            self.shared.records.end(&pause).await?;
            self.tell_of_end(&pause).await;
            return Ok(Err(message));
        }
        if let Some(payload) = message.tapped().filter(|_| message.is_blank()) {
            *message.text_mut() = payload.to_owned();
        }
        if !self.open(&pause).await? || !self.relay(&pause, &Said::of(&message)).await? {
            return Ok(Err(message));
        }
        if self.turn.is_continued() {
            // The model says no more. An inbox still has the tools that have run recorded.
            self.turn.stop();
            return self.pass(message).await.map(Ok);
        }
        self.record(message).await.map(Ok)
    }

    async fn ask_for_person(mut self, message: Inbound) -> Result<Outcome, Error> {
        let request = match TurnHandoff::new(&self.shared, &message) {
            Some(handoff) => handoff.request("").await?,
            None => Request::NotHere,
        };
        if request == Request::Paused && !self.ticket.is_first() {
            self.shared.running.cut_off(&self.chat);
        }
        self.ticket.wait().await;
        let pause = match request {
            Request::NotHere => return Ok(self.tell(&lines::NOT_HERE).await),
            Request::TooMany => return Ok(self.tell(&lines::UNAVAILABLE).await),
            _ => self.shared.records.pause(&self.chat).await?,
        };
        // Without one, an earlier turn has found the staff chat out of reach, and has said so.
        let Some(pause) = pause else {
            return Ok(Outcome::Answered);
        };
        if pause.is_open && request == Request::AlreadyPaused {
            self.tell(&lines::STARTED).await;
        }
        let has_more = !message.is_only_text()
            || own_command(&message).is_some_and(|it| !it.arguments().is_empty());
        if self.open(&pause).await? && has_more && self.relay(&pause, &Said::of(&message)).await? {
            self.record(message).await?;
        }
        Ok(Outcome::Answered)
    }

    /// The program has paused the chat.
    async fn paused(mut self) -> Result<Outcome, Error> {
        if self.shared.records.pause(&self.chat).await?.is_some() {
            self.shared.running.cut_off(&self.chat);
        }
        self.ticket.wait().await;
        let pause = self.shared.records.pause(&self.chat).await?;
        if let Some(pause) = pause.filter(|pause| !pause.is_open) {
            // The guest has asked for nothing. Their next message tries again.
            self.try_to_open(&pause).await?;
        }
        Ok(Outcome::Silent)
    }

    /// Staff or the program have ended the pause `id`.
    async fn resumed(mut self, id: String) -> Result<Outcome, Error> {
        self.ticket.wait().await;
        let mut ended = Pause::new(self.shared.channel_of(&self.chat), &self.chat);
        ended.id = id;
        self.shared.records.end(&ended).await?;
        // A later pause may have overtaken this signal.
        if self.shared.records.live_pause(&self.chat).await?.is_none() {
            self.tell_of_end(&ended).await;
        }
        Ok(Outcome::Silent)
    }

    /// What no model answers, and what the program or the staff send. A pause holds none of it.
    async fn other(mut self, message: Inbound) -> Result<Outcome, Error> {
        self.ticket.wait().await;
        if let InboundKind::MovedFrom(old) = message.kind() {
            let (records, limit) = (&self.shared.records, self.shared.limit());
            records.move_chat(old, &self.chat, limit).await?;
        }
        let sender = message.sender();
        // This is how the program says that the platform has refused a text after taking it.
        if matches!(message.kind(), InboundKind::Unsent(_))
            && sender.is_program()
            && let Some(pause) = self.shared.records.live_pause(&self.chat).await?
        {
            let staff = self.staff(&pause);
            staff.tell(&lines::STAFF_REFUSED_LATER).await;
        }
        if *message.kind() != InboundKind::SendText || sender.is_program() {
            return self.pass(message).await;
        }
        let (by, said) = (
            sender.name().unwrap_or(sender.id()).to_owned(),
            Said::of(&message),
        );
        let result = self.pass(message).await;
        let why = match &result {
            Ok(Outcome::Cancelled) => None,
            Err(error) if !self.turn.will_retry(error) => error.find::<SendError>(),
            _ => return result,
        };
        let why = why.map(ToString::to_string);
        let chat = Pause::new(self.shared.channel_of(&self.chat), &self.chat);
        let staff = self.staff(&chat);
        staff.tell_undelivered(&by, &said.text, why).await;
        result
    }

    /// For a turn that has ended, and so cannot be tried again. The chat's next message can.
    async fn open_if_paused(&mut self, unanswered: Option<Said>) {
        let work = async {
            if let Some(pause) = self.shared.records.live_pause(&self.chat).await?
                && self.open(&pause).await?
                && let Some(said) = unanswered
            {
                self.relay(&pause, &said).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = work.await {
            let error = format_args!("{error:#}");
            tracing::error!(target: LOG, chat = %self.chat, error, "the staff may have missed a message");
        }
    }

    /// Says whether the staff know of the pause. If they cannot be told, it is over.
    async fn open(&mut self, pause: &Pause) -> Result<bool, Error> {
        let is_open = pause.is_open || self.try_to_open(pause).await?;
        if !is_open {
            self.give_up(pause).await?;
        }
        Ok(is_open)
    }

    async fn try_to_open(&mut self, pause: &Pause) -> Result<bool, Error> {
        let staff = self.staff(pause);
        match staff.open(&self.session).await {
            Err(error) if is_of_store(&error) => return Err(error),
            Err(error) => {
                log_out_of_reach(&self.chat, &error);
                return Ok(false);
            }
            Ok(()) => tracing::info!(target: LOG, chat = %self.chat, "handed over to the staff"),
        }
        let open = |pause: &mut Pause| (pause.is_open, pause.reason) = (true, None);
        let (records, limit) = (&self.shared.records, self.shared.limit());
        if records.update(pause, limit, open).await?.is_some() {
            self.tell(&lines::STARTED).await;
        }
        Ok(true)
    }

    /// Says whether the message is dealt with. If not, the pause is over.
    async fn relay(&mut self, pause: &Pause, said: &Said) -> Result<bool, Error> {
        let (shared, turn) = (self.shared.clone(), self.turn.clone());
        let staff = Relay {
            shared: &shared,
            pause,
            turn: &turn,
        };
        let is_counted = relay::has_begun(&turn);
        if !is_counted && said.is_guest && pause.unanswered >= shared.config.max_unanswered {
            tracing::debug!(target: LOG, chat = %self.chat, "not relayed: too many are unanswered");
            if !pause.is_full {
                let fill = |pause: &mut Pause| pause.is_full = pause.unanswered > 0;
                shared.records.update(pause, shared.limit(), fill).await?;
                staff.tell(&lines::STAFF_FULL).await;
                self.tell(&lines::FULL).await;
            }
            return Ok(true);
        }
        let pages = staff.pages(said).await;
        if !is_counted {
            let posts = (pages.len() + said.files.len().min(MAX_FILES)) as u32;
            let count =
                |pause: &mut Pause| pause.unanswered = pause.unanswered.saturating_add(posts);
            if shared
                .records
                .update(pause, shared.limit(), count)
                .await?
                .is_none()
            {
                return Ok(false);
            }
            staff.save_posted(0).await?;
        }
        let error = match staff.send(said, pages).await {
            Ok(()) => return Ok(true),
            Err(error) if is_of_store(&error) => return Err(error),
            Err(error) => error,
        };
        let failures = saved_number(&turn, FAILURES).unwrap_or(0) + 1;
        if failures < MAX_TRIES && turn.will_retry(&error) {
            turn.save_checkpoint(FAILURES, failures.to_string()).await?;
            return Err(error);
        }
        log_out_of_reach(&self.chat, &error);
        self.give_up(pause).await?;
        Ok(false)
    }

    /// The bot takes the chat back, so that the guest does not talk to nobody.
    async fn give_up(&mut self, pause: &Pause) -> Result<(), Error> {
        self.shared.records.end(pause).await?;
        self.tell(&lines::UNAVAILABLE).await;
        Ok(())
    }

    async fn tell_of_end(&mut self, pause: &Pause) {
        self.tell(&lines::ENDED).await;
        self.staff(pause).tell(&lines::STAFF_ENDED).await;
    }

    /// Sends a line to the guest as the bot's, so that the history shows the switch.
    async fn tell(&mut self, line: &Line) -> Outcome {
        let text = self.turn.say(line, &[]);
        if text.is_empty() {
            return Outcome::Silent;
        }
        let mut notice = Inbound::send_text(self.chat.clone(), text);
        if let Some(id) = &self.id {
            notice = notice.with_event_id(format!("{id}/{}", line.key()));
        }
        if let Some(session) = self.session.name() {
            notice = notice.with_session(session);
        }
        notice.turn().add_lines(&self.turn.lines());
        self.call(notice).await.unwrap_or_else(|error| {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not send a notice");
            Outcome::Silent
        })
    }

    /// Puts a message that the staff have into the history.
    async fn record(&mut self, message: Inbound) -> Result<Outcome, Error> {
        self.call(message.with_kind(InboundKind::HistoryOnly)).await
    }

    /// Leaves the message to the layers below, which guard it from then on.
    async fn pass(&mut self, message: Inbound) -> Result<Outcome, Error> {
        ready(&mut self.inner).await.map_err(NotReady::wrap)?;
        let call = self.inner.call(message);
        self.guard = None;
        call.await.map_err(Error::new)
    }

    async fn call(&mut self, message: Inbound) -> Result<Outcome, Error> {
        ready(&mut self.inner).await.map_err(NotReady::wrap)?;
        self.inner.call(message).await.map_err(Error::new)
    }

    fn staff<'a>(&'a self, pause: &'a Pause) -> Relay<'a> {
        Relay {
            shared: &self.shared,
            pause,
            turn: &self.turn,
        }
    }
}

fn log_out_of_reach(chat: &Address, error: &Error) {
    let error = format_args!("{error:#}");
    tracing::error!(target: LOG, %chat, error, "the staff chat cannot be reached");
}
