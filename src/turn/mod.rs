//! How layers cooperate without knowing of each other.

mod annotation;
mod end;
mod handle;
mod handled;
mod journal;
mod values;

pub use self::{
    annotation::StoppedSomething,
    end::{Ended, Ending},
    handle::{InterruptGuard, ManagedTurn, Stopped, Turn},
};
pub(crate) use self::{
    annotation::{Presentation, SessionChange, SessionReport, SessionRequest, Totals},
    handled::{HandledHooks, HeldHooks, OnHandled},
    journal::{Journal, Planned, Record, Transcript, while_leased},
};
