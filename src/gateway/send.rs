//! Sends first.
