//! How layers cooperate without knowing of each other.

mod annotation;
mod checkpoint;
mod detector;
mod end;
mod handle;
mod journal;
mod merged;
mod record;
mod run;
mod sender;
mod session;
mod session_link;
mod values;

pub use self::{
    annotation::{Presentation, ShownToGuests, StandingNotes, StoppedSomething},
    detector::InboxDetector,
    end::{Ended, Ending},
    handle::{InterruptGuard, ManagedTurn, Stopped, Turn},
    journal::{Journal, while_leased},
    merged::{MergedCall, MergedCallGuard},
    record::{PlannedPiece, Record, Step, Transcript},
    run::TurnRun,
    sender::PieceSender,
    session::{SessionAction, SessionControl, SessionKey, SessionReport, SessionRequest, Totals},
    session_link::{SessionLink, needs_answer},
};
