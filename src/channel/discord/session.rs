//! A gateway session, and the part of it that is stored for the next run to resume.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::sleep};

use super::event::Bot;
use crate::{
    channel::{Cursor, backlog::Problems},
    message::Error,
    state::format,
};

/// Every event of every server moves the position, so not each move is written.
const STORE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) id: String,
    /// `None` once it could not be reached, or has refused the token.
    pub(super) resume_url: Option<String>,
    /// Of the last event that was read.
    pub(super) sequence: u64,
    /// A resumed session keeps those that it started with.
    pub(super) intents: u32,
    /// Only `READY` tells it, which a resume does not repeat.
    pub(super) bot: Bot,
}

/// How far the session has been read, how far the bot has taken it, and how far that is stored.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) session: Option<Session>,
    /// The sequence number before each message in the backlog. `None` for one of an earlier session.
    waiting: VecDeque<Option<u64>>,
    /// Where another process would resume.
    pub(super) stored_sequence: u64,
}

impl Progress {
    /// Starts on a session, or with `None` forgets it.
    pub(super) fn replace(&mut self, session: Option<Session>) {
        self.waiting.iter_mut().for_each(|before| *before = None);
        self.stored_sequence = session.as_ref().map_or(0, |session| session.sequence);
        self.session = session;
    }

    /// The event that is being read has joined the backlog.
    pub(super) fn message_waits(&mut self) {
        let before = self.session.as_ref().map(|session| session.sequence);
        self.waiting.push_back(before);
    }

    /// The bot has taken the oldest message of the backlog.
    pub(super) fn message_taken(&mut self) {
        self.waiting.pop_front();
    }

    /// The session as it was before the first message that the bot has not taken.
    fn to_resume(&self) -> Option<Session> {
        let mut session = self.session.clone()?;
        if let Some(before) = self.waiting.iter().flatten().next() {
            session.sequence = *before;
        }
        Some(session)
    }
}

/// The stored session. It waits for the store, since a new session would miss what the old one holds.
pub(super) async fn load(cursor: &Cursor, intents: u32, problems: &Problems) -> Option<Session> {
    let stored = loop {
        match cursor.load().await {
            Ok(stored) => break stored?,
            Err(error) => problems.set_connection(Some(format!(
                "the Discord session could not be read: {error:#}"
            ))),
        }
        sleep(STORE_INTERVAL).await;
    };
    match format::decode::<Session>("Discord session", &stored) {
        Ok(session) if session.intents == intents => return Some(session),
        Ok(_) => tracing::warn!("starting a new Discord session, since `message_content` changed"),
        Err(error) => tracing::warn!(%error, "starting a new Discord session"),
    }
    None
}

/// Writes each change, at most once a second.
pub(super) async fn keep_stored(cursor: &Cursor, progress: &watch::Sender<Progress>) -> Infallible {
    let (mut changes, mut has_failed) = (progress.subscribe(), false);
    loop {
        if !has_failed {
            // Waiting cannot fail, since the sender is borrowed.
            let _ = changes.changed().await;
        }
        let session = changes.borrow_and_update().to_resume();
        let saved = save(cursor, session, progress).await;
        if let (Err(error), false) = (&saved, has_failed) {
            let error = format_args!("{error:#}");
            tracing::warn!(error, "the Discord session waits to be stored");
        }
        has_failed = saved.is_err();
        sleep(STORE_INTERVAL).await;
    }
}

/// Writes the session once more, before the receiver ends.
pub(super) async fn store_now(cursor: &Cursor, progress: &watch::Sender<Progress>) {
    let session = progress.borrow().to_resume();
    if let Err(error) = save(cursor, session, progress).await {
        let error = format_args!("{error:#}");
        tracing::warn!(error, "the Discord session could not be stored");
    }
}

async fn save(
    cursor: &Cursor,
    session: Option<Session>,
    progress: &watch::Sender<Progress>,
) -> Result<(), Error> {
    let bytes = session.as_ref().map(|it| format::encode(it).into());
    cursor.save(bytes).await?;
    progress.send_if_modified(|progress| {
        if let (Some(saved), Some(current)) = (&session, &progress.session)
            && saved.id == current.id
        {
            progress.stored_sequence = saved.sequence;
        }
        // This is nothing new to write.
        false
    });
    Ok(())
}
