//! Keeps what was read of a file for the later runs of its turn.
//!
//! The text is in a checkpoint. The bytes of an image or a PDF are in a record that the checkpoint
//! refers to, until the turn ends.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};

use super::{LOG, notices::Problem, reading::Reading};
use crate::{
    message::{Address, Error, Inbound},
    state::{RecordStore, chat_key, chat_prefix, format},
    turn::{Ending, Turn, while_leased},
    util::{lock, unique},
};

const NAMESPACE: &str = "media";
/// For the record of a turn that is never run to its end.
const TTL: Duration = Duration::from_secs(86_400);
/// The turn can do without the store.
const STORE_DEADLINE: Duration = Duration::from_secs(10);
/// Each record counts as at least this, which bounds their number too.
const SMALLEST_RECORD: usize = 32 << 10;

/// The first line of a checkpoint. The text follows as it is, since JSON could multiply its size.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    /// Whether it is a recording that waits for its transcriber.
    pub(super) is_unread: bool,
    /// The size of the bytes that are still needed, if any are.
    pub(super) size: Option<usize>,
    /// The key of the record that has them.
    record: Option<String>,
    pages: Option<u32>,
    problem: Option<Problem>,
    loss: Option<Problem>,
    has_text: bool,
    #[serde(skip)]
    text: Bytes,
}

/// A reference may hold a token, so only its hash is used.
fn checkpoint_name(file: &str) -> String {
    let hash = Sha256::digest(file);
    let hex: String = hash[..16].iter().map(|it| format!("{it:02x}")).collect();
    format!("media/{hex}")
}

impl Saved {
    pub(super) fn find(file: &str, turn: &Turn) -> Option<Self> {
        let value = turn.checkpoint(&checkpoint_name(file))?;
        let end = memchr::memchr(b'\n', &value)?;
        let saved = format::decode("file", &value[..end]).ok()?;
        let text = value.slice(end + 1..);
        Some(Self { text, ..saved })
    }

    async fn checkpoint(&self, file: &str, text: &str, turn: &Turn) -> Result<(), Error> {
        let value = [&format::encode(self)[..], b"\n", text.as_bytes()].concat();
        if let Err(error) = turn.save_checkpoint(&checkpoint_name(file), value).await
            && let Some(journal) = turn.journal()
        {
            // If this works, the checkpoints are only full.
            journal.commit().await?;
            tracing::warn!(target: LOG, %error, "a retry of the turn will read its file again");
        }
        Ok(())
    }

    /// There is less `room` than at first if a message has the same file twice.
    pub(super) fn into_reading(self, data: Option<Bytes>, room: usize) -> Reading {
        let read = Reading::of_text(&String::from_utf8_lossy(&self.text), room);
        Reading {
            text: read.text.filter(|_| self.has_text),
            data: data.filter(|_| read.problem.is_none()),
            pages: self.pages,
            problem: read.problem.or(self.problem),
            loss: self.loss,
        }
    }
}

#[derive(Clone)]
pub(super) struct SavedFiles {
    pub(super) store: Arc<dyn RecordStore>,
    max_bytes: usize,
    /// The size and the time of each record that this process has written and not removed.
    written: Arc<Mutex<HashMap<String, (usize, Instant)>>>,
}

impl SavedFiles {
    pub(super) fn new(store: impl RecordStore, max_bytes: usize) -> Self {
        Self {
            store: Arc::new(store),
            max_bytes,
            written: Arc::default(),
        }
    }

    /// It fails only if the message has gone to another process.
    pub(super) async fn save(
        &self,
        file: &str,
        reading: &Reading,
        is_fetched: bool,
        message: &Inbound,
    ) -> Result<(), Error> {
        let turn = message.turn();
        // An inbox has the bytes that came with the message.
        let record = match &reading.data {
            Some(data) if is_fetched => self.write(data, message).await,
            _ => None,
        };
        // The turn's end must still find the record of a recording that had to wait.
        let record = record.or_else(|| Saved::find(file, turn)?.record);
        let saved = Saved {
            size: reading.data.as_ref().map(Bytes::len),
            record,
            pages: reading.pages,
            problem: reading.problem,
            loss: reading.loss,
            has_text: reading.text.is_some(),
            ..Saved::default()
        };
        let text = reading.text.as_deref().unwrap_or_default();
        saved.checkpoint(file, text, turn).await
    }

    /// Keeps a recording through an outage of its transcriber.
    pub(super) async fn save_unread(
        &self,
        file: &str,
        data: &Bytes,
        message: &Inbound,
    ) -> Result<(), Error> {
        let saved = Saved {
            is_unread: true,
            size: Some(data.len()),
            record: self.write(data, message).await,
            ..Saved::default()
        };
        saved.checkpoint(file, "", message.turn()).await
    }

    pub(super) fn load(&self, saved: &Saved) -> impl Future<Output = Option<Bytes>> + use<> {
        let read = (saved.record.as_ref()).map(|key| self.store.get(NAMESPACE, key));
        async { or_log(read?).await.flatten() }
    }

    /// Takes over the record that an earlier run has left.
    pub(super) fn adopt(&self, saved: &Saved, turn: &Turn) {
        if let Some(key) = &saved.record {
            self.remove_at_end(key.clone(), turn);
        }
    }

    pub(super) async fn erase(&self, chat: &Address) -> Result<(), Error> {
        let prefix = chat_prefix(chat);
        self.store.remove_all(NAMESPACE, &prefix).await?;
        lock(&self.written).retain(|key, _| !key.starts_with(&prefix));
        Ok(())
    }

    async fn write(&self, data: &Bytes, message: &Inbound) -> Option<String> {
        // Only an inbox runs a turn again.
        let (turn, journal) = (message.turn(), message.turn().journal()?);
        let chat = chat_key(message.address(), None);
        let key = format!("{chat}{:016x}{:016x}", unique(), unique());
        if !self.take_room(&key, data.len().max(SMALLEST_RECORD)) {
            tracing::debug!(target: LOG, "there is no room to store a file");
            return None;
        }
        // First, since a write that seems to fail may yet happen.
        self.remove_at_end(key.clone(), turn);
        let write = || (self.store).set(NAMESPACE, &key, Some(data.clone()), Some(TTL));
        // The chat may have been erased while this process was paused.
        or_log(while_leased(Some(journal), pin!(async { write().await }))).await;
        Some(key)
    }

    fn take_room(&self, key: &str, size: usize) -> bool {
        let mut written = lock(&self.written);
        written.retain(|_, (_, at)| at.elapsed() < TTL);
        let taken: usize = written.values().map(|(size, _)| size).sum();
        let fits = size <= self.max_bytes.saturating_sub(taken);
        if fits {
            written.insert(key.to_owned(), (size, Instant::now()));
        }
        fits
    }

    fn remove_at_end(&self, key: String, turn: &Turn) {
        let files = self.clone();
        turn.on_end(async move |ended| {
            if !matches!(ended.how(), Ending::Suspended | Ending::Dropped) {
                lock(&files.written).remove(&key);
                or_log(files.store.set(NAMESPACE, &key, None, None)).await;
            }
        });
    }
}

async fn or_log<T>(call: impl Future<Output = Result<T, Error>>) -> Option<T> {
    let late = |_| Error::new(format!("it took more than {STORE_DEADLINE:?}"));
    let result = timeout(STORE_DEADLINE, call).await.map_err(late).flatten();
    let log = |error: &Error| {
        let error = format_args!("{error:#}");
        tracing::warn!(target: LOG, error, "the store of files failed");
    };
    result.inspect_err(log).ok()
}
