//! Why a server cannot be used.

use crate::util::{Secrets, prefix};

/// The most that is kept of what a server says in an error.
const MAX_QUOTED_BYTES: usize = 1000;

/// A server could not be reached, or did not list its tools.
///
/// For a child process it ends with the last lines of its standard error. It holds none of the
/// config's secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct McpError(pub(super) String);

/// A server's words, fit for one line of a log or a terminal.
pub(super) fn quote(text: &str, secrets: &Secrets) -> String {
    let text = secrets.scrub(prefix(text, MAX_QUOTED_BYTES));
    text.replace(char::is_control, " ")
}
