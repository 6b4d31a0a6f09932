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
    /// Its sender or its chat already had a whole share of an inbox, so it was not stored.
    Dropped,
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
    /// Whether a service with this response posts replies to a chat, as a bot does. If so, and
    /// Dedupe cannot [see the message](crate::dedupe::KeySource::message), it takes any failure to
    /// have come after a post. Set it for a type that wraps an [`Outcome`].
    const MAY_POST: bool = false;

    /// The response for a request that ended in `outcome`.
    fn from_outcome(outcome: Outcome) -> Self;

    /// The outcome that this response stands for, if it tells. By it the other callers of a merged
    /// call learn that the call was [cancelled](Outcome::Cancelled).
    fn outcome(&self) -> Option<Outcome> {
        None
    }
}

impl FromOutcome for Outcome {
    const MAY_POST: bool = true;

    fn from_outcome(outcome: Outcome) -> Self {
        outcome
    }

    fn outcome(&self) -> Option<Outcome> {
        Some(*self)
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
