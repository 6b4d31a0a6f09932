use crate::chunker::Chunker;

/// A longer run of line breaks is shortened to this.
const MOST_BREAKS: usize = 4;

/// A stretch of a model's reasoning, cut as one quote under a heading.
pub(super) struct ReasoningQuote {
    pub(super) chunker: Chunker,
    pub(super) bytes: usize,
    /// Line breaks wait for more text, so that the quote does not end in an empty line.
    breaks: usize,
}

impl ReasoningQuote {
    pub(super) fn new(mut chunker: Chunker, heading: &str) -> Self {
        chunker.push(&format!("> {}", heading.replace('\n', " ")));
        Self {
            chunker,
            bytes: 0,
            breaks: 1,
        }
    }

    pub(super) fn push(&mut self, delta: &str) {
        self.bytes = self.bytes.saturating_add(delta.len());
        for (number, line) in delta.split('\n').enumerate() {
            self.breaks = MOST_BREAKS.min(self.breaks + usize::from(number > 0));
            if !line.is_empty() {
                for _ in 0..std::mem::take(&mut self.breaks) {
                    self.chunker.push("\n> ");
                }
                self.chunker.push(line);
            }
        }
    }
}
