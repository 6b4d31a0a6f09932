//! The chunker, the renderers and the filters, through their public API.

mod cases;
mod generate;
mod judge;
mod properties;
mod reading;
mod setup;
