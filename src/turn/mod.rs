//! How layers cooperate without knowing of each other.

mod annotation;
mod handle;
mod handled;
mod journal;

pub use self::handle::{Stopped, Turn};
pub(crate) use self::{
    annotation::{ModelList, SessionChange, SessionReport, SessionRequest, Totals},
    handle::{Ending, Presentation, Shield},
    handled::{HandledHooks, HeldHooks, OnHandled},
    journal::{Journal, Planned, Record, Transcript, while_leased},
};
