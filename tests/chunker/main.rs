//! The chunker, the renderers and the filters, through their public API.

mod answers;
mod cases;
#[cfg(feature = "cli")]
mod cli;
mod code;
mod cuts;
mod filters;
mod formulas;
mod generate;
mod judge;
mod layout;
mod literals;
mod maths;
mod properties;
mod reading;
mod regressions;
mod rendering;
mod reply_filter;
mod setup;
mod shapes;
mod small_messages;
mod sms_links;
mod stream;
mod structure;
mod wrong_pieces;
