//! Finds a chat's channel by the name that an operator gives it.

use crate::Error;

/// A chat, as the config and the admin API name it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatRef {
    /// A platform such as `telegram`, or one of its accounts such as `telegram/work`.
    pub channel: String,
    /// The platform's id of the chat.
    pub chat: String,
    /// The platform's id of a thread in it.
    pub thread: Option<String>,
}

/// Why something could not be done with a chat.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ChatError {
    /// The config has no such channel.
    #[error("{0}")]
    UnknownChannel(String),
    /// The request cannot be right, for this reason.
    #[error("{0}")]
    Invalid(String),
    /// The store or the platform has failed, or there is no room. It may work later.
    #[error(transparent)]
    Unavailable(Error),
}

/// The channels, for what reaches from one of them into another. It is filled as they are built.
#[derive(Clone, Default)]
pub(super) struct Directory {}
