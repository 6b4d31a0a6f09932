use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};

use super::StoreFuture;
use crate::message::Error;

/// A listing gives the values too, and they may be large.
const REMOVED_AT_ONCE: usize = 32;

/// Keeps bytes by key, for any layer whose state must outlive a call.
///
/// Each user of a store has a namespace of its own. Every method is atomic, also among processes
/// that share the store. A record with a `ttl` is gone once that has passed; one without stays
/// until it is removed.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
/// use std::time::Duration;
/// use tower_reply::store::{MemoryRecords, RecordStore};
///
/// let store = MemoryRecords::default();
/// let day = Some(Duration::from_secs(86_400));
/// assert_eq!(store.add("quota", "ann", 2, day).await?, 2);
/// assert_eq!(store.add("quota", "ann", 3, day).await?, 5);
///
/// // Only one caller finds the room free.
/// assert!(store.compare_and_swap("rooms", "12", None, Some("ann".into()), None).await?);
/// assert!(!store.compare_and_swap("rooms", "12", None, Some("bob".into()), None).await?);
/// # Ok(()) }
/// ```
#[auto_impl::auto_impl(Arc)]
pub trait RecordStore: Send + Sync + 'static {
    /// The value under a key.
    fn get(&self, namespace: &str, key: &str) -> StoreFuture<Option<Bytes>>;

    /// Replaces the value and its expiry. A value of `None` removes the record.
    fn set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<()>;

    /// Does what [`set`](Self::set) does if the stored value is `expected`, and says whether it was.
    fn compare_and_swap(
        &self,
        namespace: &str,
        key: &str,
        expected: Option<Bytes>,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<bool>;

    /// Adds to a counter, which is stored as decimal text, and gives the sum.
    ///
    /// An absent counter starts at zero and takes `ttl`; one that exists keeps its expiry. If the
    /// value is not a counter, or the sum would overflow, this fails and changes nothing.
    fn add(
        &self,
        namespace: &str,
        key: &str,
        amount: i64,
        ttl: Option<Duration>,
    ) -> StoreFuture<i64>;

    /// Up to `limit` records whose keys start with `prefix`, in the order of the keys' bytes.
    ///
    /// To get the next page, pass the last key as `after`. A page that is not full is the last.
    fn list(
        &self,
        namespace: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>>;

    /// Removes the records whose keys start with `prefix`, and says how many there were. It alone is
    /// not atomic: a record that is written meanwhile may stay.
    fn remove_all<'a>(
        &'a self,
        namespace: &'a str,
        prefix: &'a str,
    ) -> BoxFuture<'a, Result<u64, Error>> {
        Box::pin(async move {
            let (mut removed, mut after) = (0, None);
            loop {
                let page = self.list(namespace, prefix, after.as_deref(), REMOVED_AT_ONCE);
                let mut keys = Vec::from_iter(page.await?.into_iter().map(|(key, _)| key));
                try_join_all(keys.iter().map(|key| self.set(namespace, key, None, None))).await?;
                removed += keys.len() as u64;
                if keys.len() < REMOVED_AT_ONCE {
                    return Ok(removed);
                }
                after = keys.pop();
            }
        })
    }
}

/// Why [`RecordStore::add`] failed.
pub(crate) const NOT_A_COUNTER: &str = "the record is not a counter, or the sum would overflow";

/// A stored counter plus `amount`.
pub(crate) fn sum(stored: Option<&[u8]>, amount: i64) -> Option<i64> {
    let Some(stored) = stored else {
        return Some(amount);
    };
    let count: i64 = str::from_utf8(stored).ok()?.parse().ok()?;
    count.checked_add(amount)
}

/// The least key that a page of [`RecordStore::list`] can hold.
pub(crate) fn first_key(prefix: &str, after: Option<&str>) -> String {
    match after {
        Some(after) if after >= prefix => format!("{after}\0"),
        _ => prefix.to_owned(),
    }
}
