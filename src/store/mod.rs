//! Stores, and what their traits have in common.
//!
//! State that outlives a call goes through a narrow trait beside its layer. Each layer keeps its
//! state in memory unless it is given a store. The modules `sqlite` and `redis`, each behind the
//! feature of its name, have a store that implements all of the traits.
//!
//! A layer of your own can keep its state in a [`RecordStore`].
//!
//! # When a request starts
//!
//! In every store of this crate, a request starts when its method is called within a runtime. The
//! [`StoreFuture`] only waits for the answer, so dropping it cancels nothing. Two requests are
//! ordered only if the first was answered before the second was made.
//!
//! The layers poll every request whose effect they need, and take a dropped one to be possibly
//! done. So they also work with a store of your own that starts at the first poll.
#![doc = include_str!("details.md")]

#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "sqlite")]
pub mod sqlite;

pub use crate::state::*;
