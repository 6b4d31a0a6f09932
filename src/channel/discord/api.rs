use std::{sync::Arc, time::Duration};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use http::{Method, header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{buckets::Buckets, json::is_id};
use crate::{
    channel::{
        InvalidSetting,
        api::{self, SEND_TIMEOUT, fingerprint},
        rest::{Rest, RestResponse},
    },
    message::{SendError, SendErrorKind},
    transport::HttpService,
    util::net::seconds,
};

/// Discord may block a client that does not describe itself in this form.
const USER_AGENT: &str = concat!(
    "DiscordBot (https://crates.io/crates/",
    env!("CARGO_PKG_NAME"),
    ", ",
    env!("CARGO_PKG_VERSION"),
    ")"
);

/// The last two have Discord's copies of the pictures in embeds.
const FILE_HOSTS: [&str; 4] = [
    "https://cdn.discordapp.com",
    "https://media.discordapp.net",
    "https://images-ext-1.discordapp.net",
    "https://images-ext-2.discordapp.net",
];

/// Calls Discord's REST API.
#[derive(Clone)]
pub(super) struct Api {
    pub(super) rest: Rest,
    /// The bot's user id, which is public.
    pub(super) account: Arc<str>,
    token: Arc<SecretString>,
    buckets: Buckets,
}

/// A call that failed, with Discord's own error code.
pub(super) type ApiError = api::ApiError<Option<u64>>;

impl Api {
    pub(super) fn new(http: impl HttpService, token: &str) -> Result<Self, InvalidSetting> {
        let token = token.trim();
        let token = token.strip_prefix("Bot ").unwrap_or(token);
        Ok(Self {
            rest: Rest::new(http, "https://discord.com", "Bot", "bot_token", token)?,
            account: account_of(token).into(),
            token: Arc::new(token.into()),
            buckets: Buckets::new(),
        })
    }

    /// A client for the paths that hold an interaction's token. Its limits and its refusals are not
    /// the bot's.
    pub(super) fn for_interaction(&self, token: &str) -> Self {
        Self {
            rest: self.rest.clone().with_credential_in_path(token),
            buckets: Buckets::new(),
            ..self.clone()
        }
    }

    pub(super) fn token(&self) -> &str {
        self.token.expose_secret()
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, ApiError> {
        let body = body.map(|body| ("application/json", body.to_string().into()));
        self.request(method, path, body, SEND_TIMEOUT).await
    }

    /// `body` is a content type and its bytes.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Bytes)>,
        limit: Duration,
    ) -> Result<Value, ApiError> {
        let head = self
            .rest
            .request(method.clone(), &format!("/api/v10{path}"));
        let head = head.header(header::USER_AGENT, USER_AGENT);
        let request = match body {
            Some((content_type, body)) => {
                head.header(header::CONTENT_TYPE, content_type).body(body)
            }
            None if method == Method::GET => head.body(Bytes::new()),
            // hyper leaves the length of an empty body out, which some front ends answer with 411.
            None => head.header(header::CONTENT_LENGTH, 0).body(Bytes::new()),
        };
        let permit = self.buckets.admit(&method, path).await?;
        let answer = self.rest.send(request, limit).await?;
        permit.read(&answer.headers);
        if answer.is_success() || (answer.status.is_success() && answer.body.is_array()) {
            return Ok(answer.body);
        }
        let refusal = self.refusal(answer);
        let error = &refusal.error;
        if let (SendErrorKind::RateLimited, Some(wait)) = (error.kind(), error.retry_after()) {
            permit.hold(wait, error.is_bot_wide());
        }
        Err(refusal)
    }

    pub(super) async fn download(self, url: String, cap: usize) -> Result<Bytes, SendError> {
        self.rest.download_signed(&url, &FILE_HOSTS, cap).await
    }

    fn refusal(&self, mut answer: RestResponse) -> ApiError {
        let exact_wait = answer.body["retry_after"].as_f64().and_then(seconds);
        answer.retry_after = exact_wait.or(answer.retry_after);
        let (status, body) = (answer.status.as_u16(), &answer.body);
        let code = own_code(status, body);
        let bad_fields = body.get("errors").map(Value::to_string).into();
        let mut reason = self.rest.quote([&body["message"], &bad_fields]);
        reason.extend(code.map(|code| format!(" (code {code})")));

        let message = format!("Discord gave {status}: {reason}");
        let is_own = code.is_some() || (status == 429 && exact_wait.is_some());
        let by_status = is_own.then(|| answer.kind_by_status());
        let error = answer.error(code.and_then(kind_of).or(by_status), message);
        // A 429 that is not the API's own is a block of the whole address.
        let is_global = body["global"].as_bool().unwrap_or(exact_wait.is_none())
            || answer.headers.contains_key("x-ratelimit-global");
        ApiError {
            error: error.with_bot_wide(status == 429 && is_global),
            detail: code,
        }
    }
}

/// The code of an error body that is Discord's. A proxy's `code` repeats the status.
fn own_code(status: u16, body: &Value) -> Option<u64> {
    let (code, message) = (body["code"].as_u64()?, body["message"].as_str()?);
    let is_general = code == 0 && message.starts_with(&format!("{status}: "));
    (is_general || code >= 10_000).then_some(code)
}

/// `None` where the status says it all.
fn kind_of(code: u64) -> Option<SendErrorKind> {
    const UNKNOWN_CHANNEL: u64 = 10003;
    const BLOCKED_BY_CLOUDFLARE: u64 = 40333;
    const NO_ACCESS: u64 = 50001;
    const CANNOT_MESSAGE_USER: u64 = 50007;
    const ARCHIVED_THREAD: u64 = 50083;
    const NO_SHARED_SERVER: u64 = 50278;
    match code {
        UNKNOWN_CHANNEL | NO_ACCESS | CANNOT_MESSAGE_USER | ARCHIVED_THREAD | NO_SHARED_SERVER => {
            Some(SendErrorKind::ChatGone)
        }
        BLOCKED_BY_CLOUDFLARE => Some(SendErrorKind::Intercepted),
        _ => None,
    }
}

/// A token starts with the bot's id in base64.
fn account_of(token: &str) -> String {
    let id = || {
        let encoded = token.split_once('.')?.0.trim_end_matches('=');
        let id = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(encoded).ok()?).ok()?;
        is_id(&id).then_some(id)
    };
    id().unwrap_or_else(|| fingerprint(token))
}
