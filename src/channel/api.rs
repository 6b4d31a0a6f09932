//! What the HTTP APIs of all platforms have in common.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, Uri};

use crate::{
    message::{Receipt, SendError, SendErrorKind},
    transport::{Transport, TransportError, TransportErrorKind},
    util::boxed_future,
};

/// How long one ordinary request may take.
pub(super) const SEND_TIMEOUT: Duration = Duration::from_secs(30);

/// A batch of a hundred long messages, with their quotes, is well within this.
const LARGEST_RESPONSE: usize = 16 << 20;

boxed_future! {
    /// The future of a platform's sink.
    SendFuture => Result<Receipt, SendError>
}

/// A channel's setting that cannot work. The error never quotes the value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{setting}` {problem}")]
pub struct InvalidSetting {
    setting: &'static str,
    problem: &'static str,
}

impl InvalidSetting {
    pub(super) fn new(setting: &'static str, problem: &'static str) -> Self {
        Self { setting, problem }
    }
}

/// Checks a `base_url`, and gives it without its final slash.
pub(super) fn base_url(url: &str) -> Result<Arc<str>, InvalidSetting> {
    let url = url.trim().trim_end_matches('/');
    let is_valid = url.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some()
            && uri.query().is_none()
    });
    if !is_valid {
        return Err(InvalidSetting::new(
            "base_url",
            "must be an http:// or https:// URL without a query",
        ));
    }
    Ok(url.into())
}

/// Makes one request, and types whatever kept its response from arriving.
pub(super) async fn exchange(
    transport: &Transport,
    request: http::Result<Request<Bytes>>,
    limit: Duration,
) -> Result<Response<Bytes>, SendError> {
    transport
        .fetch(built(request)?, LARGEST_RESPONSE, limit)
        .await
        .map_err(lost)
}

/// Fetches a file of at most `cap` bytes. Redirects are not followed, so it stays on the host that
/// the caller has checked.
pub(super) async fn download(
    transport: &Transport,
    request: http::Result<Request<Bytes>>,
    cap: usize,
) -> Result<Bytes, SendError> {
    file_of(fetch_file(transport, request, cap).await?)
}

/// The response to a download, whatever its status.
pub(super) async fn fetch_file(
    transport: &Transport,
    request: http::Result<Request<Bytes>>,
    cap: usize,
) -> Result<Response<Bytes>, SendError> {
    transport
        .fetch(built(request)?, cap, SEND_TIMEOUT)
        .await
        .map_err(|error| match error.kind() {
            TransportErrorKind::TooLarge => {
                SendError::new(SendErrorKind::Rejected, error.to_string())
            }
            _ => lost(error),
        })
}

pub(super) fn file_of(response: Response<Bytes>) -> Result<Bytes, SendError> {
    match response.status() {
        status if status.is_success() => Ok(response.into_body()),
        status => Err(SendError::new(
            SendErrorKind::Rejected,
            format!("the download gave {status}"),
        )),
    }
}

fn built(request: http::Result<Request<Bytes>>) -> Result<Request<Bytes>, SendError> {
    request.map_err(|error| {
        SendError::new(
            SendErrorKind::Rejected,
            format!("the request could not be built: {error}"),
        )
    })
}

fn lost(error: TransportError) -> SendError {
    let kind = match error.kind() {
        TransportErrorKind::Connect => SendErrorKind::Connect,
        TransportErrorKind::Timeout => SendErrorKind::Timeout,
        _ => SendErrorKind::Closed,
    };
    SendError::new(kind, "the platform could not be reached")
        .with_outcome_unknown(error.may_have_been_written())
        .with_source(error)
}

/// A `multipart/form-data` body, for an upload.
pub(super) struct Multipart {
    boundary: String,
    body: Vec<u8>,
}

impl Multipart {
    pub(super) fn new() -> Self {
        Self {
            boundary: format!("{:032x}", fastrand::u128(..)),
            body: Vec::new(),
        }
    }

    pub(super) fn text(&mut self, name: &str, value: &str) {
        self.part(&format!("name=\"{name}\""), value.as_bytes());
    }

    pub(super) fn file(&mut self, name: &str, file_name: &str, media_type: &str, data: &[u8]) {
        let harmless =
            |text: &str| text.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_");
        let (file_name, media_type) = (harmless(file_name), harmless(media_type));
        self.part(
            &format!("name=\"{name}\"; filename=\"{file_name}\"\r\nContent-Type: {media_type}"),
            data,
        );
    }

    /// Its content type and its bytes.
    pub(super) fn finish(mut self) -> (String, Bytes) {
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
