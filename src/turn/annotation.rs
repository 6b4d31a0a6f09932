//! The typed values that this crate's layers leave on a turn for each other.

use std::sync::Arc;

use super::Turn;
use crate::message::{ModelRef, ShowReasoning, Verbose};

/// What the chat is to see beside the answer. Session inserts it before it asks the model, and Chunk
/// reads it. Without one, the chat sees only the answer.
///
/// ```
/// use tower_reply::{Turn, message::ShowReasoning, turn::Presentation};
///
/// let turn = Turn::new();
/// turn.update(|shown: &mut Presentation| shown.reasoning = ShowReasoning::On);
/// assert_eq!(turn.get::<Presentation>().unwrap().reasoning, ShowReasoning::On);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Presentation {
    /// Whether tool results and model switches are shown.
    pub verbose: Verbose,
    /// Whether the model's reasoning is shown.
    pub reasoning: ShowReasoning,
    /// Text to put before the answer. It may name the model, so it can change at each
    /// [`Event::Model`](crate::message::Event::Model): read it when the answer's text begins.
    pub prefix: Option<Arc<str>>,
    /// The header that the model read before the message. It is removed if the answer copies it.
    pub header: Option<Arc<str>>,
    /// No model wrote the text, so nothing in it is taken for reasoning or for a sign of silence.
    pub is_verbatim: bool,
}

/// What a guest's turn may show although a guest does not see it by default. Command inserts it
/// where `/verbose` or `/reasoning` is open to everyone, and Session reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShownToGuests {
    /// Tool results and model switches.
    pub verbose: bool,
    /// The model's reasoning.
    pub reasoning: bool,
}

/// On the turn of a `/stop`: it has cancelled an earlier turn, or text that was waiting.
///
/// A layer that holds messages back [inserts](Turn::insert) it, and Command words its answer by it.
#[derive(Clone, Copy, Debug)]
pub struct StoppedSomething;

/// The platform's id of the first message that a [send](crate::Inbound::is_send) became.
///
/// Deliver inserts it before the turn ends. Session keeps it, so that an
/// [unsend](crate::message::InboundKind::Unsent) of that id takes the send out of the history.
#[derive(Clone, Debug)]
pub struct SentAs(pub Arc<str>);

/// The model that a stored message's turn has asked for; `None` is the default one.
///
/// Session inserts it. An inbox then judges the turn's failure only by others that asked the same model.
#[derive(Clone, Debug)]
pub struct AskedModel(pub Option<ModelRef>);

/// The models that have done a part of this run's work, such as a transcription.
///
/// A layer that fails a turn for such a model names it as the [`AskedModel`]. By this list an inbox
/// learns that it works again, and retries the waiting messages faster.
#[derive(Clone, Debug, Default)]
pub struct HelperModels(pub Vec<ModelRef>);

/// On a run that repeats a turn which the model has failed, at a pace that its inbox keeps.
///
/// The message itself may be the cause. So Failover cools nothing for another failure, unless the
/// server sends `Retry-After`, and keeps no other prompt waiting for this one. Retry does not go on with
/// calls that fail slowly.
#[derive(Clone, Copy, Debug)]
pub struct PacedRetry;

/// The notes of a turn that report a lasting condition, such as "This model cannot see images".
///
/// Session leaves such an [`Event::Note`](crate::message::Event::Note) out if the chat's previous
/// turn had it too. Every other note is shown each time.
///
/// ```
/// use tower_reply::{Prompt, Reply, message::Event, turn::StandingNotes};
///
/// fn answer(prompt: &Prompt) -> Reply {
///     let note = "The search index is a day old.";
///     StandingNotes::add(prompt.turn(), note);
///     Reply::from_events([Event::Note(note.into()), Event::text("Room 12 is free.")])
/// }
/// ```
#[derive(Debug, Default)]
pub struct StandingNotes(Vec<String>);

impl StandingNotes {
    /// Marks `note` as one to say once. Call it before the note's event is read.
    pub fn add(turn: &Turn, note: &str) {
        if !Self::contains(turn, note) {
            turn.update(|notes: &mut Self| notes.0.push(note.to_owned()));
        }
    }

    /// Whether `note` was marked on this turn.
    pub fn contains(turn: &Turn, note: &str) -> bool {
        turn.update(|notes: &mut Self| notes.0.iter().any(|marked| marked == note))
    }
}
