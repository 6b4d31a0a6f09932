//! Stores, and what their traits have in common.
//!
//! State that outlives a call goes through a narrow trait beside its layer. Each layer keeps its
//! state in memory unless it is given a store. The modules `sqlite` and `redis`, each behind the
//! feature of its name, have a store that implements all of the traits.
//!
//! A layer of your own can keep its state in a [`RecordStore`].

#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "sqlite")]
pub mod sqlite;

pub use crate::state::{
    FormatError, Lease, MemoryRecords, RecordStore, Roster, StoreError, StoreFuture,
};
