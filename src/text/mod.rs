//! Cutting and rendering text, with no I/O.

pub mod chunker;
pub mod markup;
