//! Debounce around an HTTP handler.

mod layer;
mod merge;
mod shape;

pub use self::layer::{HttpDebounce, HttpDebounceLayer};
