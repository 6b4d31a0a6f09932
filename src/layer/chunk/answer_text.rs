use std::mem;

use crate::{
    chunker::{Chunker, Piece},
    markup::{escape, is_invisible},
    message::Text,
    turn::{Presentation, Turn},
};

/// Blank space before a stretch of text is kept only up to this many bytes.
const LONGEST_INDENT: usize = 1_024;

/// Cuts the text of an answer, and keeps apart what the chat sees and what the history gets.
pub(super) struct AnswerText {
    chunker: Chunker,
    turn: Turn,
    position: Position,
    /// Where a restart goes back to.
    part_start: Position,
    /// The blank start of the line on which the text will begin or go on.
    indent: String,
    /// Bytes of the reply prefix that pieces have yet to cover; they stay out of the history.
    prefix_left: usize,
    /// The history needs a break before the next piece.
    resumes: bool,
    revision: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Start,
    Writing,
    /// More text is a new paragraph.
    Paused,
    /// More text is a new message.
    Interrupted,
}

/// One message's worth of an answer.
pub(super) struct AnswerPiece {
    pub(super) text: Text,
    /// The Markdown that it covers, for the history.
    pub(super) source: String,
}

impl AnswerPiece {
    /// Whether it has more than marks, a fence's language and entities, which may all come to
    /// nothing once the text goes on.
    pub(super) fn has_content(&self) -> bool {
        self.source.split(['\r', '\n']).any(|line| {
            let fence = ["```", "~~~"].iter().filter_map(|marks| line.find(marks));
            let mut in_entity = false;
            line[..fence.min().unwrap_or(line.len())].chars().any(|c| {
                in_entity = c == '&' || (in_entity && (c == '#' || c.is_ascii_alphanumeric()));
                !(in_entity || c.is_ascii_punctuation() || is_invisible(c))
            })
        })
    }
}

impl AnswerText {
    pub(super) fn new(chunker: Chunker, turn: Turn) -> Self {
        Self {
            chunker,
            turn,
            position: Position::Start,
            part_start: Position::Start,
            indent: String::new(),
            prefix_left: 0,
            resumes: false,
            revision: 0,
        }
    }

    /// Goes on after what earlier runs have delivered.
    pub(super) fn resume(&mut self) {
        if !self.turn.delivered().is_empty() {
            (self.position, self.part_start) = (Position::Interrupted, Position::Interrupted);
        }
    }

    /// Adds a model's text.
    pub(super) fn push(&mut self, mut text: &str) {
        if self.position != Position::Writing {
            text = self.skip_blank_start(text);
            if text.is_empty() {
                return;
            }
            self.begin(text);
        }
        self.push_verbatim(text);
    }

    /// Adds text with no prefix before it.
    pub(super) fn push_verbatim(&mut self, text: &str) {
        self.position = Position::Writing;
        self.revision += 1;
        self.chunker.push(text);
    }

    fn skip_blank_start<'a>(&mut self, text: &'a str) -> &'a str {
        let content = text.trim_start();
        let mut blank = &text[..text.len() - content.len()];
        if let Some((_, last_line)) = blank.rsplit_once(['\r', '\n']) {
            self.indent.clear();
            blank = last_line;
        }
        for c in blank.chars() {
            if self.indent.len() < LONGEST_INDENT {
                self.indent.push(c);
            }
        }
        content
    }

    fn begin(&mut self, content: &str) {
        let indent = mem::take(&mut self.indent);
        let is_code = indent.starts_with("    ") || indent.contains('\t');
        let is_prose = !is_code && content.starts_with(char::is_alphabetic);
        match self.position {
            // A fence, a list or a heading works only at the start of a line.
            Position::Start => self.push_prefix(is_prose),
            Position::Paused => self.chunker.push("\n\n"),
            Position::Interrupted => (self.prefix_left, self.resumes) = (0, true),
            Position::Writing => {}
        }
        // The lines below a list item or a fence are read by its indentation. One space is rather
        // the start of a token.
        if is_code || (!is_prose && indent.starts_with("  ")) {
            self.chunker.push(&indent);
        }
    }

    /// The prefix is read only now, because it names the model that answers.
    fn push_prefix(&mut self, inline: bool) {
        if let Some(prefix) = self.turn.get().and_then(|shown: Presentation| shown.prefix) {
            let prefix = escape(&prefix) + if inline { " " } else { "\n\n" };
            self.prefix_left = prefix.len();
            self.chunker.push(&prefix);
        }
    }

    /// Ends the paragraph.
    pub(super) fn pause(&mut self) {
        if self.position == Position::Writing {
            self.position = Position::Paused;
        }
    }

    /// Ends the message, so that all the text so far comes out.
    pub(super) fn interrupt(&mut self) {
        if matches!(self.position, Position::Writing | Position::Paused) {
            self.position = Position::Interrupted;
            self.chunker.finish();
        }
    }

    pub(super) fn next_piece(&mut self) -> Option<AnswerPiece> {
        let cut = self.chunker.next_piece()?;
        let piece = self.answer_piece(&cut);
        self.prefix_left = self.prefix_left.saturating_sub(cut.source().len());
        self.resumes = false;
        self.revision += 1;
        Some(piece)
    }

    /// Changes whenever the [`preview`](Self::preview) may have; `None` while there is none.
    pub(super) fn revision(&self) -> Option<u64> {
        self.chunker.has_pending().then_some(self.revision)
    }

    /// The text that is not yet cut, as it would look now.
    pub(super) fn preview(&self) -> Option<AnswerPiece> {
        self.chunker
            .preview()
            .map(|piece| self.answer_piece(&piece))
    }

    /// Starts a part, after an [`interrupt`](Self::interrupt).
    pub(super) fn begin_part(&mut self) {
        self.part_start = self.position;
    }

    pub(super) fn restart(&mut self) {
        self.chunker.reset();
        self.indent.clear();
        (self.position, self.prefix_left, self.resumes) = (self.part_start, 0, false);
    }

    fn answer_piece(&self, piece: &Piece) -> AnswerPiece {
        let answer = piece.source().get(self.prefix_left..).unwrap_or_default();
        AnswerPiece {
            text: text_of(piece),
            source: [if self.resumes { "\n\n" } else { "" }, answer].concat(),
        }
    }
}

pub(super) fn text_of(piece: &Piece) -> Text {
    match piece.fallback() {
        Some(fallback) => Text::markup(piece.text(), fallback),
        None => Text::new(piece.text()),
    }
}
