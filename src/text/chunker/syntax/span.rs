//! A stretch of a paragraph that belongs together: a code span, emphasis, a link and the like.

use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) kind: SpanKind,
    pub(crate) outer: Range<usize>,
    /// The content, between the opening and the closing marks.
    pub(crate) inner: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SpanKind {
    Code,
    Emphasis,
    Link,
    Image,
    /// Not to be closed and reopened, but outside its content no mark is markup, even after a
    /// cut: an entity, an autolink, a run of marks, a link that cannot be repaired.
    Opaque,
    /// A link that is cut as `label (address)`, since the address cannot be repeated.
    Label,
    /// It has no content that is Markdown. The parts of one that is cut are sent as code.
    Formula,
    /// A backslash, and the mark that it makes text.
    Escape,
    /// Better kept whole, and no more than that: parentheses, a URL.
    Plain,
}

impl Span {
    pub(crate) fn is_open_at(&self, at: usize) -> bool {
        self.kind != SpanKind::Plain && self.outer.start < at && at < self.outer.end
    }

    pub(crate) fn is_link(&self) -> bool {
        matches!(self.kind, SpanKind::Link | SpanKind::Image)
    }

    /// The same span, but that a link is not repaired where it is cut.
    pub(crate) fn link_as_text(mut self) -> Self {
        if self.is_link() {
            self.kind = SpanKind::Opaque;
        }
        self
    }

    /// The `[` and the `]` of a link.
    pub(crate) fn brackets(&self) -> [Range<usize>; 2] {
        let Self { outer, inner, .. } = self;
        [outer.start..inner.start, inner.end..inner.end + 1]
    }

    /// Whether its opening marks were in an earlier piece.
    pub(crate) fn is_carried(&self) -> bool {
        self.inner.start == 0
    }
}

impl SpanKind {
    /// Whether it has marks with which to close and reopen it.
    pub(crate) fn has_marks(self) -> bool {
        matches!(self, Self::Code | Self::Emphasis | Self::Link | Self::Image)
    }
}
