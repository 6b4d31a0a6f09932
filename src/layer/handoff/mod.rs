//! Lets a person take over a chat.

/// The lines of this layer.
pub mod lines {
    /// All of them.
    pub const LINES: &[crate::message::Line] = &[];
}

/// Lets a person take over a chat.
#[derive(Clone, Debug)]
pub struct HandoffLayer;

/// Its settings.
#[derive(Clone, Debug)]
pub struct HandoffConfig;
