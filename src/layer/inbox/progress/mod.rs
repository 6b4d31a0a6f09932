//! An entry's progress, and how a store keeps it.
//!
//! The first line is a whole [`Progress`], or empty. Each further line is an [`Update`], so that a
//! run writes only what it adds.

mod piece;
mod snapshot;
mod update;

pub(super) use self::{
    snapshot::Progress,
    update::{Edits, Sequence, Update, decode},
};
