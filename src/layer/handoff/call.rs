//! One message on its way through the guest's side, and what it can say to the guest.

use std::sync::Arc;

use tower::Service;

use super::{LOG, RESUME, lines, records::Pause, relay::Relay, shared::Shared};
use crate::{
    message::{Address, BoxError, Error, Inbound, Line, NotReady, Outcome, Sender},
    turn::{InterruptGuard, SessionKey, Turn},
    util::{Ticket, ready},
};

/// What the layer needs of its inner service.
pub(super) trait Inner:
    Service<Inbound, Response = Outcome, Error: Into<BoxError>, Future: Send> + Send
{
}

impl<S> Inner for S where
    S: Service<Inbound, Response = Outcome, Error: Into<BoxError>, Future: Send> + Send
{
}

pub(super) struct Call<S> {
    pub(super) shared: Arc<Shared>,
    inner: S,
    pub(super) chat: Address,
    pub(super) session: SessionKey,
    /// The one person in the chat, if it is direct and they wrote this.
    pub(super) guest: Option<Sender>,
    /// What to type for `/resume` there.
    resume_command: String,
    id: Option<Arc<str>>,
    pub(super) turn: Turn,
    /// Held to the end, so that a switch falls between two turns.
    pub(super) ticket: Ticket<Address>,
    /// A newer message must not cut off one that is on its way to the staff.
    guard: Option<InterruptGuard>,
}

impl<S: Inner> Call<S> {
    pub(super) fn new(shared: &Arc<Shared>, inner: S, message: &Inbound) -> Self {
        let is_direct = message.expects_reply() && !message.is_group();
        Self {
            shared: shared.clone(),
            inner,
            chat: message.address().clone(),
            session: SessionKey::of(message),
            guest: is_direct.then(|| message.sender().clone()),
            resume_command: message.command_text(RESUME),
            id: message.delivery_id(),
            turn: message.turn().clone(),
            ticket: shared.order.take(message.address().clone()),
            guard: Some(message.turn().defer_interrupts()),
        }
    }

    /// Leaves the message to the layers below, which guard it from then on.
    pub(super) async fn pass(&mut self, message: Inbound) -> Result<Outcome, Error> {
        let call = self.start(message).await?;
        self.guard = None;
        call.await.map_err(Error::new)
    }

    pub(super) async fn call(&mut self, message: Inbound) -> Result<Outcome, Error> {
        self.start(message).await?.await.map_err(Error::new)
    }

    async fn start(&mut self, message: Inbound) -> Result<S::Future, Error> {
        ready(&mut self.inner).await.map_err(NotReady::wrap)?;
        Ok(self.inner.call(message))
    }

    /// Runs `message` on a turn of its own, which no inbox knows of.
    pub(super) async fn call_apart(&mut self, mut message: Inbound) -> Result<Outcome, Error> {
        if let Some(session) = self.session.name() {
            message = message.with_session(session);
        }
        message.turn().add_lines(&self.turn.lines());
        self.call(message).await
    }

    /// Sends a line to the guest as the bot's, so that the history shows the switch.
    pub(super) async fn tell(&mut self, line: &Line) -> Outcome {
        self.send_notice(line, self.turn.say(line, &[])).await
    }

    /// The same, with how to leave `pause` if the guest may.
    pub(super) async fn tell_in(&mut self, pause: &Pause, line: &Line) {
        let mut text = self.turn.say(line, &[]);
        if !text.is_empty() && !pause.is_by_program {
            let way_back = (self.turn).say(&lines::WAY_BACK, &[("command", &self.resume_command)]);
            text = format!("{text} {way_back}").trim_end().into();
        }
        self.send_notice(line, text).await;
    }

    async fn send_notice(&mut self, line: &Line, text: String) -> Outcome {
        if text.is_empty() {
            return Outcome::Silent;
        }
        let mut notice = Inbound::send_text(self.chat.clone(), text);
        if let Some(id) = &self.id {
            notice = notice.with_event_id(format!("{id}/{}", line.key()));
        }
        self.call_apart(notice).await.unwrap_or_else(|error| {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not send a notice");
            Outcome::Silent
        })
    }

    pub(super) fn staff<'a>(&'a self, pause: &'a Pause) -> Relay<'a> {
        Relay {
            shared: &self.shared,
            pause,
            turn: &self.turn,
        }
    }

    /// Stands for the chat where no stored pause is needed.
    pub(super) fn blank_pause(&self) -> Pause {
        Pause::new(self.shared.channel_of(&self.chat), &self.chat)
    }

    pub(super) fn log_out_of_reach(&self, error: &Error) {
        let error = format_args!("{error:#}");
        tracing::error!(target: LOG, chat = %self.chat, error, "the staff chat cannot be reached");
    }
}
