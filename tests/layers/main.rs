//! The layers, alone and stacked, under a paused clock.
#![cfg(feature = "testing")]

mod chunk;
mod chunk_asides;
mod chunk_edits;
mod compaction;
mod deliver;
mod session;
mod support;
