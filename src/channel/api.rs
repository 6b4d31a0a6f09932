//! What the HTTP APIs of all platforms have in common.

use std::{sync::Arc, time::Duration};

use sha2::{Digest, Sha256};

#[doc(no_inline)]
pub use crate::util::multipart;
use crate::{
    download::TooLarge,
    message::{Attachment, SendError, SendErrorKind},
    transport::InvalidSetting,
    util::net::BaseUrl,
};

/// How long one ordinary request may take.
pub const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an upload may take.
pub const UPLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// Checks a `base_url`, and gives it without its final slash.
pub fn base_url(url: &str) -> Result<Arc<str>, InvalidSetting> {
    let url = BaseUrl::parse(url)?;
    match url.query {
        Some(_) => Err(BaseUrl::invalid("must not have a query")),
        None => Ok((url.origin + url.path.trim_end_matches('/')).into()),
    }
}

/// The warning about a public URL for the webhook of `channel`, if it has no path.
pub fn missing_webhook_path(url: &http::Uri, channel: &str) -> Option<String> {
    (url.path() == "/").then(|| {
        format!(
            "it has no path; end it in the one that `serve` logs, such as `/webhooks/{channel}`, unless a proxy adds that"
        )
    })
}

/// Tells bots apart by a token that holds no id, without giving it away.
pub fn fingerprint(token: &str) -> String {
    let digest = Sha256::digest(token);
    let digits = digest[..4].iter().map(|byte| format!("{byte:02x}"));
    digits.collect()
}

/// A permanent error for a request that the platform refuses.
pub fn rejected(reason: impl Into<String>) -> SendError {
    SendError::new(SendErrorKind::Rejected, reason)
}

/// The error for a success that lacks what the platform always says, and so may be a proxy's. It is
/// an outage, whose outcome is unknown.
pub fn unrecognised(reason: impl Into<String>) -> SendError {
    SendError::new(SendErrorKind::Server, reason)
}

/// The error for an action that the platform does not have.
pub fn unsupported(reason: &str) -> SendError {
    SendError::new(SendErrorKind::Unsupported, reason)
}

/// The content type to upload `file` with.
pub fn media_type(file: &Attachment) -> &str {
    file.media_type().unwrap_or("application/octet-stream")
}

/// The error for a file of more than `cap` bytes.
pub fn too_large(cap: usize) -> SendError {
    rejected("the file was not downloaded").with_source(TooLarge(cap))
}

/// A call that failed, with the platform's own `detail`, such as its error code, for the caller that
/// treats some failures specially. `?` converts it to and from a [`SendError`].
#[derive(Debug)]
pub struct ApiError<D> {
    /// The failure.
    pub error: SendError,
    /// The default value if the platform gave no response.
    pub detail: D,
}

impl<D: Default> From<SendError> for ApiError<D> {
    fn from(error: SendError) -> Self {
        let detail = D::default();
        Self { error, detail }
    }
}

impl<D> From<ApiError<D>> for SendError {
    fn from(failure: ApiError<D>) -> Self {
        failure.error
    }
}
