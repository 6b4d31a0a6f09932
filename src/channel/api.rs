//! What the HTTP APIs of all platforms have in common.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use sha2::{Digest, Sha256};

use crate::{
    download::TooLarge,
    message::{Attachment, SendError, SendErrorKind},
    transport::{InvalidSetting, TransportError, TransportErrorKind, retry_after},
    util::{
        debug_fields,
        net::{BaseUrl, Transport},
    },
};

/// How long one ordinary request may take.
pub const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an upload may take.
pub const UPLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// A batch of a hundred long messages, with their quotes, is well within this.
const LARGEST_RESPONSE: usize = 16 << 20;

/// Checks a `base_url`, and gives it without its final slash.
pub fn base_url(url: &str) -> Result<Arc<str>, InvalidSetting> {
    let url = BaseUrl::parse(url)?;
    match url.query {
        Some(_) => Err(BaseUrl::invalid("must not have a query")),
        None => Ok((url.origin + url.path.trim_end_matches('/')).into()),
    }
}

/// Tells bots apart by a token that holds no id, without giving it away.
pub fn fingerprint(token: &str) -> String {
    let digest = Sha256::digest(token);
    let digits = digest[..4].iter().map(|byte| format!("{byte:02x}"));
    digits.collect()
}

/// A platform's error text as one short line without secrets, fit for an error or a log.
pub(super) fn excerpt(transport: &Transport, words: &str) -> String {
    let on_one_line = |c: char| if c.is_control() { ' ' } else { c };
    let words = transport.scrub(words);
    words.chars().take(300).map(on_one_line).collect()
}

/// Whether a path has a `..` step, in any spelling that a server might resolve.
pub(super) fn climbs(path: &str) -> bool {
    let path = path.to_ascii_lowercase().replace("%2e", ".");
    let path = path.replace("%2f", "/").replace("%5c", "/");
    path.split(['/', '\\', ';', '?', '#'])
        .any(|step| step == "..")
}

/// A permanent error for a request that the platform refuses.
pub fn rejected(reason: impl Into<String>) -> SendError {
    SendError::new(SendErrorKind::Rejected, reason)
}

/// The error for an action that the platform does not have.
pub fn unsupported(reason: &str) -> SendError {
    SendError::new(SendErrorKind::Unsupported, reason)
}

/// The content type to upload `file` with.
pub fn media_type(file: &Attachment) -> &str {
    file.media_type().unwrap_or("application/octet-stream")
}

/// Makes one request, and turns a transport failure into a [`SendError`].
pub(super) async fn exchange(
    transport: &Transport,
    request: http::Result<Request<Bytes>>,
    limit: Duration,
) -> Result<Response<Bytes>, SendError> {
    transport
        .fetch(built(request)?, LARGEST_RESPONSE, limit)
        .await
        .map_err(unreachable_platform)
}

/// The response to a download of at most `cap` bytes, whatever its status. A redirect is not
/// followed, so it stays on the host that the caller has checked.
pub(super) async fn fetch_file(
    transport: &Transport,
    request: http::Result<Request<Bytes>>,
    cap: usize,
) -> Result<Response<Bytes>, SendError> {
    transport
        .fetch(built(request)?, cap, SEND_TIMEOUT)
        .await
        .map_err(|error| match error.kind() {
            TransportErrorKind::TooLarge => too_large(cap),
            _ => unreachable_platform(error),
        })
}

/// The error for a file of more than `cap` bytes.
pub fn too_large(cap: usize) -> SendError {
    rejected("the file was not downloaded").with_source(TooLarge(cap))
}

pub(super) fn file_of(response: Response<Bytes>) -> Result<Bytes, SendError> {
    let status = response.status();
    let kind = match status.as_u16() {
        200..300 => return Ok(response.into_body()),
        408 => SendErrorKind::Timeout,
        429 => SendErrorKind::RateLimited,
        500.. => SendErrorKind::Server,
        _ => SendErrorKind::Rejected,
    };
    let error = SendError::new(kind, format!("the download gave {status}"));
    let error = error.with_outcome_unknown(false);
    Err(match retry_after(response.headers()) {
        Some(wait) => error.with_retry_after(wait),
        None => error,
    })
}

fn built(request: http::Result<Request<Bytes>>) -> Result<Request<Bytes>, SendError> {
    request.map_err(|error| rejected(format!("the request could not be built: {error}")))
}

fn unreachable_platform(error: TransportError) -> SendError {
    let kind = match error.kind() {
        TransportErrorKind::Connect => SendErrorKind::Connect,
        TransportErrorKind::Timeout => SendErrorKind::Timeout,
        _ => SendErrorKind::Closed,
    };
    SendError::new(kind, "the platform could not be reached")
        .with_outcome_unknown(error.may_have_been_written())
        .with_source(error)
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

/// A `multipart/form-data` body, for an upload.
pub struct Multipart {
    boundary: String,
    body: Vec<u8>,
}

impl Default for Multipart {
    fn default() -> Self {
        Self {
            boundary: format!("{:032x}", fastrand::u128(..)),
            body: Vec::new(),
        }
    }
}

debug_fields!(Multipart);

impl Multipart {
    /// Adds a text field. `name` is not escaped.
    pub fn text(&mut self, name: &str, value: &str) {
        self.part(&format!("name=\"{name}\""), value.as_bytes());
    }

    /// Adds a file. `name` is not escaped.
    pub fn file(&mut self, name: &str, file_name: &str, media_type: &str, data: &[u8]) {
        let harmless =
            |text: &str| text.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_");
        let (file_name, media_type) = (harmless(file_name), harmless(media_type));
        self.part(
            &format!("name=\"{name}\"; filename=\"{file_name}\"\r\nContent-Type: {media_type}"),
            data,
        );
    }

    /// Its content type and its bytes.
    pub fn finish(mut self) -> (String, Bytes) {
        self.body
            .extend(format!("--{}--\r\n", self.boundary).bytes());
        (
            format!("multipart/form-data; boundary={}", self.boundary),
            self.body.into(),
        )
    }

    fn part(&mut self, head: &str, data: &[u8]) {
        self.body.extend(
            format!(
                "--{}\r\nContent-Disposition: form-data; {head}\r\n\r\n",
                self.boundary
            )
            .bytes(),
        );
        self.body.extend_from_slice(data);
        self.body.extend_from_slice(b"\r\n");
    }
}
