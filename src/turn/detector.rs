//! How a receiver learns that its stack has an inbox.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// Tells a receiver that its stack has an inbox. Clones share the answer.
///
/// A layer cannot see what is below it, so Debounce above an inbox still
/// [acknowledges](super::Turn::acknowledge) what it holds. A receiver puts a clone of this on each
/// turn, and an inbox marks it. From then on the receiver waits for the write.
#[derive(Clone, Debug, Default)]
pub struct InboxDetector(Arc<AtomicBool>);

impl InboxDetector {
    /// Says that a message has reached an inbox.
    pub fn mark(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Whether any message has.
    pub fn is_marked(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}
