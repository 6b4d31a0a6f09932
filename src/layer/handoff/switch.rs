//! Tells both sides that a pause has begun or ended.

use super::{
    LOG, TurnHandoff,
    call::{Call, Inner},
    lines,
    records::Pause,
    relay::is_of_store,
    request::Request,
    shared::words_after_command,
};
use crate::message::{Error, Inbound, Intent, Outcome};

/// When the staff were told of a pause.
#[derive(Clone, Copy, PartialEq)]
enum Told {
    Now,
    Earlier,
    /// Their chat cannot be reached.
    Failed,
    /// The pause has ended meanwhile.
    Moot,
}

impl<S: Inner> Call<S> {
    /// Gives the message back if it has words for the staff, who now have the chat.
    pub(super) async fn ask_for_person(
        &mut self,
        message: Inbound,
    ) -> Result<Option<(Pause, Inbound)>, Error> {
        let request = match TurnHandoff::new(&self.shared, &message) {
            Some(handoff) => handoff.request("").await?,
            None => Request::NotHere,
        };
        let pause = match request {
            Request::NotHere | Request::TooMany => None,
            _ => self.shared.records.pause(&self.chat).await?,
        };
        let told = match &pause {
            Some(pause) => self.take_over(pause, true).await?,
            None if request == Request::TooMany => Told::Failed,
            None => Told::Moot,
        };
        self.ticket.wait().await;
        let words = words_after_command(&message);
        match (pause, told) {
            _ if request == Request::NotHere => _ = self.tell(&lines::NOT_HERE).await,
            (Some(pause), Told::Now | Told::Earlier) => {
                if told == Told::Now || request == Request::AlreadyPaused {
                    self.tell_in(&pause, &lines::STARTED).await;
                }
                return Ok(words.is_some().then_some((pause, message)));
            }
            _ => {
                if told == Told::Failed {
                    self.tell(&lines::UNAVAILABLE).await;
                }
                if let Some(words) = words {
                    let question = question(&message, words);
                    self.answer_apart(question).await;
                }
            }
        }
        Ok(None)
    }

    /// Not on the command's own turn, which an inbox would run again as a command.
    async fn answer_apart(&mut self, question: Inbound) {
        // Deliver has told the guest.
        if let Err(error) = self.call_apart(question).await {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not answer in place of the staff");
        }
    }

    /// The program has paused the chat.
    pub(super) async fn paused(mut self) -> Result<Outcome, Error> {
        let Some(pause) = self.shared.records.pause(&self.chat).await? else {
            return Ok(Outcome::Silent);
        };
        // The guest has asked for nothing. After a failure, their next message tries again.
        if self.take_over(&pause, false).await? == Told::Now {
            self.ticket.wait().await;
            self.tell_in(&pause, &lines::STARTED).await;
        }
        Ok(Outcome::Silent)
    }

    /// Staff or the program have ended the pause `id`.
    pub(super) async fn resumed(mut self, id: String) -> Result<Outcome, Error> {
        self.ticket.wait().await;
        let mut ended = self.blank_pause();
        ended.id = id;
        self.shared.records.end(&ended).await?;
        // A later pause may have overtaken this signal.
        if self.shared.records.live_pause(&self.chat).await?.is_none() {
            self.tell_of_end(&ended).await;
        }
        Ok(Outcome::Silent)
    }

    pub(super) async fn tell_of_end(&mut self, pause: &Pause) {
        self.tell(&lines::ENDED).await;
        self.staff(pause).tell(&lines::STAFF_ENDED).await;
    }

    /// Says whether the staff know of the pause. If they cannot be told, it is over.
    pub(super) async fn open(&mut self, pause: &Pause) -> Result<bool, Error> {
        let told = self.announce(pause, true).await?;
        match told {
            Told::Now => self.tell_in(pause, &lines::STARTED).await,
            Told::Failed => _ = self.tell(&lines::UNAVAILABLE).await,
            Told::Earlier | Told::Moot => {}
        }
        Ok(matches!(told, Told::Now | Told::Earlier))
    }

    /// Cuts off the running turn, but only once somebody else will answer it.
    async fn take_over(&mut self, pause: &Pause, gives_up: bool) -> Result<Told, Error> {
        let running = (!pause.is_open).then(|| self.shared.running.overtake(&self.chat));
        let told = self.announce(pause, gives_up).await?;
        if let (Some(turn), Told::Now | Told::Earlier) = (running.flatten(), told) {
            turn.interrupt();
        }
        Ok(told)
    }

    async fn announce(&mut self, pause: &Pause, gives_up: bool) -> Result<Told, Error> {
        if pause.is_open {
            return Ok(Told::Earlier);
        }
        // What overtakes runs beside a turn, and only one of them is to post.
        let mut ticket = self.shared.openings.take(self.chat.clone());
        ticket.wait().await;
        let (records, limit) = (&self.shared.records, self.shared.limit());
        match records.reload(pause).await? {
            None => return Ok(Told::Moot),
            Some((_, pause)) if pause.is_open => return Ok(Told::Earlier),
            Some(_) => {}
        }
        let staff = self.staff(pause);
        match staff.open(&self.session, self.guest.as_ref()).await {
            Err(error) if is_of_store(&error) => return Err(error),
            Err(error) => {
                self.log_out_of_reach(&error);
                if gives_up {
                    records.end(pause).await?;
                }
                return Ok(Told::Failed);
            }
            Ok(()) => tracing::info!(target: LOG, chat = %self.chat, "handed over to the staff"),
        }
        let open = |pause: &mut Pause| (pause.is_open, pause.reason) = (true, None);
        let opened = records.update(pause, limit, open).await?;
        Ok(opened.map_or(Told::Moot, |_| Told::Now))
    }
}

/// `words` as an ordinary message of the sender of `command`, with its files.
fn question(command: &Inbound, words: &str) -> Inbound {
    let mut question = Inbound::new(command.address().clone(), command.sender().clone(), words)
        .with_id(command.id().unwrap_or_default())
        .with_group(command.is_group())
        .with_trust(command.trust())
        .with_intent(Intent::Chat);
    if let Some(menu) = command.model_menu() {
        question = question.with_model_menu(menu.clone());
    }
    *question.attachments_mut() = command.attachments().to_vec();
    *question.quotes_mut() = command.quotes().to_vec();
    question.extensions_mut().clone_from(command.extensions());
    question
}
