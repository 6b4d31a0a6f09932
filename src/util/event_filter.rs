use crate::{
    chunker::{ReasoningTags, Remainder, ReplyFilter, Segment},
    message::{ErrorClass, Event, FinishReason, LlmError},
    turn::{Presentation, Turn},
};

/// A [`ReplyFilter`] over the events of a reply, which knows whether they leave the chat anything.
pub struct EventFilter {
    /// The filter of the text.
    pub text: ReplyFilter,
    /// Whether anyone will answer a tool call.
    has_tools: bool,
    is_verbatim: bool,
    /// The chat has been shown something besides text, so the rest of the reply may be empty.
    may_be_empty: bool,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    reasoning: bool,
    tool_call: bool,
    /// A file, or buttons.
    shown: bool,
    /// Its tool must not be run again by another model.
    tool_result: bool,
    finish_reason: Option<FinishReason>,
}

impl EventFilter {
    /// A filter for the reply of `turn`. `has_tools` says whether anyone will answer a tool call.
    pub fn new(tags: ReasoningTags, turn: &Turn, has_tools: bool) -> Self {
        let mut text = ReplyFilter::new(tags);
        let shown: Presentation = turn.get().unwrap_or_default();
        if let Some(header) = shown.header {
            text = text.with_header(header);
        }
        Self {
            text,
            has_tools,
            is_verbatim: shown.is_verbatim,
            may_be_empty: false,
            seen: Seen::default(),
        }
    }

    /// With `true`, the chat has been shown something that this filter does not see, as by a tool.
    pub fn allow_empty_if(&mut self, is_shown: bool) {
        self.may_be_empty |= is_shown;
    }

    /// Takes an event, and calls `emit` with the segments of text that are now clear. Says whether
    /// the event is a tool call that interrupts a fence.
    #[inline]
    pub fn push(&mut self, event: &Event, mut emit: impl FnMut(Segment<'_>)) -> bool {
        match event {
            Event::Text(delta) if self.is_verbatim => emit(Segment::Text(delta)),
            Event::Text(delta) => self.text.push(delta, emit),
            Event::Reasoning(_) => self.seen.reasoning = true,
            Event::ToolCall(_) => {
                self.seen.tool_call = true;
                return self.text.pause(emit);
            }
            Event::ToolResult(_) => self.seen.tool_result = true,
            Event::Attachment(_) | Event::Buttons(_) => self.seen.shown = true,
            Event::Finish(reason) => self.seen.finish_reason = Some(*reason),
            // A later part may still bring the answer.
            Event::EndOfPart => drop(self.finish(emit)),
            Event::Restart => self.reset(),
            Event::Model(_) | Event::Note(_) | Event::Usage(_) | Event::Opaque(_) => {}
        }
        false
    }

    /// Forgets the current part.
    pub fn reset(&mut self) {
        self.text.reset();
        self.seen = Seen::default();
    }

    /// Ends the reply. It fails if the model wrote something, and nothing of it is an answer.
    pub fn finish(&mut self, emit: impl FnMut(Segment<'_>)) -> Result<(), LlmError> {
        let (remainder, seen) = (self.text.finish(emit), std::mem::take(&mut self.seen));
        self.may_be_empty |= seen.shown;
        let problem = match remainder {
            Remainder::Answer | Remainder::Silence => return Ok(()),
            _ if seen.shown || seen.tool_result || (seen.tool_call && self.has_tools) => {
                return Ok(());
            }
            _ if seen.tool_call => "the model only called a tool, and none was offered",
            _ if self.may_be_empty => return Ok(()),
            Remainder::AllHidden => "the model wrote only reasoning or markup, and no answer",
            // The chat is told of the limit.
            Remainder::Blank if seen.finish_reason == Some(FinishReason::Length) => return Ok(()),
            Remainder::Blank if seen.reasoning => "the model only reasoned, and gave no answer",
            Remainder::Blank => return Ok(()),
        };
        Err(LlmError::new(ErrorClass::EmptyReply, problem))
    }
}

super::debug_fields!(EventFilter, has_tools);
