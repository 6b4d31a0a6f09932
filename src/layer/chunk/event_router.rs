use std::mem;

use super::{LOG, plan::Plan, settings::Settings};
use crate::{
    chunker::Segment,
    message::{Event, FinishReason, LlmError, ModelRef},
    turn::Turn,
    util::EventFilter,
};

/// Feeds a reply's events to a [`Plan`], without what is not meant for the chat.
pub(super) struct EventRouter {
    filter: EventFilter,
    turn: Turn,
    /// The model that is writing.
    model: Option<ModelRef>,
    has_text: bool,
    pub(super) finish_reason: Option<FinishReason>,
}

impl EventRouter {
    pub(super) fn new(settings: &Settings, turn: &Turn) -> Self {
        Self {
            // No layer above Chunk answers a tool call.
            filter: EventFilter::new(settings.tags.clone(), turn, false),
            turn: turn.clone(),
            model: None,
            has_text: false,
            finish_reason: None,
        }
    }

    pub(super) fn feed(&mut self, event: Event, plan: &mut Plan) {
        let model = &self.model;
        if matches!(event, Event::Text(_))
            && !mem::replace(&mut self.has_text, true)
            && plan.settings.unopened.begin_reply(model)
        {
            self.filter.text.expect_closing_tag();
        }
        let in_fence = self.filter.push(&event, |part| route(part, model, plan));
        match event {
            Event::Reasoning(delta) => plan.push_reasoning(&delta),
            Event::Note(note) => plan.push_note(&note),
            Event::Model(answerer) => {
                plan.push_model(&answerer);
                self.model = Some(answerer.model);
            }
            Event::ToolCall(call) => plan.push_tool_call(&call, in_fence),
            Event::ToolResult(result) => plan.push_tool_result(&result),
            Event::Attachment(attachment) => plan.push_attachment(attachment),
            Event::Buttons(choices) => plan.push_buttons(&choices),
            Event::Finish(reason) => self.finish_reason = Some(reason),
            Event::EndOfPart => {
                plan.end_part();
                (self.has_text, self.finish_reason) = (false, None);
            }
            Event::Restart => {
                self.filter.reset();
                plan.restart();
                (self.has_text, self.finish_reason) = (false, None);
            }
            Event::Text(_) | Event::Usage(_) | Event::Opaque(_) => {}
        }
    }

    /// Plans all that is left. It fails if the model wrote something, but nothing for the chat.
    pub(super) fn finish(&mut self, plan: &mut Plan) -> Result<(), LlmError> {
        let model = &self.model;
        self.filter.allow_empty_if(self.turn.is_shown_by_tool());
        let verdict = self.filter.finish(|part| route(part, model, plan));
        plan.finish();
        if plan.cap.is_exceeded() {
            tracing::warn!(target: LOG, "the reply was shortened to its cap on messages");
            // The chat is not shown where the model stopped, so it needs no notice of why.
            self.finish_reason = None;
            return Ok(());
        }
        verdict
    }
}

fn route(segment: Segment<'_>, model: &Option<ModelRef>, plan: &mut Plan) {
    match segment {
        Segment::Text(text) => plan.push_answer(text),
        Segment::Reasoning(text) => plan.push_reasoning(text),
        Segment::Retract => {
            plan.settings.unopened.remember(model);
            plan.retract_answer();
        }
    }
}
