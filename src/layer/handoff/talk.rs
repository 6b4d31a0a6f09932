//! Decides at the start of each turn whether the bot or the staff get it.

use super::{
    LOG, TurnHandoff,
    call::{Call, Inner},
    lines,
    pages::{MAX_FILES, Said},
    records::{Pause, counter_key},
    relay::{self, is_of_store, saved_number},
    shared::{is_resume, words_after_command},
};
use crate::message::{Error, Inbound, InboundKind, Intent, Outcome, SendError};

/// How often a message has failed to reach the staff.
const FAILURES: &str = "handoff/failures";
/// An inbox would try for a day, with nobody talking to the guest. These take it about 150 s.
const MAX_TRIES: usize = 6;

impl<S: Inner> Call<S> {
    /// A `/human`. Any words after it are the first that the staff get.
    pub(super) async fn human(mut self, message: Inbound) -> Result<Outcome, Error> {
        if let Some((pause, message)) = self.ask_for_person(message).await?
            && self.relay(&pause, &Said::of(&message)).await?
        {
            self.record(message).await?;
        }
        Ok(Outcome::Answered)
    }

    pub(super) async fn talk(mut self, message: Inbound) -> Result<Outcome, Error> {
        self.ticket.wait().await;
        // Before the read, so that a pause which the read misses finds the turn.
        let running = self.shared.running.add(&self.chat, &self.turn);
        let pause = self.shared.records.pause(&self.chat).await?;
        let message = match pause {
            Some(_) if self.turn.is_resumed() => {
                // Only what is left of a reply. Its tool may have made the pause.
                let result = self.pass(message).await;
                Box::pin(self.open_if_paused(None)).await;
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
        // The opening came too early to have this message.
        let missed = running.was_overtaken().then_some(said);
        if missed.is_some() || handoff.is_some_and(|it| it.has_paused()) {
            Box::pin(self.open_if_paused(missed)).await;
        }
        result
    }

    /// Gives the message back if the bot is to answer it after all.
    async fn talk_in_pause(
        &mut self,
        pause: Pause,
        mut message: Inbound,
    ) -> Result<Result<Outcome, Inbound>, Error> {
        let leaves = is_resume(&message) && self.shared.may_pause(&message) && !pause.is_by_program;
        if leaves || !self.shared.records.has_time_left(&pause).await? {
            tracing::info!(target: LOG, chat = %self.chat, "handed back to the bot");
            self.shared.records.end(&pause).await?;
            self.tell_of_end(&pause).await;
            if leaves {
                let Some(words) = words_after_command(&message).map(str::to_owned) else {
                    return Ok(Ok(Outcome::Answered));
                };
                *message.text_mut() = words;
                message = message.with_intent(Intent::Chat);
            }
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

    /// What no model answers, and what the program or the staff send. A pause stops only a prompt.
    pub(super) async fn other(mut self, message: Inbound) -> Result<Outcome, Error> {
        self.ticket.wait().await;
        let (records, is_program) = (&self.shared.records, message.sender().is_program());
        match message.kind() {
            InboundKind::MovedFrom(old) => {
                (records.move_chat(old, &self.chat, self.shared.limit())).await?;
            }
            // This is how the program says that the platform has refused a text after taking it.
            InboundKind::Unsent(_) if is_program => {
                if let Some(pause) = records.live_pause(&self.chat).await? {
                    let staff = self.staff(&pause);
                    staff.tell(&lines::STAFF_REFUSED_LATER).await;
                }
            }
            // The model would answer the guest's open questions, and the staff would not see it.
            InboundKind::SendPrompt if !self.turn.is_resumed() => {
                let pause = records.live_pause(&self.chat).await?;
                if pause.is_some() {
                    return Err(Error::new(
                        "the staff have this chat, so the model may not write",
                    ));
                }
            }
            InboundKind::SendText if !is_program => return self.staff_answer(message).await,
            _ => {}
        }
        self.pass(message).await
    }

    async fn staff_answer(&mut self, answer: Inbound) -> Result<Outcome, Error> {
        let pause = self.shared.records.pause(&self.chat).await?;
        let (sender, text) = (answer.sender().clone(), Said::of(&answer).text);
        let result = self.pass(answer).await;
        if let Some(pause) = pause.filter(|pause| pause.missed > 0)
            && let Err(error) = self.catch_up(&pause).await
        {
            let error = format_args!("{error:#}");
            tracing::warn!(target: LOG, error, "the staff get the held messages with their next answer");
        }
        let why = match &result {
            Ok(Outcome::Cancelled) => None,
            Err(error) if !self.turn.will_retry(error) => error.find::<SendError>(),
            _ => return result,
        };
        let (why, chat) = (why.map(ToString::to_string), self.blank_pause());
        let staff = self.staff(&chat);
        staff.tell_undelivered(&sender, &text, why).await;
        result
    }

    /// Shows the staff the last of the messages that were over the limit.
    async fn catch_up(&mut self, pause: &Pause) -> Result<(), Error> {
        self.staff(pause).post_missed(&self.session).await?;
        let (records, limit) = (&self.shared.records, self.shared.limit());
        let seen = records.update(pause, limit, |pause| pause.missed = 0);
        seen.await.map(drop)
    }

    /// For a turn that has ended, and so cannot be tried again. The chat's next message can.
    async fn open_if_paused(&mut self, missed: Option<Said>) {
        let work = async {
            if let Some(pause) = self.shared.records.live_pause(&self.chat).await?
                && self.open(&pause).await?
                && let Some(said) = missed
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

    /// Says whether the message is dealt with. If not, the pause is over.
    async fn relay(&mut self, pause: &Pause, said: &Said) -> Result<bool, Error> {
        let (shared, turn) = (self.shared.clone(), self.turn.clone());
        let (records, limit) = (&shared.records, shared.limit());
        let pages = self.staff(pause).pages(said).await;
        if !relay::has_begun(&turn) {
            let posts = (pages.len() + said.files.len().min(MAX_FILES)) as u32;
            // By the sender too, who may have several chats.
            let key = counter_key(&["unanswered", self.chat.channel(), said.sender.id()]);
            let most = shared.config.max_unanswered;
            let is_over = said.is_guest
                && (pause.unanswered >= most
                    || records.count(&key, posts).await? - i64::from(posts) >= most.into());
            let count = |pause: &mut Pause| {
                pause.counter = Some(key.clone());
                match is_over {
                    true => pause.missed = pause.missed.saturating_add(1),
                    false => pause.unanswered = pause.unanswered.saturating_add(posts),
                }
            };
            let Some(counted) = records.update(pause, limit, count).await? else {
                return Ok(false);
            };
            if is_over {
                tracing::debug!(target: LOG, chat = %self.chat, "held: too many are unanswered");
                if counted.missed == 1 {
                    self.staff(pause).tell(&lines::STAFF_FULL).await;
                    self.tell_in(pause, &lines::FULL).await;
                }
                return Ok(true);
            }
            self.staff(pause).save_posted(0).await?;
        }
        let error = match self.staff(pause).send(said, pages).await {
            Ok(()) => return Ok(true),
            Err(error) if is_of_store(&error) => return Err(error),
            Err(error) => error,
        };
        let failures = saved_number(&turn, FAILURES).unwrap_or(0) + 1;
        if failures < MAX_TRIES && turn.will_retry(&error) {
            turn.save_checkpoint(FAILURES, failures.to_string()).await?;
            return Err(error);
        }
        // The bot takes the chat back, so that the guest does not talk to nobody.
        self.log_out_of_reach(&error);
        records.end(pause).await?;
        self.tell(&lines::UNAVAILABLE).await;
        Ok(false)
    }

    /// Puts a message that the staff have into the history.
    async fn record(&mut self, message: Inbound) -> Result<Outcome, Error> {
        self.call(message.with_kind(InboundKind::HistoryOnly)).await
    }
}
