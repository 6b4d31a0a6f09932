//! Named values that outlive a run of a turn.

use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::{Record, Step, Turn};
use crate::{message::Error, util::lock};

const MAX_CHECKPOINTS: usize = 1_024;
const MAX_BYTES: usize = 4 << 20;

/// The checkpoints of a turn that has no journal.
#[derive(Clone, Default)]
struct InMemory(Arc<Mutex<Record>>);

/// Checkpoints.
impl Turn {
    /// What this or an earlier run of the message [saved](Self::save_checkpoint) under `name`.
    pub fn checkpoint(&self, name: &str) -> Option<Bytes> {
        let find = |record: &Record| record.checkpoints.get(name).cloned();
        match self.journal() {
            Some(journal) => find(&journal.record()),
            None => self.get().and_then(|InMemory(record)| find(&lock(&record))),
        }
    }

    /// Keeps `value` under `name`, in place of any earlier one, so that work is not done twice.
    ///
    /// Under an inbox this resolves once the value is stored with the message. It then survives a
    /// crash, a retry and an operator's replay, and no later run merges the message with another.
    /// Without an inbox it lasts as long as the turn.
    ///
    /// Messages that merge share their checkpoints, and a name for which they differ is forgotten.
    /// So above Debounce or Queue, put the message's id in the name.
    ///
    /// It fails if the turn would have more than 1,024 checkpoints or 4 MiB of them, or if the
    /// message has gone to another process.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
    /// # let turn = tower_reply::Turn::new();
    /// # let transcribe = async || "Hello";
    /// if turn.checkpoint("transcript").is_none() {
    ///     turn.save_checkpoint("transcript", transcribe().await).await?;
    /// }
    /// assert_eq!(turn.checkpoint("transcript").unwrap(), "Hello");
    /// # Ok(()) }
    /// ```
    pub async fn save_checkpoint(&self, name: &str, value: impl Into<Bytes>) -> Result<(), Error> {
        let Some(journal) = self.journal() else {
            let kept = self.update(|kept: &mut InMemory| kept.clone());
            self.insert_with_merge(kept.clone(), |own, later| {
                lock(&own.0).merge(&lock(&later.0));
            });
            let mut record = lock(&kept.0);
            return step_within_limits(&record, name, value.into()).map(|step| record.apply(step));
        };
        let step = step_within_limits(&journal.record(), name, value.into())?;
        journal.append(step);
        journal.commit().await
    }
}

fn step_within_limits(record: &Record, name: &str, value: Bytes) -> Result<Step, Error> {
    let others = record.checkpoints.iter().filter(|(key, _)| &***key != name);
    let sizes = others.map(|(key, value)| key.len() + value.len());
    let bytes = sizes.clone().sum::<usize>() + name.len() + value.len();
    if sizes.count() >= MAX_CHECKPOINTS || bytes > MAX_BYTES {
        return Err(Error::new(format!(
            "a turn keeps at most {MAX_CHECKPOINTS} checkpoints, of {MAX_BYTES} bytes in all"
        )));
    }
    Ok(Step::Checkpoint(name.into(), value))
}
