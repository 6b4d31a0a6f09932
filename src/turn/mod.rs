//! How layers cooperate without knowing of each other.

mod annotation;
mod end;
mod handle;
mod journal;
mod merged;
mod session;
mod session_link;
mod values;

pub(crate) use self::journal::{Journal, PlannedPiece, Record, Transcript, while_leased};
pub use self::{
    annotation::{Presentation, ShownToGuests, StandingNotes, StoppedSomething},
    end::{Ended, Ending},
    handle::{InterruptGuard, ManagedTurn, Stopped, Turn},
    merged::{MergedCall, MergedCallGuard},
    session::{SessionAction, SessionControl, SessionKey, SessionReport, SessionRequest, Totals},
    session_link::{SessionLink, needs_answer},
};
