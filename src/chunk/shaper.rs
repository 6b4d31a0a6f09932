use std::{collections::VecDeque, mem, sync::Arc};

use super::{Streaming, aside, layer::Config};
use crate::{
    chunker::{ChunkError, ChunkOptions, Chunker, Piece, ReasoningTags, Segment, SilenceGate},
    markup::escape,
    message::{Action, Event, FinishReason, PieceKind, Presentation, ShowReasoning, Text, Turn},
};

/// Notes wait for the first piece, and reasoning for its end, only up to this many bytes.
const LONGEST_HELD_ASIDE: usize = 64 << 10;

/// A request that is ready to be sent.
pub(super) struct Planned {
    pub(super) action: Action,
    pub(super) kind: PieceKind,
    /// The Markdown of the answer that it covers; `None` for what is shown beside the answer.
    pub(super) source: Option<String>,
}

impl Planned {
    fn size(&self) -> usize {
        let content = match &self.action {
            Action::Text(text) => text.as_str().len(),
            Action::Attachment(attachment) => attachment.size(),
            _ => 0,
        };
        mem::size_of::<Self>() + content
    }
}

/// Turns events into planned requests. It does no waiting and no sending.
pub(super) struct Shaper {
    tags: ReasoningTags,
    gate: SilenceGate,
    pub(super) plan: Plan,
    pub(super) finish_reason: Option<FinishReason>,
}

/// The part of a [`Shaper`] behind its two filters.
pub(super) struct Plan {
    config: Arc<Config>,
    streaming: Streaming,
    turn: Turn,
    presentation: Presentation,
    answer: Chunker,
    answer_started: bool,
    /// Bytes of the reply prefix that pieces have yet to cover; they stay out of the history.
    prefix_left: usize,
    /// The answer was interrupted, so the history needs a break before its next piece.
    resumes: bool,
    reasoning: Option<Box<Reasoning>>,
    /// Sent with the first piece, so that a note alone does not rule out a restart.
    notes: Vec<String>,
    /// How many of the notes came before any model, and so outlive a restart.
    own_notes: Option<usize>,
    /// Those notes once they are queued, until the first request leaves the queue.
    queued_own_notes: Vec<String>,
    queue: VecDeque<Planned>,
    queued_bytes: usize,
}

struct Reasoning {
    chunker: Chunker,
    held_bytes: usize,
}

impl Shaper {
    pub(super) fn new(
        config: Arc<Config>,
        streaming: Streaming,
        turn: Turn,
    ) -> Result<Self, ChunkError> {
        Ok(Self {
            tags: config.tags.clone(),
            gate: SilenceGate::default(),
            finish_reason: None,
            plan: Plan {
                answer: config.chunker(streaming)?,
                presentation: turn.presentation(),
                config,
                streaming,
                turn,
                answer_started: false,
                prefix_left: 0,
                resumes: false,
                reasoning: None,
                notes: Vec::new(),
                own_notes: None,
                queued_own_notes: Vec::new(),
                queue: VecDeque::new(),
                queued_bytes: 0,
            },
        })
    }

    pub(super) fn feed(&mut self, event: Event) {
        let Self {
            tags, gate, plan, ..
        } = self;
        match event {
            Event::Text(delta) => tags.push(&delta, |segment| plan.take_segment(gate, segment)),
            Event::Reasoning(delta) => plan.push_reasoning(&delta),
            Event::Note(note) => plan.push_note(note),
            Event::Model(answerer) => {
                plan.own_notes.get_or_insert(plan.notes.len());
                plan.notes
                    .extend(aside::model_switch(&answerer, plan.presentation.verbose));
            }
            Event::ToolCall(_) => plan.pause_answer(),
            Event::ToolResult(result) => {
                if let Some(shown) = aside::tool_result(&result, plan.presentation.verbose) {
                    plan.interrupt_answer();
                    plan.release_notes();
                    plan.queue_aside(&shown);
                }
            }
            Event::Attachment(attachment) => {
                plan.interrupt_answer();
                plan.release_notes();
                plan.enqueue(Planned {
                    action: Action::Attachment(attachment),
                    kind: plan.answer_kind(),
                    source: None,
                });
            }
            Event::Finish(reason) => self.finish_reason = Some(reason),
            Event::Restart => {
                tags.reset();
                gate.reset();
                plan.restart();
                self.finish_reason = None;
            }
            Event::Usage(_) | Event::Opaque(_) => {}
        }
    }

    /// Takes a text that no model wrote, so it has neither reasoning nor a wish for silence.
    pub(super) fn feed_verbatim(&mut self, markdown: &str) {
        self.plan.answer_started = true;
        self.plan.push_answer(markdown);
    }

    pub(super) fn finish(&mut self) {
        let Self {
            tags, gate, plan, ..
        } = self;
        tags.finish(|segment| plan.take_segment(gate, segment));
        gate.finish(|text| plan.push_answer(text));
        plan.interrupt_answer();
        plan.release_notes();
        if let Some(last) = plan.queue.back_mut() {
            last.kind = PieceKind::Final;
        }
    }
}

impl Plan {
    pub(super) fn front(&self) -> Option<&Planned> {
        self.queue.front()
    }

    pub(super) fn pop(&mut self) -> Option<Planned> {
        self.queued_own_notes.clear();
        self.own_notes = Some(0);
        self.queue
            .pop_front()
            .inspect(|planned| self.queued_bytes -= planned.size())
    }

    pub(super) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub(super) fn clear(&mut self) {
        self.queue.clear();
        self.queued_bytes = 0;
    }

    pub(super) fn has_uncut_answer(&self) -> bool {
        self.answer.has_pending()
    }

    /// The answer that is not yet cut, as it would look now, and its Markdown.
    pub(super) fn preview(&self) -> Option<(Text, String)> {
        let piece = self.answer.preview()?;
        Some((text_of(&piece), self.source_of(&piece)))
    }

    /// Queues the held notes.
    pub(super) fn release_notes(&mut self) {
        if !self.notes.is_empty() {
            let mut notes = mem::take(&mut self.notes);
            self.queue_aside(&notes.join("\n\n"));
            notes.truncate(self.own_notes.replace(0).unwrap_or(usize::MAX));
            self.queued_own_notes.extend(notes);
        }
    }

    fn take_segment(&mut self, gate: &mut SilenceGate, segment: Segment<'_>) {
        match segment {
            Segment::Text(text) => gate.push(text, |text| self.push_answer(text)),
            Segment::Reasoning(text) => self.push_reasoning(text),
        }
    }

    fn push_answer(&mut self, text: &str) {
        if self.reasoning.is_some() && !text.trim().is_empty() {
            self.end_reasoning();
        }
        if !self.answer_started {
            let Some(first) = text.trim_start().chars().next() else {
                return;
            };
            self.answer_started = true;
            // Read only now, because it names the model that answers.
            if let Some(prefix) = self.turn.presentation().prefix {
                // A fence, a list or a heading works only at the start of a line.
                let inline = first.is_alphabetic() && !text.starts_with(char::is_whitespace);
                let prefix = escape(&prefix) + if inline { " " } else { "\n\n" };
                self.prefix_left = prefix.len();
                self.answer.push(&prefix);
            }
        }
        self.answer.push(text);
        self.queue_answer();
    }

    fn queue_answer(&mut self) {
        while let Some(piece) = self.answer.next_piece() {
            self.release_notes();
            let source = self.source_of(&piece);
            self.prefix_left = self.prefix_left.saturating_sub(piece.source().len());
            self.resumes = false;
            self.enqueue(Planned {
                action: Action::Text(text_of(&piece)),
                kind: self.answer_kind(),
                source: Some(source),
            });
        }
    }

    fn source_of(&self, piece: &Piece) -> String {
        let answer = piece.source().get(self.prefix_left..).unwrap_or_default();
        if self.resumes {
            format!("\n\n{answer}")
        } else {
            answer.to_owned()
        }
    }

    fn answer_kind(&self) -> PieceKind {
        if self.streaming == Streaming::Off {
            PieceKind::Final
        } else {
            PieceKind::Block
        }
    }

    /// The model waits for a tool: what it said so far is complete.
    fn pause_answer(&mut self) {
        if self.streaming == Streaming::Block {
            self.interrupt_answer();
        } else if self.answer.has_pending() {
            self.push_answer("\n\n");
        }
    }

    /// Queues all the text so far, so that what comes next follows it.
    fn interrupt_answer(&mut self) {
        self.end_reasoning();
        if self.answer_started {
            self.answer.finish();
            self.queue_answer();
            (self.prefix_left, self.resumes) = (0, true);
        }
    }

    fn push_reasoning(&mut self, delta: &str) {
        let show = self.presentation.reasoning;
        if show == ShowReasoning::Off {
            return;
        }
        let mut delta = delta;
        if self.reasoning.is_none() {
            delta = delta.trim_start();
            let streams = show == ShowReasoning::Stream;
            if let Some(mut chunker) = self.aside_chunker(streams).filter(|_| !delta.is_empty()) {
                chunker.push(aside::REASONING_OPENER);
                self.reasoning = Some(Box::new(Reasoning {
                    chunker,
                    held_bytes: 0,
                }));
            }
        }
        if let Some(mut reasoning) = self.reasoning.take() {
            aside::quote_reasoning(delta, |text| reasoning.chunker.push(text));
            reasoning.held_bytes += delta.len();
            if show == ShowReasoning::Stream || reasoning.held_bytes > LONGEST_HELD_ASIDE {
                self.queue_pieces_aside(&mut reasoning.chunker);
            }
            self.reasoning = Some(reasoning);
        }
    }

    fn end_reasoning(&mut self) {
        if let Some(mut reasoning) = self.reasoning.take() {
            self.release_notes();
            reasoning.chunker.finish();
            self.queue_pieces_aside(&mut reasoning.chunker);
        }
    }

    fn push_note(&mut self, note: String) {
        self.notes.push(note);
        if self
            .notes
            .iter()
            .map(|note| note.len() + mem::size_of::<String>())
            .sum::<usize>()
            > LONGEST_HELD_ASIDE
        {
            self.release_notes();
        }
    }

    /// `None` only for a limit too small for Markdown, in a layer that cuts plain text.
    fn aside_chunker(&self, streams: bool) -> Option<Chunker> {
        let format = self.config.format.clone();
        let chunker = if streams {
            Chunker::streaming(format, &self.config.options)
        } else {
            Chunker::whole(format, &ChunkOptions::default())
        };
        chunker
            .or_else(|_| self.config.chunker(Streaming::Off))
            .ok()
    }

    fn queue_aside(&mut self, markdown: &str) {
        if let Some(mut chunker) = self.aside_chunker(false) {
            chunker.push(markdown);
            chunker.finish();
            self.queue_pieces_aside(&mut chunker);
        }
    }

    fn queue_pieces_aside(&mut self, chunker: &mut Chunker) {
        while let Some(piece) = chunker.next_piece() {
            self.enqueue(Planned {
                action: Action::Text(text_of(&piece)),
                kind: PieceKind::Tool,
                source: None,
            });
        }
    }

    fn enqueue(&mut self, planned: Planned) {
        self.queued_bytes += planned.size();
        self.queue.push_back(planned);
    }

    fn restart(&mut self) {
        self.answer.reset();
        (self.answer_started, self.prefix_left, self.resumes) = (false, 0, false);
        self.reasoning = None;
        self.notes.truncate(self.own_notes.unwrap_or(usize::MAX));
        self.notes.append(&mut self.queued_own_notes);
        self.own_notes = Some(self.notes.len());
        self.clear();
        self.turn.restart_seen();
    }
}

fn text_of(piece: &Piece) -> Text {
    match piece.fallback() {
        Some(fallback) => Text::markup(piece.text(), fallback),
        None => Text::new(piece.text()),
    }
}
