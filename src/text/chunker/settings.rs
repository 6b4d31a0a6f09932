use super::{Break, ChunkError, ChunkMode, ChunkOptions};
use crate::markup::{Format, utf16_len};

/// Larger limits all behave alike, and arithmetic on this one cannot overflow.
const MAX_LIMIT: usize = usize::MAX / 64;

/// How many times its rendered length a piece's Markdown may be.
const MAX_SHRINKAGE: usize = 8;

/// How many times its own length a link may grow to by repeating its address.
const MAX_LINK_GROWTH: usize = 4;

/// How many times its length a text may grow to when it is rendered, as `&` does for Slack.
const MAX_GROWTH: usize = 5;

/// A longer word of a label may be cut to make room for the address.
const MAX_WORD: usize = 16;

/// A format and options, checked and resolved into the numbers that cutting works with.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) format: Format,
    /// The greatest length of a piece, in the format's unit.
    pub(super) limit: usize,
    /// The most Markdown that a piece covers, in UTF-16 units.
    pub(super) max_source: usize,
    /// The length from which a preferred break is taken. `None` cuts only at the limit.
    pub(super) min: Option<usize>,
    pub(super) each_paragraph: bool,
    pub(super) preference: Break,
    pub(super) markdown: bool,
}

impl Settings {
    pub(super) fn new(
        format: Format,
        options: &ChunkOptions,
        streaming: bool,
    ) -> Result<Self, ChunkError> {
        let max_chars = if streaming {
            options.max_chars
        } else {
            MAX_LIMIT
        };
        let limit = format.limit().min(max_chars).min(MAX_LIMIT);
        if let Some(least) = format.needs_more_than(limit, options.markdown) {
            return Err(ChunkError::LimitTooSmall { limit, least });
        }
        let min = if limit < options.min_chars {
            limit / 2
        } else {
            options.min_chars
        };
        // A link's label may repeat its address.
        let for_link = format
            .longest_link(limit)
            .map_or(0, |link| 2 * link + limit);
        Ok(Self {
            format,
            limit,
            max_source: max_chars.min(limit * MAX_SHRINKAGE).max(for_link),
            min: streaming.then_some(min),
            each_paragraph: options.mode == ChunkMode::Newline,
            preference: options.break_preference,
            markdown: options.markdown,
        })
    }

    /// Whether the end of a sentence can be reason to cut before the piece is full.
    pub(super) fn by_sentence(&self) -> bool {
        self.preference == Break::Sentence && self.min.is_some()
    }

    /// How much Markdown is thought to fill a piece, in UTF-16 units, until it is measured.
    pub(super) fn usual_window(&self) -> usize {
        // A unit takes up to three bytes.
        let full = self.limit.min(self.format.max_bytes() / 3);
        let markup = if self.format.is_verbatim() {
            0
        } else {
            full / 8
        };
        self.max_source.min(full + markup).max(2)
    }

    /// Whether one piece could hold `span`, with nothing around it.
    pub(super) fn fits(&self, span: &str) -> bool {
        let fits = || self.format.fits(span, self.markdown, self.limit);
        span.len() * MAX_GROWTH <= self.limit || (utf16_len(span) <= self.max_source && fits())
    }

    /// Whether a link's `tail`, its `](address)`, leaves enough room to cut `label` and repeat it.
    pub(super) fn can_repeat(&self, label: &str, tail: &str) -> bool {
        if (label.len() + tail.len() + 1) * MAX_GROWTH <= self.limit {
            return true;
        }
        let share = label
            .chars()
            .count()
            .min(self.limit)
            .div_ceil(MAX_LINK_GROWTH);
        let words = label.split_whitespace().map(|word| word.chars().count());
        let needed = share.max(words.max().unwrap_or(0).min(MAX_WORD));
        // One character can change how a whole SMS is counted.
        let sample = label.chars().find(|c| !c.is_ascii()).unwrap_or('a');
        self.fits(&format!("[{}{tail}", sample.to_string().repeat(needed)))
    }

    /// The length of `held`, the text up to the minimum, or if that counts for more than the
    /// limit, of half as much as fits.
    pub(super) fn min_that_fits(&self, held: &str) -> usize {
        match self.format.length(held) {
            length if length > self.limit => held.len() * self.limit / length / 2,
            _ => held.len(),
        }
    }

    /// How many bytes it takes before anything can be cut.
    pub(super) fn quiet_bytes(&self) -> usize {
        if self.each_paragraph {
            0
        } else {
            self.min.unwrap_or(self.limit)
        }
    }

    /// The most bytes that are read past a full piece to learn what its end is part of.
    pub(super) fn lookahead_bytes(&self) -> usize {
        3 * (2 * self.limit).max(1024)
    }
}
