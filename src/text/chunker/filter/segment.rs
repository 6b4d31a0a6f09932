/// Text waits for a closing tag only up to this many bytes, and is then part of the answer.
pub(super) const MAX_HELD: usize = 1 << 20;

/// A part of a model's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Segment<'a> {
    /// Text that is meant for the user.
    Text(&'a str),
    /// Text that stood between reasoning tags.
    Reasoning(&'a str),
    /// The text so far was reasoning whose opening tag was left out. Drop what is not sent yet.
    Retract,
}
