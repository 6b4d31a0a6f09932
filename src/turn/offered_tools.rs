//! What a provider tells Session of the tools that it sent.

/// How many tools the turn's latest request to a model had. A provider puts it on the turn.
///
/// Their descriptions count as input. Session cannot see them, and without this would take a turn
/// with fewer tools for a sign that the server cuts long prompts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OfferedTools(pub usize);
