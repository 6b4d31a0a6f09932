use std::{
    task::{Context, Poll},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri, header};
use serde_json::Value;
use tower::Service;

use super::{Grant, InvalidGrant, RefreshToken, Secret};
use crate::{
    message::{Error, ErrorClass, LlmError},
    util::{
        boxed_future, debug_fields,
        net::{self, HttpService, Transport},
    },
};

const MAX_RESPONSE: usize = 256 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(55);

/// An OAuth 2 token endpoint: the usual refresher of an [`OAuth`](super::OAuth) login.
///
/// ```
/// # let http = axum::Router::<()>::new();
/// use tower_reply::failover::{OAuth, Profile, TokenEndpoint};
///
/// let endpoint = TokenEndpoint::new(http, "https://auth.example/token", "client-id")?;
/// let profile = Profile::oauth("me", OAuth::new("refresh-token", endpoint));
/// # Ok::<_, tower_reply::BoxError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct TokenEndpoint {
    transport: Transport,
    url: Uri,
    client_id: String,
    client_secret: Option<Secret>,
    scope: Option<String>,
    is_anthropic: bool,
}

/// The URL of a [`TokenEndpoint`] is not an `http` or `https` one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the token URL must be a whole http:// or https:// URL")]
#[non_exhaustive]
pub struct InvalidEndpoint;

impl TokenEndpoint {
    /// A standard endpoint, which takes a form.
    pub fn new(
        http: impl HttpService,
        url: &str,
        client_id: impl Into<String>,
    ) -> Result<Self, InvalidEndpoint> {
        let url = url.trim().parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        Ok(Self {
            transport: Transport::new(http),
            url: url.ok_or(InvalidEndpoint)?,
            client_id: client_id.into(),
            client_secret: None,
            scope: None,
            is_anthropic: false,
        })
    }

    /// Anthropic's kind of endpoint, at `/v1/oauth/token`, which takes JSON and a beta header.
    pub fn anthropic(
        http: impl HttpService,
        url: &str,
        client_id: impl Into<String>,
    ) -> Result<Self, InvalidEndpoint> {
        Ok(Self {
            is_anthropic: true,
            ..Self::new(http, url, client_id)?
        })
    }

    /// Makes it a confidential client, which authenticates with HTTP Basic.
    pub fn with_client_secret(mut self, secret: impl Into<String>) -> Self {
        let secret = Secret::from(secret.into());
        self.transport = self.transport.with_secret(secret.expose());
        self.client_secret = Some(secret);
        self
    }

    /// Asks for a narrower scope than the login has.
    pub fn with_scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Some(scope.into());
        self
    }

    fn request(&self, token: &RefreshToken) -> Result<Request<Bytes>, http::Error> {
        let mut fields = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", token.expose()),
        ];
        fields.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let mut request = Request::post(&self.url).header(header::ACCEPT, "application/json");
        if let Some(secret) = &self.client_secret {
            let encode =
                |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            let pair = STANDARD.encode(format!(
                "{}:{}",
                encode(&self.client_id),
                encode(secret.expose())
            ));
            let mut basic = HeaderValue::try_from(format!("Basic {pair}"))?;
            basic.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, basic);
        } else {
            fields.push(("client_id", &self.client_id));
        }
        let (media_type, body) = if self.is_anthropic {
            request = request.header("anthropic-beta", "oauth-2025-04-20");
            ("application/json", Value::from_iter(fields).to_string())
        } else {
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(fields)
                .finish();
            ("application/x-www-form-urlencoded", form)
        };
        request
            .header(header::CONTENT_TYPE, media_type)
            .body(body.into())
    }
}

fn read(response: &Response<Bytes>, transport: &Transport) -> Result<Grant, Error> {
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
    let status = response.status();
    if let Some(access) = text("access_token").filter(|_| status.is_success()) {
        let mut grant = Grant::new(access);
        // Some servers send the number as a string.
        let seconds = answer["expires_in"]
            .as_f64()
            .or_else(|| text("expires_in")?.parse().ok());
        grant.lifetime = seconds.and_then(net::seconds).unwrap_or(grant.lifetime);
        grant.refresh = text("refresh_token").map(|token| token.to_owned().into());
        return Ok(grant);
    }

    let code = text("error")
        .or(answer["error"]["type"].as_str())
        .unwrap_or("no access token");
    let class = match status.as_u16() {
        // A server error says nothing about the token, whatever its body holds.
        408 | 429 | 500.. => ErrorClass::of_status(status.as_u16()).unwrap_or(ErrorClass::Unknown),
        _ if code == "invalid_grant" => return Err(Error::new(InvalidGrant)),
        400..500 => ErrorClass::Auth,
        _ => ErrorClass::Unknown,
    };
    let said = [code, text("error_description").unwrap_or_default()].join(" ");
    let said: String = transport
        .scrub(said.trim())
        .chars()
        .filter(|c| !c.is_control())
        .take(300)
        .collect();
    let error = LlmError::new(class, format!("the token endpoint answered: {said}"))
        .with_status(status.as_u16());
    Err(Error::new(match net::retry_after(response.headers()) {
        Some(wait) => error.with_retry_after(wait),
        None => error,
    }))
}

impl Service<RefreshToken> for TokenEndpoint {
    type Response = Grant;
    type Error = Error;
    type Future = TokenFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, token: RefreshToken) -> TokenFuture {
        let request = self.request(&token).map_err(Error::new);
        let transport = self.transport.clone().with_secret(token.expose());
        TokenFuture::new(async move {
            let response = transport.fetch(request?, MAX_RESPONSE, TIME_LIMIT).await;
            read(&response.map_err(Error::new)?, &transport)
        })
    }
}

debug_fields!(TokenEndpoint, is_anthropic);

boxed_future! {
    /// The future of a [`TokenEndpoint`].
    TokenFuture => Result<Grant, Error>
}
