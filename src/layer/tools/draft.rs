//! What the model has written of the current round.

use crate::message::{Error, Event, FinishReason, Part, ToolCall};

const MOST_CALLS_IN_ROUND: usize = 64;
/// Of the text and the calls. A round has to fit in the turn's checkpoints.
const MOST_BYTES_IN_ROUND: usize = 256 << 10;
/// Of the signed or encrypted reasoning beside them.
const MOST_OPAQUE_BYTES: usize = 1 << 20;

/// Holds a reply's calls back until it has ended, since it may still start over.
#[derive(Default)]
pub(super) struct Draft {
    parts: Vec<Part>,
    bytes: usize,
    opaque_bytes: usize,
    finish: Option<FinishReason>,
}

/// How a reply of the model ended.
pub(super) enum Said {
    /// It has no call to run.
    Answer(Option<FinishReason>),
    /// Its text, opaque data and calls.
    Calls(Vec<Part>, Option<FinishReason>),
}

impl Draft {
    /// Takes note of `event`, and gives it back if the reader is to have it now.
    pub(super) fn push(&mut self, event: Event) -> Result<Option<Event>, Error> {
        match &event {
            Event::Text(delta) => self.push_text(delta),
            Event::Opaque(opaque) => {
                self.opaque_bytes += size_of::<Part>() + opaque.data.to_string().len();
                if self.opaque_bytes <= MOST_OPAQUE_BYTES {
                    self.parts.push(Part::Opaque(opaque.clone()));
                }
                return Ok(None);
            }
            Event::ToolCall(call) => {
                self.bytes += call.id.len() + call.name.len() + call.arguments.len();
                self.parts.push(Part::ToolCall(call.clone()));
                return self.check_limits().map(|()| None);
            }
            // A service below has run this call by itself.
            Event::ToolResult(result) => self
                .parts
                .retain(|part| !matches!(part, Part::ToolCall(call) if call.id == result.call_id)),
            Event::Finish(reason) => {
                self.finish = Some(*reason);
                return Ok(None);
            }
            Event::Restart => *self = Self::default(),
            // A round must be one part, so that a later run can tell it again.
            Event::EndOfPart => {
                self.push_text("\n\n");
                return Ok(Some(Event::text("\n\n")));
            }
            _ => {}
        }
        Ok(Some(event))
    }

    pub(super) fn finish(self) -> Result<Said, Error> {
        // A model that was cut off may not have meant the calls that it had written so far.
        let is_cut_off = matches!(
            self.finish,
            Some(FinishReason::Length | FinishReason::Filtered)
        );
        if is_cut_off || self.calls().next().is_none() {
            return Ok(Said::Answer(self.finish));
        }
        self.check_limits()?;
        Ok(Said::Calls(self.parts, self.finish))
    }

    fn push_text(&mut self, delta: &str) {
        self.bytes += delta.len();
        match self.parts.last_mut() {
            // An answer may be this long, and nothing needs its copy.
            _ if self.bytes > MOST_BYTES_IN_ROUND => {}
            Some(Part::Text(text)) => text.push_str(delta),
            _ => self.parts.push(Part::Text(delta.to_owned())),
        }
    }

    fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(Part::tool_call)
    }

    fn check_limits(&self) -> Result<(), Error> {
        if self.calls().count() > MOST_CALLS_IN_ROUND || self.bytes > MOST_BYTES_IN_ROUND {
            return Err(Error::new(format!(
                "a reply that calls tools may have {MOST_CALLS_IN_ROUND} calls and {MOST_BYTES_IN_ROUND} bytes, and the model wrote more"
            )));
        }
        if self.opaque_bytes > MOST_OPAQUE_BYTES {
            return Err(Error::new(format!(
                "a reply that calls tools may have {MOST_OPAQUE_BYTES} bytes of reasoning to send back, and the model wrote more"
            )));
        }
        Ok(())
    }
}
