/// What a layer above Deliver can have it [tell a sender](super::InboundKind::Notice).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Their message is waiting for a model that is down.
    Delayed,
    /// They have too many messages waiting, so further ones are dropped.
    Flooded,
}
