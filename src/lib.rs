//! Tower middleware for everything between a chat platform and a language model.

pub mod chunker;
pub mod markup;
