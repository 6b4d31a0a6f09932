//! Limits what a sender, a chat and everybody may spend.

/// The lines of this layer.
pub mod lines {
    /// All of them.
    pub const LINES: &[crate::message::Line] = &[];
}

/// Limits what a sender, a chat and everybody may spend.
#[derive(Clone, Debug)]
pub struct BudgetLayer;

/// Its settings.
#[derive(Clone, Debug)]
pub struct BudgetConfig;
