//! Where an accepted message and its report meet: one record for each of the platform's ids.
//!
//! Whichever comes first writes the record, and the other finds it there. An empty record under a digest
//! of the chat lets an erase find it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::try_join_all;
use sha2::{Digest, Sha256};

use super::format::{Failure, Sent, Status};
use crate::{
    message::{Address, Error},
    state::{RecordStore, chat_prefix},
};

/// How long a report waits for the response to its send, or for a contrary report.
const KEEP_REPORT: Duration = Duration::from_secs(3_600);
const ERASED_AT_ONCE: usize = 100;

#[derive(Clone)]
pub(super) struct Reports {
    records: Arc<dyn RecordStore>,
    namespace: Arc<str>,
    by_chat: Arc<str>,
    pub(super) keep: Duration,
}

impl Reports {
    pub(super) fn new(records: impl RecordStore, name: &str) -> Self {
        Self {
            records: Arc::new(records),
            namespace: format!("resend/{name}").into(),
            by_chat: format!("resend-chats/{name}").into(),
            keep: Duration::from_secs(7 * 86_400),
        }
    }

    /// Keeps `sent`, unless its report has come already. Gives that report if it is a failure.
    pub(super) async fn accepted(&self, id: &str, sent: Sent) -> Result<Option<Failure>, Error> {
        // A report that comes last keeps the id for its own time.
        let (key, keep) = (
            prefix_of(&sent.address()) + id,
            self.keep.saturating_add(KEEP_REPORT),
        );
        let index = self
            .records
            .set(&self.by_chat, &key, Some(Bytes::new()), Some(keep));
        index.await?;
        let accepted = Status::Accepted(Box::new(sent));
        Ok(match self.write_first(id, &accepted, self.keep).await? {
            Some(Status::Failed(failure)) => Some(failure),
            _ => None,
        })
    }

    /// Gives the message that failed, if it is kept. Otherwise the report is kept for it.
    pub(super) async fn failed(&self, id: &str, failure: Failure) -> Result<Option<Sent>, Error> {
        let failed = Status::Failed(failure);
        Ok(match self.write_first(id, &failed, KEEP_REPORT).await? {
            Some(Status::Accepted(sent)) => Some(*sent),
            _ => None,
        })
    }

    /// Deletes the message's text.
    pub(super) async fn delivered(&self, id: &str) -> Result<(), Error> {
        let delivered = Some(Status::Delivered.encode());
        self.records
            .set(&self.namespace, id, delivered, Some(KEEP_REPORT))
            .await
    }

    pub(super) async fn is_delivered(&self, id: &str) -> Result<bool, Error> {
        Ok(matches!(self.read(id).await?, Some(Status::Delivered)))
    }

    /// Deletes a message that the inbox has taken over. A report of delivery that came meanwhile
    /// stays.
    pub(super) async fn remove(&self, id: &str, sent: Sent) -> Result<(), Error> {
        let accepted = Some(Status::Accepted(Box::new(sent)).encode());
        self.records
            .compare_and_swap(&self.namespace, id, accepted, None, None)
            .await
            .map(drop)
    }

    /// Deletes a chat's messages, and their reports, since an id may hold a phone number.
    pub(super) async fn erase(&self, chat: &Address) -> Result<(), Error> {
        let (records, prefix, mut after) = (&self.records, prefix_of(chat), None);
        loop {
            let page = records.list(&self.by_chat, &prefix, after.as_deref(), ERASED_AT_ONCE);
            let mut page = page.await?;
            let ids = page.iter().filter_map(|(key, _)| key.strip_prefix(&prefix));
            let removals = ids.map(|id| records.set(&self.namespace, id, None, None));
            try_join_all(Vec::from_iter(removals)).await?;
            match page.pop() {
                Some((last, _)) => after = Some(last),
                None => return records.remove_all(&self.by_chat, &prefix).await.map(drop),
            }
        }
    }

    /// Writes `status` if nothing is known of `id`, and otherwise gives what is.
    async fn write_first(
        &self,
        id: &str,
        status: &Status,
        keep: Duration,
    ) -> Result<Option<Status>, Error> {
        let value = Some(status.encode());
        let write = self
            .records
            .compare_and_swap(&self.namespace, id, None, value, Some(keep));
        match write.await? {
            true => Ok(None),
            false => self.read(id).await,
        }
    }

    async fn read(&self, id: &str) -> Result<Option<Status>, Error> {
        let stored = self.records.get(&self.namespace, id).await?;
        stored.as_deref().map(Status::decode).transpose()
    }
}

fn prefix_of(chat: &Address) -> String {
    let digest = Sha256::digest(chat_prefix(chat));
    digest[..16].iter().map(|it| format!("{it:02x}")).collect()
}
