use std::sync::Arc;

use bytes::Bytes;

use crate::{
    message::Error,
    state::{MemoryRecords, RecordStore},
    util::debug_fields,
};

const NAMESPACE: &str = "cursor";

/// A receiver's place in its platform's stream, kept for the next run or the next replica.
///
/// Save a place only once [`Intake::accept`](super::Intake::accept) has taken every message before
/// it. The next run then reads again what came after the last save, and an inbox drops the repeats.
///
/// The default one is in memory. Clones are the same cursor.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
/// use tower_reply::{channel::Cursor, store::MemoryRecords};
///
/// let store = MemoryRecords::default();
/// Cursor::new(store.clone(), "pager@7").save(Some("batch-12".into())).await?;
/// assert_eq!(Cursor::new(store, "pager@7").load().await?.unwrap(), "batch-12");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cursor {
    store: Arc<dyn RecordStore>,
    name: Arc<str>,
}

impl Cursor {
    /// The record `name` in `store`. Each bot needs a name of its own.
    pub fn new(store: impl RecordStore, name: &str) -> Self {
        Self {
            store: Arc::new(store),
            name: name.into(),
        }
    }

    /// What was last saved. After an error, ask again: starting anew would skip messages.
    pub async fn load(&self) -> Result<Option<Bytes>, Error> {
        self.store.get(NAMESPACE, &self.name).await
    }

    /// Replaces the place. `None` forgets it.
    pub async fn save(&self, place: Option<Bytes>) -> Result<(), Error> {
        self.store.set(NAMESPACE, &self.name, place, None).await
    }
}

impl Default for Cursor {
    fn default() -> Self {
        Self::new(MemoryRecords::default(), "")
    }
}

debug_fields!(Cursor, name);
