use http::Extensions;

use crate::{
    chunker::{ReasoningTags, ReplyFilter},
    message::Event,
};

/// The text of a reply is kept up to about this size. It may hold reasoning too.
const LONGEST_REPLY: usize = 1 << 20;

/// Collects the answer in a reply's events, where no delivery does.
pub(super) struct ReplyText {
    tags: ReasoningTags,
    /// The answer in the parts that have ended.
    answer: String,
    /// The current part, as the model wrote it.
    part: String,
}

impl ReplyText {
    /// Leaves out reasoning in the tags that `extensions` name, or else in the default ones.
    pub(super) fn new(extensions: &Extensions) -> Self {
        Self {
            tags: extensions.get().cloned().unwrap_or_default(),
            answer: String::new(),
            part: String::new(),
        }
    }

    pub(super) fn push(&mut self, event: &Event) {
        match event {
            Event::Text(delta) if !self.is_full() => self.part.push_str(delta),
            Event::EndOfPart => self.end_part(),
            Event::Restart => self.part.clear(),
            _ => {}
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.answer.len() + self.part.len() > LONGEST_REPLY
    }

    pub(super) fn finish(mut self) -> String {
        self.end_part();
        self.answer
    }

    fn end_part(&mut self) {
        let part = ReplyFilter::new(self.tags.clone()).answer_in(&self.part);
        self.part.clear();
        if !part.trim().is_empty() {
            let gap = if self.answer.is_empty() { "" } else { "\n\n" };
            self.answer.extend([gap, part.trim_end()]);
        }
    }
}
