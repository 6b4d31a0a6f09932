use std::sync::Arc;

use crate::markup::is_invisible;

/// One line, and its place in the document. Positions are byte offsets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    pub(crate) start: usize,
    /// Where the content starts, past markers and the indentation that gives it its meaning.
    pub(crate) body: usize,
    /// Where the content ends, before the line ending.
    pub(crate) end: usize,
    /// Where the next line starts.
    pub(crate) next: usize,
    pub(crate) kind: Kind,
    /// How many of its containers were opened on earlier lines.
    pub(crate) kept: u8,
    /// Whether it continues a paragraph without repeating the markers of its containers.
    pub(crate) lazy: bool,
    /// Whether it starts inside a formula.
    pub(crate) in_formula: bool,
    /// Columns of a tab before `body` that belong to the code.
    pub(crate) pad: u8,
    /// `None` for prose at the top level.
    pub(super) scope: Option<Arc<Scope>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Whitespace outside a fence, with at most the markers of quotations already open.
    #[default]
    Blank,
    /// The first line of a paragraph.
    Text,
    Continuation,
    Heading,
    /// The `===` or `---` that makes the paragraph above a heading.
    Underline,
    /// A rule, or a container that opens with nothing in it.
    Mark,
    Indented,
    FenceOpen,
    Fenced,
    FenceClose,
    Header,
    Delimiter,
    Row,
}

/// What a line is inside of. Lines share it until it changes.
#[derive(Debug)]
pub(super) struct Scope {
    pub(super) containers: Vec<Container>,
    pub(super) fence: Option<Fence>,
    /// A table's header row and delimiter row.
    pub(super) header: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Quote,
    Item {
        /// The columns by which its content is indented.
        width: u8,
        number: Option<u32>,
        /// The bullet, or what follows the number.
        mark: u8,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Fence {
    pub(crate) mark: u8,
    pub(crate) len: usize,
    pub(crate) indent: usize,
    pub(crate) language: Box<str>,
}

impl Kind {
    pub(crate) fn is_paragraph(self) -> bool {
        matches!(self, Self::Text | Self::Continuation)
    }

    pub(crate) fn is_code(self) -> bool {
        matches!(self, Self::Indented | Self::Fenced)
    }

    pub(crate) fn has_cells(self) -> bool {
        matches!(self, Self::Header | Self::Row)
    }

    /// Whether the line is only there to give other lines their meaning.
    pub(crate) fn is_syntax(self) -> bool {
        use Kind::*;
        matches!(self, Underline | Mark | FenceOpen | FenceClose | Delimiter)
    }
}

impl Line {
    /// A line at the top level that covers `text`, which starts at `start`.
    #[inline]
    pub(crate) fn new(text: &str, start: usize, kind: Kind) -> Self {
        let mut line = Self {
            start,
            body: start,
            kind,
            ..Self::default()
        };
        line.extend_to(text);
        line
    }

    /// Makes the line cover `text`, which starts where the line does.
    #[inline]
    pub(crate) fn extend_to(&mut self, text: &str) {
        let ([content @ .., b'\r', b'\n'] | [content @ .., b'\r' | b'\n'] | content) =
            text.as_bytes();
        self.end = self.body.max(self.start + content.len());
        self.next = self.start + text.len();
    }

    /// Accounts for the removal of the first `bytes` of the text.
    pub(crate) fn shift(&mut self, bytes: usize) {
        self.start = self.start.saturating_sub(bytes);
        self.body = self.body.saturating_sub(bytes);
        self.end = self.end.saturating_sub(bytes);
        self.next = self.next.saturating_sub(bytes);
    }

    pub(crate) fn content<'a>(&self, text: &'a str) -> &'a str {
        &text[self.body..self.end]
    }

    /// Where the content starts of the one of `lines` that `at` is in.
    pub(super) fn body_at(lines: &[Self], at: usize) -> usize {
        let index = lines.partition_point(|line| line.next <= at);
        lines.get(index).map_or(0, |line| line.body)
    }

    /// Whether it has the number of an item, which unlike a bullet is part of what is said.
    pub(crate) fn is_numbered(&self, text: &str) -> bool {
        text[self.start..self.body].contains(|c: char| c.is_ascii_digit())
    }

    /// Whether it is a blank line of code.
    pub(crate) fn is_gap(&self, text: &str) -> bool {
        self.kind.is_code() && self.content(text).chars().all(is_invisible)
    }

    pub(crate) fn containers(&self) -> &[Container] {
        self.scope.as_ref().map_or(&[], |scope| &scope.containers)
    }

    pub(crate) fn opens_container(&self) -> bool {
        usize::from(self.kept) < self.containers().len()
    }

    /// Whether it is in the same containers as an earlier line, if none between them left any.
    pub(crate) fn stays_within(&self, earlier: &Self) -> bool {
        usize::from(self.kept) == earlier.containers().len() && !self.opens_container()
    }

    /// Whether a cut at `at` would part a pipe in a cell from its backslash.
    pub(crate) fn frees_pipe(&self, text: &str, at: usize) -> bool {
        self.kind.has_cells() && text[..at].ends_with('\\') && text[at..].starts_with('|')
    }

    pub(crate) fn fence(&self) -> Option<&Fence> {
        self.scope.as_ref()?.fence.as_ref()
    }

    pub(crate) fn header(&self) -> Option<&str> {
        self.scope.as_ref()?.header.as_deref()
    }
}
