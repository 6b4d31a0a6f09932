use std::time::Duration;

/// How a stored message has fared so far. An inbox puts it in the message's extensions
/// [if asked to](super::InboxLayer::with_attempts).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// The time since the message was stored, or last replayed.
    pub age: Duration,
    /// How often it has been replayed as a dead letter.
    pub replays: u32,
}
