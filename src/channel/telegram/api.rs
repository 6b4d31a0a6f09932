use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, header};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    channel::{
        InvalidSetting,
        api::{
            self, SEND_TIMEOUT, climbs, excerpt, exchange, fetch_file, file_of, fingerprint,
            rejected, too_large,
        },
    },
    message::{SendError, SendErrorKind},
    transport::{HttpService, retry_after},
    util::net::{Transport, seconds},
};

/// The most that Telegram lets a bot download.
const LARGEST_DOWNLOAD: usize = 20 << 20;

/// Calls Bot API methods. The token is part of each URL, so no URL may reach an error or a log.
#[derive(Clone)]
pub(super) struct Api {
    pub(super) transport: Transport,
    pub(super) base_url: Arc<str>,
    token: Arc<SecretString>,
}

/// A call that failed, with what Telegram said beyond the kind of failure.
pub(super) type ApiError = api::ApiError<Detail>;

#[derive(Default)]
pub(super) struct Detail {
    pub(super) description: String,
    code: Option<u16>,
    pub(super) migrate_to_chat_id: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    ok: bool,
    result: Value,
    error_code: Option<u16>,
    description: String,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    retry_after: Option<f64>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    pub(super) fn new(http: impl HttpService, token: &str) -> Result<Self, InvalidSetting> {
        let token = token.trim();
        if token.is_empty()
            || !token
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b":_-".contains(&byte))
        {
            return Err(InvalidSetting::new(
                "bot_token",
                "must be the token that @BotFather gave, such as `123456:ABC-def`",
            ));
        }
        let secret_part = token.split_once(':').map_or(token, |(_, secret)| secret);
        Ok(Self {
            transport: Transport::new(http)
                .with_secret(token)
                .with_secret(secret_part),
            base_url: "https://api.telegram.org".into(),
            token: Arc::new(token.into()),
        })
    }

    /// The number before the token's colon, which is public.
    pub(super) fn bot_id(&self) -> String {
        let token = self.token.expose_secret();
        match token.split_once(':') {
            Some((id, _)) if id.parse::<u64>().is_ok() => id.to_owned(),
            // An emulator's token.
            _ => fingerprint(token),
        }
    }

    /// `kind` is `bot` for a method, or `file/bot` for a file.
    fn url(&self, kind: &str, path: &str) -> String {
        let token = self.token.expose_secret();
        format!("{}/{kind}{token}/{path}", self.base_url)
    }

    pub(super) async fn call(&self, method: &str, body: &Value) -> Result<Value, ApiError> {
        self.call_within(method, body, SEND_TIMEOUT).await
    }

    pub(super) async fn call_within(
        &self,
        method: &str,
        body: &Value,
        limit: Duration,
    ) -> Result<Value, ApiError> {
        let body = body.to_string().into();
        self.post(method, "application/json", body, limit).await
    }

    /// Reads a setting before it is written. `Null` from a stand-in that lacks the method, and so has
    /// nothing to protect. If the token or the route is what is wrong, the write fails as well.
    pub(super) async fn read_setting(&self, method: &str, body: &Value) -> Result<Value, ApiError> {
        match self.call(method, body).await {
            Err(refusal) if matches!(refusal.detail.code, Some(404 | 501)) => Ok(Value::Null),
            answer => answer,
        }
    }

    pub(super) async fn post(
        &self,
        method: &str,
        content_type: &str,
        body: Bytes,
        limit: Duration,
    ) -> Result<Value, ApiError> {
        let request = Request::post(self.url("bot", method))
            .header(header::CONTENT_TYPE, content_type)
            .body(body);
        let response = exchange(&self.transport, request, limit).await?;
        // A proxy may answer in HTML, or with nothing.
        let answer: Envelope = serde_json::from_slice(response.body()).unwrap_or_default();
        if answer.ok {
            Ok(answer.result)
        } else {
            Err(self.refusal(method, &response, answer))
        }
    }

    pub(super) async fn download(self, file_id: String, cap: usize) -> Result<Bytes, SendError> {
        let file = match self.call("getFile", &json!({ "file_id": file_id })).await {
            Err(refusal) if refusal.detail.description.contains("file is too big") => {
                return Err(too_large(cap.min(LARGEST_DOWNLOAD)));
            }
            answer => answer?,
        };
        if file["file_size"]
            .as_u64()
            .is_some_and(|size| size > cap as u64)
        {
            return Err(too_large(cap));
        }
        let path = file["file_path"].as_str().filter(|path| !climbs(path));
        let path = path.ok_or_else(|| rejected("Telegram's getFile gave no usable path"))?;
        let request = Request::get(self.url("file/bot", path)).body(Bytes::new());
        file_of(fetch_file(&self.transport, request, cap).await?)
    }

    fn refusal(&self, method: &str, response: &Response<Bytes>, answer: Envelope) -> ApiError {
        let code = answer.error_code.unwrap_or(response.status().as_u16());
        let description = excerpt(&self.transport, &answer.description);
        let reason = if description.is_empty() {
            "no Bot API answer"
        } else {
            &description
        };
        let mut error = SendError::new(
            kind_of(code, &description),
            format!("Telegram's {method} gave {code}: {reason}"),
        );
        if let Some(wait) = answer
            .parameters
            .retry_after
            .and_then(seconds)
            .or_else(|| retry_after(response.headers()))
        {
            error = error.with_retry_after(wait);
        }
        let detail = Detail {
            description,
            code: Some(code),
            migrate_to_chat_id: answer.parameters.migrate_to_chat_id,
        };
        ApiError { error, detail }
    }
}

/// Only their wording tells Telegram's 400s apart, so it is read here, once.
fn kind_of(code: u16, description: &str) -> SendErrorKind {
    match code {
        400 if description.contains("can't parse entities") => SendErrorKind::BadMarkup,
        400 if description.contains("chat not found") => SendErrorKind::ChatGone,
        // Telegram always gives a description, so this is a proxy that has lost its route.
        404 if description.is_empty() => SendErrorKind::Connect,
        401 | 404 => SendErrorKind::BadCredentials,
        403 => SendErrorKind::ChatGone,
        408 => SendErrorKind::Timeout,
        429 => SendErrorKind::RateLimited,
        200..300 | 500.. => SendErrorKind::Server,
        _ => SendErrorKind::Rejected,
    }
}
