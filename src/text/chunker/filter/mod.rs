//! Keeps out of a chat what a model writes and does not mean for it.

mod control_tokens;
mod element;
mod header;
mod position;
mod reply;
mod segment;
mod silence;
mod tag_syntax;
mod tags;

pub use self::{
    reply::{Remainder, ReplyFilter},
    segment::Segment,
    silence::SilenceGate,
    tags::ReasoningTags,
};
