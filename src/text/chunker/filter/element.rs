use super::{
    position::Position,
    tag_syntax::{Next, Tag, next_after_tag},
};

/// An element whose closing tag has not come yet.
#[derive(Clone, Debug, Default)]
pub(super) struct Element {
    pub(super) name: usize,
    /// How many tags of each name are open inside it.
    nested: Vec<usize>,
    /// Whether its current line has an odd number of backticks.
    after_backtick: bool,
    position: Position,
    /// Its tag and its content so far, if they are text unless it is closed.
    pub(super) unconfirmed: Option<(String, String)>,
}

impl Element {
    pub(super) fn new(name: usize, unconfirmed_tag: Option<&str>) -> Self {
        Self {
            name,
            unconfirmed: unconfirmed_tag.map(|tag| (tag.to_owned(), String::new())),
            ..Self::default()
        }
    }

    /// What follows a closing tag that may only have been mentioned. It is more reasoning if it is
    /// closed, and otherwise the answer.
    pub(super) fn resumed(name: usize) -> Self {
        Self::new(name, Some(""))
    }

    pub(super) fn is_resumed(&self) -> bool {
        self.unconfirmed
            .as_ref()
            .is_some_and(|(tag, _)| tag.is_empty())
    }

    /// Whether a sentence goes on around the tag before `rest`, if that is clear yet.
    pub(super) fn mentions(&self, rest: &str, is_last: bool) -> Option<bool> {
        if !self.position.is_mid_sentence() {
            return Some(false);
        }
        let next = next_after_tag(rest, is_last)?;
        Some(next == Next::Sentence || rest.starts_with(['"', '\'', '”', '.', '?']))
    }

    pub(super) fn advance(&mut self, content: &str) {
        self.position.advance(content);
        self.after_backtick = content.bytes().fold(self.after_backtick, |odd, byte| {
            !matches!(byte, b'\r' | b'\n') && odd != (byte == b'`')
        });
    }

    /// Counts a tag, and says so, if it opens or closes an element inside this one.
    pub(super) fn nests(&mut self, tag: Tag) -> bool {
        // The first closing tag of its own name ends it, so that no answer is lost.
        if tag.name == self.name {
            return !tag.closing;
        }
        self.nested.resize(self.nested.len().max(tag.name + 1), 0);
        let count = &mut self.nested[tag.name];
        let nests = !tag.closing || *count > 0;
        *count = count.saturating_add_signed(if tag.closing { -1 } else { 1 });
        nests
    }

    /// Whether the tag before `rest` ends a code span, if that is clear yet. No other code counts:
    /// reasoning often has unmatched backticks, and to miss its closing tag would lose the answer.
    pub(super) fn quotes(&self, rest: &str, is_last: bool) -> Option<bool> {
        match rest.as_bytes() {
            _ if !self.after_backtick => Some(false),
            [] | [b'`'] if !is_last => None,
            [b'`', next, ..] => Some(*next != b'`' && !next.is_ascii_alphanumeric()),
            _ => Some(false),
        }
    }
}
