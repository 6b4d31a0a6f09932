use std::{iter, sync::Arc};

use super::{
    Streaming,
    answer_text::{AnswerText, text_of},
    lines::REASONING_HEADING,
    message_cap::MessageCap,
    notes::Notes,
    outbox::Outbox,
    reasoning_quote::ReasoningQuote,
    settings::Settings,
    side_messages,
};
use crate::{
    chunker::{ChunkError, ChunkOptions, Chunker},
    message::{
        Action, Answerer, Attachment, Choices, Lines, PieceKind, ShowReasoning, Text, ToolCall,
        ToolResult, common_lines::SHORTENED,
    },
    turn::{PlannedPiece, Presentation, Turn},
};

/// Notes wait for the first piece, and reasoning for its end, only up to this many bytes.
const LONGEST_HELD_SIDE_TEXT: usize = 64 << 10;

/// Puts the answer, and what is shown beside it, in the order of sending.
pub(super) struct Plan {
    pub(super) settings: Arc<Settings>,
    pub(super) streaming: Streaming,
    /// Whether this chat can show buttons.
    pub(super) has_buttons: bool,
    presentation: Presentation,
    lines: Lines,
    pub(super) answer: AnswerText,
    reasoning: Option<Box<ReasoningQuote>>,
    pub(super) notes: Notes,
    pub(super) cap: MessageCap,
    /// As it stood when the current part began.
    cap_at_part_start: MessageCap,
    pub(super) outbox: Outbox,
}

impl Plan {
    pub(super) fn new(
        settings: Arc<Settings>,
        streaming: Streaming,
        max_messages: usize,
        turn: &Turn,
    ) -> Result<Self, ChunkError> {
        Ok(Self {
            answer: AnswerText::new(settings.chunker(streaming)?, turn.clone()),
            presentation: turn.get().unwrap_or_default(),
            lines: turn.lines(),
            cap: MessageCap::new(max_messages),
            cap_at_part_start: MessageCap::new(max_messages),
            settings,
            streaming,
            has_buttons: false,
            reasoning: None,
            notes: Notes::default(),
            outbox: Outbox::default(),
        })
    }

    /// Goes on after the ended parts of earlier runs, which took this many `messages`.
    pub(super) fn resume(&mut self, messages: usize) {
        self.answer.resume();
        self.cap.resume(messages);
        self.cap_at_part_start = self.cap.clone();
    }

    /// The next request, with as many texts as the platform lets share it.
    pub(super) fn pop(&mut self) -> Option<PlannedPiece> {
        self.notes.sending_began();
        let edits = self.streaming == Streaming::Edit;
        let batch = if edits {
            1
        } else {
            self.settings.format.batch()
        };
        self.outbox.pop(batch)
    }

    pub(super) fn push_answer(&mut self, text: &str) {
        if self.reasoning.is_some() && !text.trim_start().is_empty() {
            self.end_reasoning();
        }
        self.answer.push(text);
        self.queue_answer();
    }

    pub(super) fn push_reasoning(&mut self, mut delta: &str) {
        let streams = match self.presentation.reasoning {
            ShowReasoning::Off => return,
            show => show == ShowReasoning::Stream,
        };
        if self.reasoning.is_none() {
            delta = delta.trim_start();
            if !delta.is_empty() {
                // Otherwise the answer would go on growing in a message above the reasoning.
                if self.streaming == Streaming::Edit {
                    self.interrupt();
                }
                let heading = self.lines.say(&REASONING_HEADING, &[]);
                self.reasoning = self
                    .side_chunker(streams)
                    .map(|chunker| ReasoningQuote::new(chunker, &heading))
                    .map(Box::new);
            }
        }
        if let Some(mut reasoning) = self.reasoning.take() {
            reasoning.push(delta);
            if streams || reasoning.bytes > LONGEST_HELD_SIDE_TEXT {
                self.queue_side_pieces(&mut reasoning.chunker);
            }
            self.reasoning = Some(reasoning);
        }
    }

    pub(super) fn push_note(&mut self, note: &str) {
        self.notes.push(note);
        if self.notes.held_bytes() > LONGEST_HELD_SIDE_TEXT {
            self.release_notes();
        }
    }

    pub(super) fn push_model(&mut self, answerer: &Answerer) {
        self.notes.model_began();
        let verbose = self.presentation.verbose;
        if let Some(note) = side_messages::model_switch(answerer, verbose, &self.lines) {
            self.push_note(&note);
        }
    }

    /// The model waits for a tool, so what it said so far is complete. Only the end of the message
    /// closes a fence that it left open.
    pub(super) fn push_tool_call(&mut self, call: &ToolCall, in_fence: bool) {
        let verbose = self.presentation.verbose;
        if let Some(shown) = side_messages::tool_call(call, verbose, &self.lines) {
            self.interrupt();
            self.queue_side_message(&shown);
        } else if self.streaming == Streaming::Block || in_fence {
            self.interrupt();
        } else {
            self.end_reasoning();
            self.answer.pause();
        }
    }

    pub(super) fn push_tool_result(&mut self, result: &ToolResult) {
        let verbose = self.presentation.verbose;
        if let Some(shown) = side_messages::tool_result(result, verbose, &self.lines) {
            self.interrupt();
            self.queue_side_message(&shown);
        }
    }

    /// The buttons come last, so whatever ends the reply early takes them before any of their text.
    pub(super) fn push_buttons(&mut self, choices: &Choices) {
        self.interrupt();
        let mut texts = self.cut_for_buttons(choices).unwrap_or_default();
        let Some(text) = texts.pop() else {
            return self.queue_side_message(&choices.without_buttons());
        };
        let buttons = choices.buttons().to_vec();
        let last = Action::Buttons { text, buttons };
        for action in texts.into_iter().map(Action::Text).chain([last]) {
            self.queue(action, PieceKind::Tool, None);
        }
    }

    /// `None` if the chat cannot show these buttons.
    fn cut_for_buttons(&self, choices: &Choices) -> Option<Vec<Text>> {
        let format = &self.settings.format;
        let has_room = |(most, _): &(usize, _)| (1..=*most).contains(&choices.buttons().len());
        let (_, longest) = format
            .buttons()
            .filter(|it| self.has_buttons && has_room(it))?;
        let format = format.clone().with_limit(longest.min(format.limit()));
        let mut chunker = Chunker::whole(format, &ChunkOptions::default()).ok()?;
        chunker.push(choices.markdown());
        chunker.finish();
        let pieces = iter::from_fn(|| chunker.next_piece());
        Some(pieces.map(|piece| text_of(&piece)).collect())
    }

    pub(super) fn push_attachment(&mut self, attachment: Attachment) {
        self.interrupt();
        self.queue(Action::Attachment(attachment), self.answer_kind(), None);
    }

    /// Queues the notes that are held.
    pub(super) fn release_notes(&mut self) {
        if let Some(notes) = self.notes.take() {
            self.queue_side_message(&notes);
        }
    }

    /// Queues the notes that are held, since the model has paused. If nothing of the current part
    /// is queued before them, they are a part of their own, so the answer can still start over.
    pub(super) fn release_notes_in_pause(&mut self) {
        let stand_alone = self.outbox.is_part_empty();
        self.release_notes();
        self.notes.sending_began();
        if stand_alone {
            self.cap_at_part_start = self.cap.clone();
            self.outbox.end_part();
        }
    }

    /// Queues all that is left.
    pub(super) fn finish(&mut self) {
        self.interrupt();
        self.release_notes();
        let last = match self.cap.is_exceeded() {
            true => self.shortened_notice(),
            false => self.cap.take_last(),
        };
        if let Some(last) = last {
            self.outbox.push(last);
        }
        self.outbox.mark_last_final();
    }

    fn shortened_notice(&self) -> Option<PlannedPiece> {
        let mut chunker = self.side_chunker(false)?;
        let reworded = self.lines.reworded(&SHORTENED, &[]);
        chunker.push(
            reworded
                .as_deref()
                .unwrap_or(self.settings.format.shortened_notice()),
        );
        chunker.finish();
        let notice = Action::Text(text_of(&chunker.next_piece()?));
        Some(PlannedPiece::new(notice, PieceKind::Final, None))
    }

    /// Queues all that is held, and keeps it through a restart.
    pub(super) fn end_part(&mut self) {
        self.interrupt();
        self.release_notes();
        self.notes.sending_began();
        self.answer.begin_part();
        self.cap_at_part_start = self.cap.clone();
        self.outbox.end_part();
    }

    /// Forgets all that a model has written of the current part.
    pub(super) fn restart(&mut self) {
        self.answer.restart();
        self.notes.restart();
        self.reasoning = None;
        self.cap = self.cap_at_part_start.clone();
        self.outbox.retain_in_part(|_| false);
    }

    /// Forgets the text of the answer that has not been sent, and keeps what is shown beside it.
    pub(super) fn retract_answer(&mut self) {
        self.answer.restart();
        let queued = self.outbox.queue.len();
        self.outbox
            .retain_in_part(|planned| planned.source.is_none());
        match self.cap_at_part_start.has_admitted_all() {
            true => self.cap.retract(queued - self.outbox.queue.len()),
            // The message that waits belongs to a part that has ended.
            false => self.cap = self.cap_at_part_start.clone(),
        }
    }

    /// Queues all the text so far, so that what comes next follows it.
    fn interrupt(&mut self) {
        self.end_reasoning();
        self.answer.interrupt();
        self.queue_answer();
    }

    fn end_reasoning(&mut self) {
        if let Some(mut reasoning) = self.reasoning.take() {
            reasoning.chunker.finish();
            self.queue_side_pieces(&mut reasoning.chunker);
        }
    }

    fn queue_answer(&mut self) {
        while let Some(piece) = self.answer.next_piece() {
            let text = Action::Text(piece.text);
            self.queue(text, self.answer_kind(), Some(piece.source));
        }
    }

    fn answer_kind(&self) -> PieceKind {
        match self.streaming {
            Streaming::Off => PieceKind::Final,
            _ => PieceKind::Block,
        }
    }

    /// `None` only for a limit too small for Markdown, in a layer that cuts plain text.
    fn side_chunker(&self, streams: bool) -> Option<Chunker> {
        let format = self.settings.format.clone();
        let chunker = if streams {
            Chunker::streaming(format, &self.settings.options)
        } else {
            Chunker::whole(format, &ChunkOptions::default())
        };
        chunker
            .or_else(|_| self.settings.chunker(Streaming::Off))
            .ok()
    }

    fn queue_side_message(&mut self, markdown: &str) {
        if let Some(mut chunker) = self.side_chunker(false) {
            chunker.push(markdown);
            chunker.finish();
            self.queue_side_pieces(&mut chunker);
        }
    }

    fn queue_side_pieces(&mut self, chunker: &mut Chunker) {
        while let Some(piece) = chunker.next_piece() {
            self.queue(Action::Text(text_of(&piece)), PieceKind::Tool, None);
        }
    }

    fn queue(&mut self, action: Action, kind: PieceKind, source: Option<String>) {
        self.release_notes();
        let planned = PlannedPiece::new(action, kind, source);
        if let Some(planned) = self.cap.admit(planned) {
            self.outbox.push(planned);
        }
    }
}
