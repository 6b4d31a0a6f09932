use std::{collections::VecDeque, mem};

use super::{span::record_finish, usage::UsageMeter};
use crate::{
    markup::is_invisible,
    message::{ErrorClass, Event, FinishReason, LlmError, Usage},
};

/// The most that one reply may keep in memory: tool arguments, signed reasoning, leading blanks.
const MAX_HELD: usize = 16 << 20;

/// Turns one API's events into those of a [`Reply`](crate::Reply).
pub(in crate::llm) trait Decode: Default + Send + Unpin + 'static {
    /// Whether an error in a successful response, if it says no more, is about the request.
    const BLAMES_REQUEST: bool = false;

    /// Reads the data of one event of a stream.
    fn event(&mut self, data: &str, output: &mut Output) -> Result<(), DecodeError>;

    /// Reads a response that was not streamed.
    fn whole(&mut self, body: &str, output: &mut Output) -> Result<(), DecodeError>;
}

/// Why decoding cannot go on.
pub(in crate::llm) enum DecodeError {
    /// The data is the provider's report of an error.
    Reported,
    Unreadable(serde_json::Error),
    TooLarge,
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error)
    }
}

/// What has been decoded so far. As an iterator, it gives out the events that wait.
pub(in crate::llm) struct Output {
    events: VecDeque<Event>,
    /// Ends the kind of opaque data: the prompt that it is bound to, if any, and the server.
    #[cfg(feature = "_vendor")]
    pub(super) origin: String,
    pub(super) meter: UsageMeter,
    /// The most output tokens that the request allowed.
    #[cfg(feature = "responses")]
    pub(in crate::llm) token_limit: Option<u64>,
    /// Otherwise it is a transcript, and a recording may have no words.
    pub(super) is_chat: bool,
    /// A tool, such as a reaction, may have been the whole answer.
    pub(super) may_be_empty: bool,
    finish: Option<FinishReason>,
    held: usize,
    progressed: bool,
    /// The blank deltas since the last progress.
    blanks: usize,
    has_reasoning: bool,
    has_text: bool,
    has_tool_call: bool,
    ended: bool,
}

impl Output {
    pub(super) fn new(meter: UsageMeter) -> Self {
        Self {
            events: VecDeque::new(),
            #[cfg(feature = "_vendor")]
            origin: String::new(),
            meter,
            #[cfg(feature = "responses")]
            token_limit: None,
            is_chat: true,
            may_be_empty: false,
            finish: None,
            held: 0,
            progressed: false,
            blanks: 0,
            has_reasoning: false,
            has_text: false,
            has_tool_call: false,
            ended: false,
        }
    }

    pub(super) fn push(&mut self, event: Event) {
        self.events.push_back(event);
    }

    pub(in crate::llm) fn text(&mut self, text: String) -> Result<(), DecodeError> {
        if text.is_empty() {
            return Ok(());
        }
        self.meter.written += text.len();
        self.has_text = self.has_text || !text.trim().is_empty();
        if !self.has_content() {
            self.count_held(text.len() + size_of::<Event>())?;
        }
        self.note_progress(&text);
        self.events.push_back(Event::Text(text));
        Ok(())
    }

    pub(in crate::llm) fn reasoning(&mut self, text: String) {
        if !text.is_empty() {
            self.meter.written += text.len();
            self.has_reasoning = self.has_reasoning || !text.trim().is_empty();
            self.note_progress(&text);
            self.events.push_back(Event::Reasoning(text));
        }
    }

    #[cfg(feature = "_vendor")]
    pub(in crate::llm) fn tool_call(&mut self, mut call: crate::message::ToolCall) {
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
        self.meter.written += call.arguments.len();
        self.has_tool_call = true;
        self.events.push_back(Event::ToolCall(call));
    }

    /// Data that only this server gets back.
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) fn opaque(&mut self, kind: &str, data: serde_json::Value) {
        let kind = format!("{kind}{}", self.origin);
        self.events
            .push_back(Event::Opaque(crate::message::Opaque::new(kind, data)));
    }

    /// Counts `bytes` that a decoder keeps for later. They are progress too.
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) fn hold(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.progressed |= bytes > 0;
        self.count_held(bytes)
    }

    /// Counts a delta that a decoder keeps for later. It is progress unless it is blank.
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) fn hold_text(&mut self, delta: &str) -> Result<(), DecodeError> {
        self.note_progress(delta);
        self.count_held(delta.len())
    }

    fn note_progress(&mut self, delta: &str) {
        if !delta.chars().all(is_invisible) {
            self.progressed = true;
        } else if !delta.is_empty() {
            self.blanks += 1;
        }
    }

    fn count_held(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.held += bytes;
        if self.held > MAX_HELD {
            Err(DecodeError::TooLarge)
        } else {
            Ok(())
        }
    }

    /// Replaces the counts.
    pub(in crate::llm) fn usage(&mut self, usage: Usage) {
        self.meter.reported = Some(usage);
    }

    /// The reply is whole, though its usage may still follow.
    pub(in crate::llm) fn finish(&mut self, reason: FinishReason) {
        self.progressed |= self.finish.is_none();
        self.finish.get_or_insert(reason);
    }

    /// Nothing more will follow.
    pub(in crate::llm) fn end(&mut self) {
        self.ended = true;
    }

    pub(super) fn has_content(&self) -> bool {
        self.has_text || self.has_reasoning || self.has_tool_call
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finish.is_some()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended
    }

    pub(super) fn take_progress(&mut self) -> bool {
        if self.progressed {
            self.blanks = 0;
        }
        mem::take(&mut self.progressed)
    }

    /// One blank may be the last that a model wrote before its connection was lost.
    pub(super) fn is_writing_blanks(&self) -> bool {
        self.blanks > 1
    }

    /// Queues the last events, or gives the reason why the reply is no good. `cause` is what cut
    /// the stream, which matters only if the reply was not whole yet.
    pub(super) fn close(&mut self, cause: Option<LlmError>) -> Result<(), LlmError> {
        self.meter.is_running = false;
        self.events.extend(self.meter.usage().map(Event::Usage));
        let reason = match self.finish {
            None => {
                let cut = || LlmError::connection("the reply ended without a finish reason");
                return Err(cause.unwrap_or_else(cut));
            }
            Some(FinishReason::Length) => FinishReason::Length,
            // Some servers say `stop` after tool calls.
            Some(FinishReason::Stop) if self.has_tool_call => FinishReason::ToolCalls,
            Some(FinishReason::Stop) if self.may_be_empty => FinishReason::Stop,
            Some(reason) if self.has_text || self.has_tool_call || !self.is_chat => reason,
            Some(FinishReason::Filtered) => {
                return Err(LlmError::new(
                    ErrorClass::Format,
                    "the provider's filter refused the prompt",
                ));
            }
            Some(_) => {
                return Err(LlmError::new(
                    ErrorClass::EmptyReply,
                    "the model answered with nothing",
                ));
            }
        };
        record_finish(&self.meter.span, reason);
        self.events.push_back(Event::Finish(reason));
        Ok(())
    }
}

impl Iterator for Output {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        self.meter.was_read |= matches!(event, Event::Usage(_));
        Some(event)
    }
}
