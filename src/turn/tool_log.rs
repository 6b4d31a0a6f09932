//! The tool calls of a turn, as a tool loop records them and a session reads them.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Turn;
use crate::{
    message::{CallStatus, Error, Message, Opaque, Part, Role, ToolCall, ToolResult},
    util::lock,
};

const NOT_RUN: &str = "The turn ended before this call began, so it did not run.";
const OUTCOME_UNKNOWN: &str = "This call was cut off, and its outcome is unknown: it may have taken effect. Do not repeat it unless the user asks you to.";

/// The rounds of tool calls that a turn has made, in this run and in earlier ones.
///
/// A tool loop records each step before it takes the next. Under an inbox each is a
/// [checkpoint](Turn::save_checkpoint), so a later run knows what must not be done again. Session
/// puts the calls in the history, however the turn ends.
///
/// Clones share the rounds. A log does not hold its turn, so an [end hook](Turn::on_end) may keep one.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
/// use tower_reply::{Turn, message::*, turn::ToolLog};
///
/// let (turn, call) = (Turn::new(), ToolCall::new("1", "book", "{}"));
/// let log = ToolLog::of(&turn)?;
/// let round = log.add_round(&turn, vec![Part::ToolCall(call.clone())]).await?;
/// log.start(&turn, round, 0).await?;
/// log.finish(&turn, round, 0, ToolResult::new(&call, "Room 12")).await?;
/// assert_eq!(log.rounds()[0].results()[0].output, "Room 12");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ToolLog(Arc<Mutex<Vec<ToolRound>>>);

/// One reply of the model that called tools, and what became of the calls.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolRound {
    said: Message,
    states: Vec<CallState>,
}

/// How far a call has got.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CallState {
    /// It has not begun.
    Planned,
    /// It has begun, and may have taken effect.
    Started,
    /// It has this result.
    Finished(ToolResult),
}

impl ToolLog {
    /// The log of `turn`. It fails if what an earlier run stored is damaged.
    pub fn of(turn: &Turn) -> Result<Self, Error> {
        if let Some(log) = turn.get() {
            return Ok(log);
        }
        let mut rounds = Vec::new();
        while let Some(said) = turn.checkpoint(&round_name(rounds.len())) {
            rounds.push(ToolRound::load(turn, rounds.len(), &said)?);
        }
        let log = Self(Arc::new(Mutex::new(rounds)));
        turn.insert(log.clone());
        Ok(log)
    }

    /// The rounds so far, oldest first.
    pub fn rounds(&self) -> Vec<ToolRound> {
        lock(&self.0).clone()
    }

    /// Records the text, opaque data and calls of a model's reply, and gives the round's index.
    ///
    /// It [marks the reply as replayable](Turn::mark_replayable): in a later run, the loop must end
    /// as many parts for each recorded round as it did in this one.
    pub async fn add_round(&self, turn: &Turn, said: Vec<Part>) -> Result<usize, Error> {
        let stored: Vec<_> = said.iter().filter_map(StoredPart::of).collect();
        let stored = serde_json::to_vec(&stored).map_err(Error::new)?;
        let index = lock(&self.0).len();
        turn.mark_replayable();
        turn.save_checkpoint(&round_name(index), stored).await?;
        lock(&self.0).push(ToolRound::new(said));
        Ok(index)
    }

    /// Records that a round's call is about to run, and [marks the effect](Turn::mark_effect). If
    /// this fails, the call must not run.
    ///
    /// What the turn does or shows until the call is [finished](Self::finish) counts as recorded, so
    /// it does not keep an inbox from [retrying](Turn::will_retry).
    pub async fn start(&self, turn: &Turn, round: usize, call: usize) -> Result<(), Error> {
        let name = call_name(round, call);
        turn.begin_recorded((round, call));
        // Before the write, during which an inbox could otherwise take the run back.
        turn.mark_effect();
        turn.prepare_effect().await;
        let saved = turn.save_checkpoint(&name, vec![STARTED]).await;
        saved.inspect_err(|_| turn.end_recorded((round, call)))?;
        self.set(round, call, CallState::Started);
        Ok(())
    }

    /// Records a call's result.
    pub async fn finish(
        &self,
        turn: &Turn,
        round: usize,
        call: usize,
        result: ToolResult,
    ) -> Result<(), Error> {
        let tag = tag_of(result.status());
        let stored = [&[tag], result.output.as_bytes()].concat();
        turn.end_recorded((round, call));
        // The history should have the result even if the turn is stopped during the write.
        self.set(round, call, CallState::Finished(result));
        turn.save_checkpoint(&call_name(round, call), stored).await
    }

    fn set(&self, round: usize, call: usize, state: CallState) {
        let mut rounds = lock(&self.0);
        if let Some(place) = rounds.get_mut(round).and_then(|it| it.states.get_mut(call)) {
            *place = state;
        }
    }
}

impl ToolRound {
    fn new(said: Vec<Part>) -> Self {
        let calls = said.iter().filter(|part| matches!(part, Part::ToolCall(_)));
        Self {
            states: vec![CallState::Planned; calls.count()],
            said: Message::new(Role::Assistant, said),
        }
    }

    fn load(turn: &Turn, index: usize, said: &[u8]) -> Result<Self, Error> {
        let damaged = || Error::new("a stored tool call is damaged");
        let said: Vec<StoredPart> = serde_json::from_slice(said).map_err(|_| damaged())?;
        let mut round = Self::new(said.into_iter().map(Part::from).collect());
        let state = |(number, (call, _)): (usize, (&ToolCall, _))| {
            let stored = turn.checkpoint(&call_name(index, number));
            let text = |bytes| str::from_utf8(bytes).map_err(|_| damaged());
            Ok(match stored.as_deref() {
                None => CallState::Planned,
                Some([STARTED]) => CallState::Started,
                Some([]) => return Err(damaged()),
                Some([tag, output @ ..]) => {
                    let status = status_of(*tag).ok_or_else(damaged)?;
                    CallState::Finished(ToolResult::new(call, text(output)?).with_status(status))
                }
            })
        };
        let states = round.calls().enumerate().map(state);
        round.states = states.collect::<Result<_, Error>>()?;
        Ok(round)
    }

    /// What the model wrote, with its calls.
    pub fn said(&self) -> &Message {
        &self.said
    }

    /// Its calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = (&ToolCall, &CallState)> {
        let calls = self.said.parts().iter().filter_map(Part::tool_call);
        calls.zip(&self.states)
    }

    /// A result for every call. One that has none yet gets an error that says how far it got.
    pub fn results(&self) -> Vec<ToolResult> {
        let result = |(call, state): (_, &CallState)| match state {
            CallState::Planned => ToolResult::new(call, NOT_RUN).with_status(CallStatus::NotRun),
            CallState::Started => {
                ToolResult::new(call, OUTCOME_UNKNOWN).with_status(CallStatus::Unknown)
            }
            CallState::Finished(result) => result.clone(),
        };
        self.calls().map(result).collect()
    }
}

fn round_name(round: usize) -> String {
    format!("tools/{round}")
}

fn call_name(round: usize, call: usize) -> String {
    format!("tools/{round}/{call}")
}

/// The checkpoint of a call that has begun. That of a finished one is a tag, and then its result.
const STARTED: u8 = b'?';

fn tag_of(status: CallStatus) -> u8 {
    match status {
        CallStatus::Succeeded => b'+',
        CallStatus::Failed => b'-',
        CallStatus::NotRun => b'0',
        CallStatus::AwaitsApproval => b'~',
        CallStatus::Unknown => b'!',
    }
}

fn status_of(tag: u8) -> Option<CallStatus> {
    use CallStatus::{AwaitsApproval, Failed, NotRun, Succeeded, Unknown};
    let all = [Succeeded, Failed, NotRun, AwaitsApproval, Unknown];
    all.into_iter().find(|status| tag_of(*status) == tag)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredPart {
    Text(String),
    Call(String, String, String),
    Opaque(String, Value),
}

impl StoredPart {
    fn of(part: &Part) -> Option<Self> {
        Some(match part.clone() {
            Part::Text(text) => Self::Text(text),
            Part::ToolCall(call) => Self::Call(call.id, call.name, call.arguments),
            Part::Opaque(opaque) => Self::Opaque(opaque.kind, opaque.data),
            _ => return None,
        })
    }
}

impl From<StoredPart> for Part {
    fn from(stored: StoredPart) -> Self {
        match stored {
            StoredPart::Text(text) => Self::Text(text),
            StoredPart::Call(id, name, arguments) => {
                Self::ToolCall(ToolCall::new(id, name, arguments))
            }
            StoredPart::Opaque(kind, data) => Self::Opaque(Opaque::new(kind, data)),
        }
    }
}
