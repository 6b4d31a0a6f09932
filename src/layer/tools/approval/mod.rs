//! Asks a person before a call runs.
//!
//! No turn waits for the answer. The loop stores a [`Question`] and ends. The answer starts a new
//! turn, on which [`ApprovalLayer`] leaves a [`Decision`], and the loop begins with those calls.

mod answer;
mod erase;
mod layer;
mod question;
mod store;
mod wording;

pub use self::{
    layer::{Approval, ApprovalFuture, ApprovalLayer},
    wording::{APPROVE, DENY},
};
pub(super) use self::{
    question::{Decision, MOST_BYTES_TO_APPROVE, Question},
    store::{QuestionStore, SessionQuestions},
};
