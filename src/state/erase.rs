use futures::future::BoxFuture;

use crate::message::{Address, Error};

/// Something that keeps records of chats, and can remove those of one.
///
/// Give it to `GatewayBuilder::with_eraser`, and erasing a chat reaches it. It is called after the
/// chat's turns have been dropped, for the chats of every channel, and more than once.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
/// use futures::future::BoxFuture;
/// use tower_reply::store::{Erase, MemoryRecords, RecordStore, chat_key, chat_prefix};
/// use tower_reply::{Address, Error};
///
/// struct Notes(MemoryRecords);
///
/// impl Erase for Notes {
///     fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
///         Box::pin(async { self.0.remove_all("notes", &chat_prefix(chat)).await.map(drop) })
///     }
/// }
///
/// let (notes, chat) = (Notes(MemoryRecords::default()), Address::new("telegram", "42"));
/// let key = chat_key(&chat.clone().with_thread("7"), None);
/// notes.0.set("notes", &key, Some("likes tea".into()), None).await?;
/// notes.erase(&chat).await?;
/// assert_eq!(notes.0.get("notes", &key).await?, None);
/// # Ok(()) }
/// ```
#[auto_impl::auto_impl(Arc)]
pub trait Erase: Send + Sync + 'static {
    /// Removes all that is kept of `chat`, in any of its threads and sessions. After a failure, a
    /// repeat must finish the work.
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>>;
}
