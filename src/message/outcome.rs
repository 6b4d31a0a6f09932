/// How a message was dealt with. None of these is a failure, so none calls for a redelivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// A reply was sent.
    Answered,
    /// The turn ran and had nothing to say.
    Silent,
    /// It is in an inbox, and will be dealt with from there.
    Stored,
    /// The message had been seen before.
    Duplicate,
    /// It was dealt with as part of another message's turn.
    Merged,
    /// It was stopped, before or during its turn.
    Cancelled,
    /// Its sender may not talk to the bot.
    Refused,
    /// It was not meant for the bot.
    Ignored,
}

/// A response that can stand for a request which never reached the inner service.
///
/// Layers such as [`Dedupe`](crate::dedupe::Dedupe) keep the inner service's response type, and use
/// this to answer by themselves.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand for a request that was skipped or merged",
    note = "respond with `Outcome`, `()` or `Option<_>` (try `.map_response(Some)`), or implement `FromOutcome`",
    note = "if this is `Reply`, the layer belongs above `DeliverLayer`, not below it",
    note = "if this is an `http::Response`, adapt the layer with `.for_header(...)` or `.for_json(...)`"
)]
pub trait FromOutcome {
    /// The response for a request that ended in `outcome`.
    fn from_outcome(outcome: Outcome) -> Self;
}

impl FromOutcome for Outcome {
    fn from_outcome(outcome: Outcome) -> Self {
        outcome
    }
}

impl FromOutcome for () {
    fn from_outcome(_: Outcome) -> Self {}
}

impl<T> FromOutcome for Option<T> {
    fn from_outcome(_: Outcome) -> Self {
        None
    }
}
