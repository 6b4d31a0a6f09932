//! How layers cooperate without knowing of each other.

mod annotation;
mod end;
mod handle;
mod journal;
mod merged;
mod values;

pub use self::{
    annotation::StoppedSomething,
    end::{Ended, Ending},
    handle::{InterruptGuard, ManagedTurn, Stopped, Turn},
    merged::{MergedCall, MergedCallGuard},
};
pub(crate) use self::{
    annotation::{Presentation, SessionChange, SessionReport, SessionRequest, Totals},
    journal::{Journal, Planned, Record, Transcript, while_leased},
};
