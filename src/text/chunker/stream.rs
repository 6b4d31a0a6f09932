use std::collections::VecDeque;

use super::{ChunkError, ChunkOptions, Piece, cutter::Cutter, settings::Settings};
use crate::markup::Format;

/// Cuts a text into messages that are each complete in themselves.
///
/// Feed it with [`push`](Self::push), take what is ready with [`next_piece`](Self::next_piece),
/// and end the text with [`finish`](Self::finish). The pieces depend on the text alone, never on
/// how it was divided among the calls. As long as pieces are taken after each push, it holds no
/// more than a few messages' worth.
#[derive(Clone, Debug)]
pub struct Chunker {
    settings: Settings,
    cutter: Cutter,
    buffer: String,
    /// Where the uncut text starts in the buffer.
    start: usize,
    /// The length of the buffer below which there can be no piece.
    quiet_until: usize,
    /// Where each finished text ends in the buffer.
    ends: VecDeque<usize>,
    /// Blank text since the last piece, which becomes part of the next one's source.
    skipped: String,
}

impl Chunker {
    /// Makes a chunker that sends a reply in blocks while it is being written, each between the
    /// options' `min_chars` and `max_chars` long where the text allows.
    ///
    /// # Errors
    ///
    /// Fails if the format's limit or `max_chars` is too small for one character, which in
    /// Markdown may be code.
    pub fn streaming(format: Format, options: &ChunkOptions) -> Result<Self, ChunkError> {
        Settings::new(format, options, true).map(Self::new)
    }

    /// Makes a chunker that ignores `min_chars` and `max_chars`, and cuts for length only where
    /// the text exceeds the format's limit.
    ///
    /// # Errors
    ///
    /// Fails if the format's limit is too small for one character, which in Markdown may be code.
    pub fn whole(format: Format, options: &ChunkOptions) -> Result<Self, ChunkError> {
        Settings::new(format, options, false).map(Self::new)
    }

    fn new(settings: Settings) -> Self {
        Self {
            cutter: Cutter::new(&settings),
            buffer: String::new(),
            start: 0,
            quiet_until: settings.quiet_bytes(),
            ends: VecDeque::new(),
            skipped: String::new(),
            settings,
        }
    }

    /// Adds the next part of the text.
    #[inline]
    pub fn push(&mut self, delta: &str) {
        self.buffer.push_str(delta);
    }

    /// Ends the text, so that [`next_piece`](Self::next_piece) gives all the rest of it. What is
    /// pushed afterwards is a new text.
    pub fn finish(&mut self) {
        if self.ends.back() != Some(&self.buffer.len()) {
            self.ends.push_back(self.buffer.len());
        }
    }

    /// Takes the next piece, if one is ready.
    #[inline]
    pub fn next_piece(&mut self) -> Option<Piece> {
        let is_idle = self.ends.is_empty()
            && (self.buffer.len() < self.quiet_until
                || self
                    .cutter
                    .skim(&self.buffer.as_bytes()[self.start..], &self.settings));
        if is_idle { None } else { self.cut() }
    }

    /// Whether text other than whitespace has yet to come out as a piece.
    pub fn has_pending(&self) -> bool {
        !self.buffer[self.start..].trim_start().is_empty()
    }

    /// The piece that would come next if the text ended here, for growing a message by edits.
    ///
    /// This works on a copy of what is held, so call it for each edit and not for each delta.
    pub fn preview(&self) -> Option<Piece> {
        let mut ended = self.clone();
        ended.finish();
        ended.next_piece()
    }

    /// Forgets all text, to start anew.
    pub fn reset(&mut self) {
        *self = Self::new(self.settings.clone());
    }

    fn cut(&mut self) -> Option<Piece> {
        loop {
            let end = self.ends.front().copied();
            let text = &self.buffer[self.start..end.unwrap_or(self.buffer.len())];
            let Some(choice) = self.cutter.cut(text, end.is_some(), &self.settings) else {
                let end = self.ends.pop_front()?;
                self.cutter = Cutter::new(&self.settings);
                self.skipped.clear();
                self.drop_text(end - self.start);
                continue;
            };
            let source = &text[..choice.cut.next];
            let piece = choice.message.map(|message| {
                let source = [&self.skipped, source].concat();
                self.skipped.clear();
                Piece { message, source }
            });
            if piece.is_none() && self.skipped.len() < self.settings.lookahead_bytes() {
                self.skipped.push_str(source);
            }
            self.drop_text(choice.cut.next);
            if piece.is_some() {
                return piece;
            }
        }
    }

    fn drop_text(&mut self, bytes: usize) {
        self.start += bytes;
        // Moving the rest only once it is the smaller part keeps one large push linear.
        if self.start >= self.buffer.len() - self.start {
            self.buffer.drain(..self.start);
            self.ends.iter_mut().for_each(|end| *end -= self.start);
            self.start = 0;
            self.buffer
                .shrink_to(self.settings.lookahead_bytes().max(2 * self.buffer.len()));
        }
        self.quiet_until = self.start + self.settings.quiet_bytes();
    }
}
