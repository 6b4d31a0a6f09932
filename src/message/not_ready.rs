use super::Error;

/// A service's `poll_ready` failed, with the source of this error, so it never got the request.
///
/// A layer that is always ready, and polls its inner service inside its future, reports the failure
/// as this. An inbox then keeps the message. It counts a try against it only if the turn had begun.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the inner service failed to get ready")]
pub struct NotReady(#[source] Error);

impl NotReady {
    /// Wraps the error of a `poll_ready`.
    pub fn wrap(cause: Error) -> Error {
        Error::new(Self(cause))
    }
}
