//! A client for a platform's API that answers in JSON.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, header, request::Builder};
use serde_json::Value;

pub use super::response::RestResponse;
use super::{
    InvalidSetting,
    api::{SEND_TIMEOUT, rejected, too_large},
    credentials::Breaker,
};
use crate::{
    message::{SendError, SendErrorKind},
    transport::{HttpService, TransportError, TransportErrorKind, retry_after},
    util::{debug_fields, net::Transport},
};

const MOST_REDIRECTS: usize = 3;

/// A batch of a hundred long messages, with their quotes, is well within this.
const LARGEST_RESPONSE: usize = 16 << 20;

/// Calls one API with one credential, which it keeps out of errors. Cloning is cheap.
#[derive(Clone)]
pub struct Rest {
    pub(super) transport: Transport,
    /// What each path is appended to. Check a new one with [`base_url`](super::api::base_url).
    pub base_url: Arc<str>,
    /// The `Authorization` header of each request.
    pub authorization: Option<HeaderValue>,
    breaker: Breaker,
}

debug_fields!(Rest, base_url);

impl Rest {
    /// `scheme` is the word before `credential` in the header, and `setting` names it in an error.
    pub fn new(
        http: impl HttpService,
        base_url: &str,
        scheme: &str,
        setting: &'static str,
        credential: &str,
    ) -> Result<Self, InvalidSetting> {
        let mut rest = Self::without_authorization(http, base_url).with_secret(credential);
        rest.authorization = Some(authorization(scheme, setting, credential)?);
        Ok(rest)
    }

    /// For an API that takes its credential elsewhere, such as in the path. Name that credential in
    /// [`with_secret`](Self::with_secret).
    pub fn without_authorization(http: impl HttpService, base_url: &str) -> Self {
        Self {
            transport: Transport::new(http),
            base_url: base_url.into(),
            authorization: None,
            breaker: Breaker::default(),
        }
    }

    /// Keeps one more secret out of errors.
    #[must_use]
    pub fn with_secret(mut self, secret: &str) -> Self {
        self.transport = self.transport.with_secret(secret.trim());
        self
    }

    /// The same client with another credential, whose refusal holds back only its own requests.
    #[must_use]
    pub fn with_authorization(mut self, authorization: HeaderValue) -> Self {
        self.authorization = Some(authorization);
        self.breaker = Breaker::default();
        self
    }

    /// The same client for requests that have a credential of their own in the path, and no
    /// `Authorization`. It is kept out of errors, and its refusal holds back only those requests.
    #[must_use]
    pub fn with_credential_in_path(mut self, credential: &str) -> Self {
        self.authorization = None;
        self.breaker = Breaker::default();
        self.with_secret(credential)
    }

    /// The platform's words, while it refuses the credential.
    ///
    /// From a [`BadCredentials`](RestResponse::error) on, one request in 2 s is sent, until one gets
    /// another answer. The others fail at once in the same way.
    pub fn refusal(&self) -> Option<String> {
        self.breaker.reason()
    }

    /// The head of a request for `path`, with the credential.
    pub fn request(&self, method: Method, path: &str) -> Builder {
        let url = format!("{}{path}", self.base_url);
        self.authorized().method(method).uri(url)
    }

    fn authorized(&self) -> Builder {
        match &self.authorization {
            Some(value) => Request::builder().header(header::AUTHORIZATION, value),
            None => Request::builder(),
        }
    }

    /// Gets `path`.
    pub async fn get(&self, path: &str) -> Result<RestResponse, SendError> {
        let request = self.request(Method::GET, path).body(Bytes::new());
        self.send(request, SEND_TIMEOUT).await
    }

    /// Sends `body` under `head`.
    pub async fn send_json(&self, head: Builder, body: &Value) -> Result<RestResponse, SendError> {
        let head = head.header(header::CONTENT_TYPE, "application/json");
        self.send(head.body(body.to_string().into()), SEND_TIMEOUT)
            .await
    }

    /// Sends any request. It fails only if no response arrives within `limit`, or if it is
    /// [held back](Self::refusal).
    pub async fn send(
        &self,
        request: http::Result<Request<Bytes>>,
        limit: Duration,
    ) -> Result<RestResponse, SendError> {
        let (request, is_trial) = (built(request)?, self.breaker.admit()?);
        let exchange = self.transport.fetch(request, LARGEST_RESPONSE, limit);
        let response = exchange.await.map_err(unreachable_platform)?;
        if is_trial {
            self.breaker.reset();
        }
        Ok(RestResponse::new(response, self.breaker.clone()))
    }

    /// Fetches a file of at most `cap` bytes. `url`, and each redirect, must be under the base URL
    /// or one of `origins`. Only `url` itself is sent the credentials.
    pub async fn download(
        &self,
        url: &str,
        origins: &[&str],
        cap: usize,
    ) -> Result<Bytes, SendError> {
        self.follow(self.authorized(), false, url, origins, cap)
            .await
    }

    /// The same as [`download`](Self::download), but a redirect from one of `origins` to another
    /// keeps the credentials. Once it has left them, they stay out.
    pub async fn download_among(
        &self,
        url: &str,
        origins: &[&str],
        cap: usize,
    ) -> Result<Bytes, SendError> {
        self.follow(self.authorized(), true, url, origins, cap)
            .await
    }

    /// The same without any credentials, for a URL that is signed.
    pub async fn download_signed(
        &self,
        url: &str,
        origins: &[&str],
        cap: usize,
    ) -> Result<Bytes, SendError> {
        self.follow(Request::builder(), false, url, origins, cap)
            .await
    }

    async fn follow(
        &self,
        first: Builder,
        mut keeps_credentials: bool,
        url: &str,
        origins: &[&str],
        cap: usize,
    ) -> Result<Bytes, SendError> {
        let (mut url, mut first) = (url.to_owned(), Some(first));
        for _ in 0..=MOST_REDIRECTS {
            let is_on = |origin: &&str| is_under(&url, origin);
            if !is_on(&&*self.base_url) && !origins.iter().any(is_on) {
                return Err(foreign_file());
            }
            keeps_credentials &= origins.iter().any(is_on);
            let request = first.take().unwrap_or_else(|| match keeps_credentials {
                true => self.authorized(),
                false => Request::builder(),
            });
            let get = built(request.uri(url).body(Bytes::new()))?;
            let response = match self.transport.fetch(get, cap, SEND_TIMEOUT).await {
                Err(error) if error.kind() == TransportErrorKind::TooLarge => Err(too_large(cap)),
                result => result.map_err(unreachable_platform),
            }?;
            let location = response.headers().get(header::LOCATION);
            match location.map(HeaderValue::to_str) {
                Some(Ok(next)) if response.status().is_redirection() => url = next.to_owned(),
                _ => return file_of(response),
            }
        }
        Err(rejected("the download was redirected too often"))
    }

    /// The strings among `parts` as one short line without secrets, fit for an error or a log.
    pub fn quote<'a>(&self, parts: impl IntoIterator<Item = &'a Value>) -> String {
        let parts: Vec<_> = parts.into_iter().filter_map(Value::as_str).collect();
        if parts.is_empty() {
            return "no reason given".into();
        }
        let on_one_line = |c: char| if c.is_control() { ' ' } else { c };
        let words = self.transport.scrub(&parts.join(": "));
        words.chars().take(300).map(on_one_line).collect()
    }
}

fn file_of(response: Response<Bytes>) -> Result<Bytes, SendError> {
    let status = response.status();
    let kind = match status.as_u16() {
        // The file is still being prepared.
        202 => SendErrorKind::Server,
        200..300 => return Ok(response.into_body()),
        407 => SendErrorKind::Intercepted,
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

/// The value of an `Authorization` header. `setting` names `credential` in an error.
pub fn authorization(
    scheme: &str,
    setting: &'static str,
    credential: &str,
) -> Result<HeaderValue, InvalidSetting> {
    let credential = credential.trim();
    let is_word = !credential.is_empty() && credential.bytes().all(|b| b.is_ascii_graphic());
    let problem = "must be a token of printable ASCII, without spaces";
    let mut authorization = match HeaderValue::try_from(format!("{scheme} {credential}")) {
        Ok(value) if is_word => value,
        _ => return Err(InvalidSetting::new(setting, problem)),
    };
    authorization.set_sensitive(true);
    Ok(authorization)
}

/// The error for a file on a host that is not the platform's.
pub fn foreign_file() -> SendError {
    rejected("the file is not on one of the platform's own hosts")
}

/// Whether `url` is a path under `origin`, with no `..` step. The slash ends the host, so a longer
/// name or a login cannot pose as `origin`.
pub fn is_under(url: &str, origin: &str) -> bool {
    url.strip_prefix(origin)
        .is_some_and(|path| path.starts_with('/') && !climbs(path))
}

/// Whether a path has a `..` step, in any spelling that a server might resolve.
fn climbs(path: &str) -> bool {
    let path = path.to_ascii_lowercase().replace("%2e", ".");
    let path = path.replace("%2f", "/").replace("%5c", "/");
    path.split(['/', '\\', ';', '?', '#'])
        .any(|step| step == "..")
}

/// Passes the id of a file only if it is [safe in a path](is_path_safe).
pub fn file_id(id: &str) -> Result<&str, SendError> {
    let malformed = || rejected("the file's id is malformed");
    is_path_safe(id).then_some(id).ok_or_else(malformed)
}

/// Whether an id can stand in a URL's path as it is, and as one segment.
pub fn is_path_safe(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    !id.is_empty() && id.bytes().all(is_allowed)
}
