//! The place of `HandoffLayer` in the stack.
