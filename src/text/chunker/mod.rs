//! Cutting a model's reply into messages, none of which arrives broken.
//!
//! A [`Chunker`] takes Markdown as it streams in and gives out [`Piece`]s: each within the
//! platform's limit, rendered in its markup, and complete in itself. A fence that has to be cut is
//! closed and reopened, a table repeats its header, and no emoji is split.
//!
//! ```
//! use tower_reply::{
//!     chunker::{ChunkOptions, Chunker},
//!     markup::Format,
//! };
//!
//! let format = Format::markdown().with_limit(24);
//! let mut chunker = Chunker::whole(format, &ChunkOptions::default())?;
//! chunker.push("```sh\ncargo build\ncargo test\n```");
//! chunker.finish();
//!
//! let pieces: Vec<_> = std::iter::from_fn(|| chunker.next_piece()).collect();
//! assert_eq!(pieces[0].text(), "```sh\ncargo build\n```");
//! assert_eq!(pieces[1].text(), "```sh\ncargo test\n```");
//! # Ok::<(), tower_reply::chunker::ChunkError>(())
//! ```
//!
//! A [`ReplyFilter`] goes before it, to keep back what must not be sent. [`ReasoningTags`] and
//! [`SilenceGate`] are two of its parts. All are plain synchronous types that work without tower.
#![doc = include_str!("rules.md")]

mod boundaries;
mod breaks;
mod choice;
mod code_context;
mod cohesion;
mod cutter;
mod damage;
mod early;
mod filter;
mod fragment;
mod indentation;
mod last_break;
mod line_break;
mod meaning;
mod options;
mod outline;
mod piece;
mod progress;
mod repair;
mod scan;
mod search;
mod settings;
mod stream;
mod syntax;
mod table_header;
mod unfenced;
mod utf16_offset;

pub use self::{
    filter::{ReasoningTags, Remainder, ReplyFilter, Segment, SilenceGate},
    options::{Break, ChunkError, ChunkMode, ChunkOptions},
    piece::Piece,
    stream::Chunker,
};
