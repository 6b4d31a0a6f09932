//! Posts to the staff chat.

use std::sync::Arc;

use super::{
    HUMAN, LOG, lines,
    pages::{self, MAX_FILES, Pages, Said},
    records::Pause,
    shared::Shared,
};
use crate::{
    message::{Action, Content, Delivery, Error, Inbound, Line, Message, Outbound, Role, Sender},
    state::StoreError,
    turn::{SessionAction, SessionKey, SessionRequest, Turn, while_leased},
};

/// How many of a message's posts are done.
const POSTED: &str = "handoff/posted";

/// Of the messages that were over the limit, the staff get this many.
const MOST_MISSED: usize = 20;
/// How many of a history's last messages may be this layer's own notices.
const SPARE: usize = 8;

/// A number that the runs of a message keep.
pub(super) fn saved_number(turn: &Turn, name: &str) -> Option<usize> {
    str::from_utf8(&turn.checkpoint(name)?).ok()?.parse().ok()
}

/// Whether an earlier run has begun to relay the message.
pub(super) fn has_begun(turn: &Turn) -> bool {
    turn.checkpoint(POSTED).is_some()
}

pub(super) fn is_of_store(error: &Error) -> bool {
    error.find::<StoreError>().is_some()
}

/// On the turn of an answer whose failure the staff know of.
#[derive(Clone)]
pub(super) struct Reported;

/// Posts about one paused chat, within one of its turns.
pub(super) struct Relay<'a> {
    pub(super) shared: &'a Shared,
    pub(super) pause: &'a Pause,
    pub(super) turn: &'a Turn,
}

impl Relay<'_> {
    /// Tells the staff that the chat needs them, with the last messages of `session`.
    pub(super) async fn open(
        &self,
        session: &SessionKey,
        guest: Option<&Sender>,
    ) -> Result<(), Error> {
        let (mut pages, speaker) = (Pages::default(), self.speaker(guest, false).await);
        if let Some(reason) = &self.pause.reason {
            pages.push_excerpt(&self.say(&lines::STAFF_REASON), reason);
        }
        let recent = self
            .recent(session, self.shared.config.recent_messages, |_| true)
            .await;
        for said in &recent {
            match said.role() {
                Role::User => pages.push_excerpt(&speaker, &said.text()),
                _ => pages.push_excerpt(&self.say(&lines::STAFF_ANSWER), &said.text()),
            }
        }
        // So that the guest's name shows.
        if guest.is_some()
            && !self.pause.is_by_program
            && recent.iter().all(|it| it.role() != Role::User)
        {
            pages.push_excerpt(&speaker, &format!("/{HUMAN}"));
        }
        let heading = match self.shared.has_thread_replies {
            true => &lines::STAFF_OPENING_THREAD,
            false => &lines::STAFF_OPENING,
        };
        self.post_pages(pages, heading, Some("opening")).await
    }

    /// Posts the last of the messages that were over the limit.
    pub(super) async fn post_missed(&self, session: &SessionKey) -> Result<(), Error> {
        let (mut pages, speaker) = (Pages::default(), self.speaker(None, false).await);
        let most = MOST_MISSED.min(self.pause.missed as usize);
        for said in self
            .recent(session, most, |it| it.role() == Role::User)
            .await
        {
            pages.push_excerpt(&speaker, &said.text());
        }
        self.post_pages(pages, &lines::STAFF_MISSED, None).await
    }

    async fn post_pages(
        &self,
        pages: Pages,
        heading: &Line,
        id: Option<&str>,
    ) -> Result<(), Error> {
        let pages = pages.finish(&self.say(heading), &self.say(&lines::STAFF_RELAY));
        for (index, page) in pages.into_iter().enumerate() {
            let id = id.map(|id| format!("{id}/{index}"));
            self.post(Content::Markdown(page), id.as_deref(), None)
                .await?;
        }
        Ok(())
    }

    /// The last `most` wanted messages of `session`, without this layer's notices.
    async fn recent(
        &self,
        session: &SessionKey,
        most: usize,
        is_wanted: fn(&Message) -> bool,
    ) -> Vec<Message> {
        let Some(control) = self.shared.session.as_ref().filter(|_| most > 0) else {
            return Vec::new();
        };
        let request = SessionRequest::new(session.clone(), SessionAction::Recent(most + SPARE));
        let report = control.execute(request).await.inspect_err(|error| {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "the staff get no earlier messages");
        });
        let mut recent = report.map(|report| report.recent).unwrap_or_default();
        let notices = [
            lines::STARTED,
            lines::ENDED,
            lines::UNAVAILABLE,
            lines::FULL,
        ];
        let notices = notices.map(|line| self.turn.say(&line, &[]));
        recent.retain(|said| {
            let is_it = |notice: &String| !notice.is_empty() && said.text().starts_with(notice);
            is_wanted(said) && (said.role() == Role::User || !notices.iter().any(is_it))
        });
        recent.split_off(recent.len().saturating_sub(most))
    }

    /// What stands before the words of `sender`.
    async fn speaker(&self, sender: Option<&Sender>, is_group: bool) -> String {
        let name = match sender {
            Some(sender) if sender.name().is_none() => {
                let bare = Inbound::new(self.pause.address(), sender.clone(), "");
                let (channels, bare) = (&self.shared.channels, bare.with_group(is_group));
                channels.sender_name(&self.pause.channel, bare).await
            }
            _ => sender.and_then(Sender::name).map(Into::into),
        };
        let name = pages::name(name.as_deref().unwrap_or_default());
        (self.shared.staff_lines).say(&lines::STAFF_GUEST, &[("name", &name)])
    }

    /// The text of `said`, as the messages that it takes.
    pub(super) async fn pages(&self, said: &Said) -> Vec<String> {
        let speaker = self.speaker(Some(&said.sender), said.is_group).await;
        let (mut pages, heading) = (Pages::default(), self.say(&lines::STAFF_RELAY));
        pages.push_message(&speaker, &said.text);
        pages.finish(&heading, &heading)
    }

    /// Posts `pages` and the files of `said`, but for those that an earlier run has posted.
    pub(super) async fn send(&self, said: &Said, pages: Vec<String>) -> Result<(), Error> {
        let done = saved_number(self.turn, POSTED).unwrap_or(0);
        let id_of = |index| said.id.as_ref().map(|id| format!("{id}/{index}"));
        let (texts, mut last) = (pages.len(), None);
        for (index, page) in pages.into_iter().enumerate().skip(done) {
            let id = id_of(index);
            last = self
                .post(Content::Markdown(page), id.as_deref(), None)
                .await?;
            self.save_posted(index + 1).await?;
        }
        let route = (self.pause.channel.as_str(), self.shared.staff.channel());
        let mut room = self.shared.config.max_file_bytes;
        let (mut is_missing, files) = (said.files.len() > MAX_FILES, &said.files);
        for index in texts.max(done)..texts + files.len().min(MAX_FILES) {
            let Some(file) = self
                .shared
                .carry(&files[index - texts], route, &mut room)
                .await
            else {
                is_missing = true;
                continue;
            };
            // A file has no heading, so it quotes the text that names its chat.
            let (file, id) = (Content::Action(Action::Attachment(file)), id_of(index));
            match self.post(file, id.as_deref(), last.clone()).await {
                Ok(_) => self.save_posted(index + 1).await?,
                Err(error) if is_of_store(&error) => return Err(error),
                Err(error) => {
                    let error = format_args!("{error:#}");
                    tracing::warn!(target: LOG, error, "could not post a file to the staff chat");
                    is_missing = true;
                }
            }
        }
        if is_missing {
            self.tell(&lines::STAFF_FILE_MISSING).await;
        }
        Ok(())
    }

    pub(super) async fn save_posted(&self, posts: usize) -> Result<(), Error> {
        self.turn.save_checkpoint(POSTED, posts.to_string()).await
    }

    pub(super) async fn tell(&self, line: &Line) {
        self.shared.notify(self.say(line)).await;
    }

    /// Shows the staff which of their answers has not arrived, and why.
    pub(super) async fn tell_undelivered(&self, by: &Sender, text: &str, why: Option<String>) {
        self.turn.insert(Reported);
        let heading = self.say(&lines::STAFF_UNDELIVERED);
        if !heading.is_empty() {
            let mut pages = Pages::default();
            pages.push_excerpt(by.name().unwrap_or(by.id()), text);
            pages.push_excerpt(&self.pause.channel, &why.unwrap_or_default());
            self.shared
                .notify(pages.finish(&heading, "").swap_remove(0))
                .await;
        }
    }

    fn say(&self, line: &Line) -> String {
        (self.shared.staff_lines).say(line, &[("chat", &self.pause.name())])
    }

    /// Posts `content` so that a reply to it reaches the chat, and gives the id of its message.
    async fn post(
        &self,
        content: Content,
        id: Option<&str>,
        reply_to: Option<Arc<str>>,
    ) -> Result<Option<Arc<str>>, Error> {
        let Self { shared, pause, .. } = *self;
        let work = async {
            let (staff, is_text) = (
                shared.staff_chat().await?,
                matches!(content, Content::Markdown(_)),
            );
            let id = id.map(|id| format!("handoff:{}:{id}", pause.id).into());
            // On a turn of its own, since the guest's chat sees none of it.
            let mut delivery = Delivery::markdown(staff.clone(), "")
                .with_content(content)
                .with_id(id.unwrap_or_else(Outbound::random_delivery_id))
                .with_lines(&shared.staff_lines);
            if let Some(id) = reply_to {
                delivery = delivery.with_reply_to(id);
            }
            let (receipts, mut last) = (shared.channels.post(delivery).await?, None);
            for id in receipts.sent().iter().filter_map(|it| it.message_id()) {
                (shared
                    .records
                    .add_relay((&staff, id), pause, shared.limit()))
                .await?;
                last = Some(id.into());
            }
            match last {
                None if is_text => Err(Error::new(
                    "the staff chat gives no ids, so nobody could reply",
                )),
                last => Ok(last),
            }
        };
        while_leased(self.turn.journal(), Box::pin(work)).await
    }
}
