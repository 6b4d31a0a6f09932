use std::{mem, sync::Arc};

use super::{plan::Plan, settings::Settings, unopened_reasoning::UnopenedReasoning};
use crate::{
    chunker::Segment,
    message::{Event, FinishReason, LlmError, ModelRef},
    turn::Turn,
    util::EventFilter,
};

/// Feeds a reply's events to a [`Plan`], without what is not meant for the chat.
pub(super) struct EventRouter {
    filter: EventFilter,
    author: Author,
    has_text: bool,
    pub(super) plan: Plan,
    pub(super) finish_reason: Option<FinishReason>,
}

/// The model that is writing, and which models omit their opening reasoning tag.
struct Author {
    model: Option<ModelRef>,
    unopened: Arc<UnopenedReasoning>,
}

impl EventRouter {
    pub(super) fn new(config: &Settings, turn: &Turn, plan: Plan) -> Self {
        Self {
            // No layer above Chunk answers a tool call.
            filter: EventFilter::new(config.tags.clone(), turn, false),
            author: Author {
                model: None,
                unopened: config.unopened.clone(),
            },
            has_text: false,
            plan,
            finish_reason: None,
        }
    }

    pub(super) fn feed(&mut self, event: Event) {
        let (author, plan) = (&self.author, &mut self.plan);
        if matches!(event, Event::Text(_))
            && !mem::replace(&mut self.has_text, true)
            && author.unopened.begin_reply(&author.model)
        {
            self.filter.text.expect_closing_tag();
        }
        let in_fence = self.filter.push(&event, |part| route(part, author, plan));
        match event {
            Event::Reasoning(delta) => plan.push_reasoning(&delta),
            Event::Note(note) => plan.push_note(&note),
            Event::Model(answerer) => {
                plan.push_model(&answerer);
                self.author.model = Some(answerer.model);
            }
            Event::ToolCall(_) => plan.push_tool_call(in_fence),
            Event::ToolResult(result) => plan.push_tool_result(&result),
            Event::Attachment(attachment) => plan.push_attachment(attachment),
            Event::Finish(reason) => self.finish_reason = Some(reason),
            Event::EndOfPart => {
                plan.end_part();
                (self.has_text, self.finish_reason) = (false, None);
            }
            Event::Restart => self.restart(),
            Event::Text(_) | Event::Usage(_) | Event::Opaque(_) => {}
        }
    }

    /// Plans all that is left. It fails if the model wrote something, but nothing for the chat.
    pub(super) fn finish(&mut self) -> Result<(), LlmError> {
        let (author, plan) = (&self.author, &mut self.plan);
        let verdict = self.filter.finish(|part| route(part, author, plan));
        plan.finish();
        if plan.is_shortened() {
            // The chat is not shown where the model stopped, so it needs no notice of why.
            self.finish_reason = None;
            return Ok(());
        }
        verdict
    }

    pub(super) fn restart(&mut self) {
        self.filter.reset();
        self.plan.restart();
        (self.has_text, self.finish_reason) = (false, None);
    }
}

fn route(segment: Segment<'_>, author: &Author, plan: &mut Plan) {
    match segment {
        Segment::Text(text) => plan.push_answer(text),
        Segment::Reasoning(text) => plan.push_reasoning(text),
        Segment::Retract => {
            author.unopened.remember(&author.model);
            plan.retract_answer();
        }
    }
}
