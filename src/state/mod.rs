//! What the stores have in common. [`store`](crate::store) shows the public part.

#[cfg(any(feature = "http", feature = "inbox", feature = "session"))]
mod base64;
mod chat_name;
mod erase;
#[cfg(feature = "_format")]
pub(crate) mod format;
mod future;
mod lease;
mod memory;
#[cfg(any(feature = "inbox", feature = "session"))]
pub(crate) mod message_format;
pub(crate) mod records;
mod roster;

#[cfg(any(feature = "http", feature = "inbox"))]
pub(crate) use self::base64::Base64;
#[cfg(feature = "_format")]
pub use self::format::FormatError;
pub use self::{
    chat_name::{chat_key, chat_prefix},
    erase::Erase,
    future::{StoreError, StoreFuture},
    lease::Lease,
    memory::MemoryRecords,
    records::RecordStore,
    roster::Roster,
};
