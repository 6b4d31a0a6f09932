use std::io;

use super::exhaustion::{is_exhausted, lacks_descriptor};
use crate::{
    message::{BoxError, Error},
    util::Secrets,
};

/// An HTTP exchange that brought no whole response.
///
/// It keeps the words of its causes but not the causes, since those may hold the URL or a
/// credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct TransportError {
    kind: TransportErrorKind,
    message: String,
    is_local: bool,
}

/// The kind of a [`TransportError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransportErrorKind {
    /// No connection could be made, or none in time. Nothing was written.
    Connect,
    /// No answer in time.
    Timeout,
    /// The connection was closed or reset.
    Closed,
    /// The response was larger than its cap.
    TooLarge,
    /// Anything else.
    Other,
}

impl TransportError {
    /// An error of the given kind, as an [`HttpService`](super::HttpService) of your own may give.
    pub fn new(kind: TransportErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            is_local: false,
        }
    }

    pub(crate) fn too_large(cap: usize) -> Self {
        let message = format!("the response is larger than {cap} bytes");
        Self::new(TransportErrorKind::TooLarge, message)
    }

    /// Converts another client's error, and removes `secrets` from its message. One of no known type
    /// is of the kind `otherwise`.
    pub fn from_cause(
        cause: impl Into<BoxError>,
        otherwise: TransportErrorKind,
        secrets: &Secrets,
    ) -> Self {
        let cause = Error::new(cause);
        let kind = TransportErrorKind::of(&cause).unwrap_or(otherwise);
        Self {
            is_local: Self::has_local_cause(&cause),
            ..Self::new(kind, secrets.scrub(&format!("{cause:#}")))
        }
    }

    /// Puts `context` before the message.
    #[cfg(feature = "client")]
    pub(crate) fn with_context(mut self, context: &str) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// Whether any client's error says that this process has run out of descriptors, buffers or
    /// memory. The server is then not to blame.
    ///
    /// A failed look-up of a name does not tell, so for that it checks whether descriptors are
    /// short now.
    pub fn has_local_cause(error: &Error) -> bool {
        match error.find::<Self>() {
            Some(error) => error.is_local,
            None => {
                let kind = TransportErrorKind::of(error);
                is_exhausted(error, kind == Some(TransportErrorKind::Connect))
            }
        }
    }

    /// Its kind.
    pub fn kind(&self) -> TransportErrorKind {
        self.kind
    }

    /// Whether the server may have received the request, so that a repeat may take effect twice.
    pub fn may_have_been_written(&self) -> bool {
        self.kind != TransportErrorKind::Connect
    }
}

impl TransportErrorKind {
    /// The kind of any client's error, if its causes show one.
    pub fn of(error: &Error) -> Option<Self> {
        use TransportErrorKind::{Closed, Connect, Timeout};
        use io::ErrorKind as Io;

        if let Some(error) = error.find::<TransportError>() {
            return Some(error.kind);
        }
        #[cfg(feature = "client")]
        {
            use hyper_util::client::legacy;
            if error.find().is_some_and(legacy::Error::is_connect) {
                return Some(Connect);
            }
            if let Some(error) = error.find::<hyper::Error>() {
                if error.is_timeout() {
                    return Some(Timeout);
                }
                if error.is_incomplete_message() || error.is_canceled() || error.is_closed() {
                    return Some(Closed);
                }
            }
        }
        // hyper-util's error is no type of ours without that feature, nor in another version of it.
        if error
            .chain()
            .any(|cause| cause.to_string() == "client error (Connect)")
            || lacks_descriptor(error)
        {
            return Some(Connect);
        }
        if error.find::<tower::timeout::error::Elapsed>().is_some()
            || error.find::<tokio::time::error::Elapsed>().is_some()
        {
            return Some(Timeout);
        }
        match error.find::<io::Error>()?.kind() {
            Io::ConnectionRefused | Io::AddrNotAvailable => Some(Connect),
            Io::TimedOut => Some(Timeout),
            Io::ConnectionReset
            | Io::ConnectionAborted
            | Io::BrokenPipe
            | Io::NotConnected
            | Io::UnexpectedEof
            | Io::HostUnreachable
            | Io::NetworkUnreachable
            | Io::NetworkDown => Some(Closed),
            _ => None,
        }
    }
}
