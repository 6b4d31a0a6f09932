//! What the stores have in common. [`store`](crate::store) shows the public part.

pub(crate) mod format;
mod future;
mod lease;
mod memory;
pub(crate) mod records;
mod roster;

pub use self::{
    format::FormatError,
    future::{StoreError, StoreFuture},
    lease::Lease,
    memory::MemoryRecords,
    records::RecordStore,
    roster::Roster,
};
