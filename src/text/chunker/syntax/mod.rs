//! As much of Markdown's grammar as it takes to cut it, readable before the text is complete.
//!
//! A full parser needs the whole text, and so would have to start over for each delta.

mod blocks;
mod cursor;
mod emphasis;
mod formula;
mod line;
mod link;
mod span;
mod span_scanner;

pub(super) use self::{
    blocks::{
        BlockScanner, columns, ends_in_break, ends_in_escape, opens_block, settled_pipes,
        unescaped_pipes,
    },
    cursor::Cursor,
    formula::{formula_in, step},
    line::{Container, Fence, Kind, Line},
    span::{Span, SpanKind},
    span_scanner::{Opener, SpanScanner},
};
