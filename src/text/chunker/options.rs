use serde::{Deserialize, Serialize};

/// Where a [`Chunker`](super::Chunker) cuts.
///
/// Characters are counted as UTF-16 units of the model's Markdown.
#[derive(Clone, Debug)]
#[must_use]
pub struct ChunkOptions {
    pub(super) min_chars: usize,
    pub(super) max_chars: usize,
    pub(super) mode: ChunkMode,
    pub(super) break_preference: Break,
    pub(super) markdown: bool,
}

/// Whether a paragraph is reason enough for a new message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChunkMode {
    /// Cut only for length.
    #[default]
    Length,
    /// Also cut after each paragraph, however short it is.
    Newline,
}

/// A kind of place to cut at. Each kind includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Break {
    /// A blank line.
    #[default]
    Paragraph,
    /// The end of a line.
    Newline,
    /// The end of a sentence.
    Sentence,
}

/// Settings under which no text could be cut.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChunkError {
    /// The format's limit, or `max_chars`, leaves no room for some characters.
    #[error("a limit of {limit} is too small: one character can take {least}")]
    #[non_exhaustive]
    LimitTooSmall {
        /// The limit that was asked for.
        limit: usize,
        /// The least limit that works with this format.
        least: usize,
    },
}

impl Default for ChunkOptions {
    fn default() -> Self {
        Self {
            min_chars: 800,
            max_chars: 1200,
            mode: ChunkMode::default(),
            break_preference: Break::default(),
            markdown: true,
        }
    }
}

impl ChunkOptions {
    /// The least size of a block.
    pub fn min_chars(&self) -> usize {
        self.min_chars
    }

    /// The greatest size of a block.
    pub fn max_chars(&self) -> usize {
        self.max_chars
    }

    /// Whether the text is cut as Markdown.
    pub fn is_markdown(&self) -> bool {
        self.markdown
    }

    /// Sets how much streamed text is held before a break is taken. The default is 800.
    ///
    /// Where the limit is below this, the minimum is half the limit.
    pub fn with_min_chars(mut self, chars: usize) -> Self {
        self.min_chars = chars;
        self
    }

    /// Sets the greatest length of a streamed piece, unless the format's limit is lower. The
    /// default is 1,200.
    pub fn with_max_chars(mut self, chars: usize) -> Self {
        self.max_chars = chars;
        self
    }

    /// Sets whether each paragraph is a piece of its own. By default it is not.
    pub fn with_mode(mut self, mode: ChunkMode) -> Self {
        self.mode = mode;
        self
    }

    /// Sets the kind of break to look for first. The default is a paragraph.
    pub fn with_break_preference(mut self, preference: Break) -> Self {
        self.break_preference = preference;
        self
    }

    /// Sets whether the text is Markdown, which is the default. Other text is cut without
    /// repairs and shown as it is.
    pub fn with_markdown(mut self, markdown: bool) -> Self {
        self.markdown = markdown;
        self
    }
}
