use super::plan::Plan;
use crate::{
    chunker::{ReasoningTags, Segment, SilenceGate},
    message::{Event, FinishReason},
};

/// Feeds a reply's events to a [`Plan`], without reasoning tags and without `NO_REPLY`.
pub(super) struct Shaper {
    tags: ReasoningTags,
    gate: SilenceGate,
    pub(super) plan: Plan,
    pub(super) finish_reason: Option<FinishReason>,
}

impl Shaper {
    pub(super) fn new(tags: ReasoningTags, plan: Plan) -> Self {
        Self {
            tags,
            gate: SilenceGate::default(),
            plan,
            finish_reason: None,
        }
    }

    pub(super) fn feed(&mut self, event: Event) {
        let (gate, plan) = (&mut self.gate, &mut self.plan);
        match event {
            Event::Text(delta) => self.tags.push(&delta, |part| route(part, gate, plan)),
            Event::Reasoning(delta) => plan.push_reasoning(&delta),
            Event::Note(note) => plan.push_note(&note),
            Event::Model(answerer) => plan.push_model(&answerer),
            Event::ToolCall(_) => {
                let in_fence = self.tags.pause(|part| route(part, gate, plan));
                gate.finish(|text| plan.push_answer(text));
                plan.push_tool_call(in_fence);
            }
            Event::ToolResult(result) => plan.push_tool_result(&result),
            Event::Attachment(attachment) => plan.push_attachment(attachment),
            Event::Finish(reason) => self.finish_reason = Some(reason),
            Event::Restart => self.restart(),
            Event::Usage(_) | Event::Opaque(_) => {}
        }
    }

    pub(super) fn finish(&mut self) {
        let (gate, plan) = (&mut self.gate, &mut self.plan);
        self.tags.finish(|part| route(part, gate, plan));
        gate.finish(|text| plan.push_answer(text));
        plan.finish();
        if plan.is_shortened() {
            // The chat is not shown where the model stopped, so it needs no notice of why.
            self.finish_reason = None;
        }
    }

    pub(super) fn restart(&mut self) {
        self.tags.reset();
        self.gate.reset();
        self.plan.restart();
        self.finish_reason = None;
    }
}

fn route(segment: Segment<'_>, gate: &mut SilenceGate, plan: &mut Plan) {
    match segment {
        Segment::Text(text) => gate.push(text, |text| plan.push_answer(text)),
        Segment::Reasoning(text) => plan.push_reasoning(text),
    }
}
