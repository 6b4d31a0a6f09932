use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::{sync::OnceCell, time::timeout};

use crate::{
    channel::{
        InvalidSetting,
        api::{self, SEND_TIMEOUT, fingerprint, rejected, too_large},
        rest::{Rest, RestResponse},
    },
    message::{SendError, SendErrorKind},
    transport::HttpService,
    util::net::seconds,
};

/// The most that Telegram lets a bot download.
const LARGEST_DOWNLOAD: usize = 20 << 20;

/// A webhook request may be waiting for the bot's username.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Calls Bot API methods. The token is part of each URL, so no URL may reach an error or a log.
#[derive(Clone)]
pub(super) struct Api {
    pub(super) rest: Rest,
    /// The number before the token's colon, which is public.
    pub(super) bot_id: Arc<str>,
    pub(super) username: Arc<OnceCell<Arc<str>>>,
    token: Arc<SecretString>,
}

/// A call that failed, with what Telegram said beyond the kind of failure.
pub(super) type ApiError = api::ApiError<Detail>;

#[derive(Default)]
pub(super) struct Detail {
    description: String,
    code: u64,
    pub(super) migrate_to_chat_id: Option<i64>,
}

impl Detail {
    pub(super) fn says(&self, words: &str) -> bool {
        self.description.contains(words)
    }
}

impl Api {
    pub(super) fn new(http: impl HttpService, token: &str) -> Result<Self, InvalidSetting> {
        let token = token.trim();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":_-".contains(&byte);
        if token.is_empty() || !token.bytes().all(is_allowed) {
            let problem = "must be the token that @BotFather gave, such as `123456:ABC-def`";
            return Err(InvalidSetting::new("bot_token", problem));
        }
        let (id, secret_part) = token.split_once(':').unwrap_or(("", token));
        let rest = Rest::without_authorization(http, "https://api.telegram.org");
        Ok(Self {
            rest: rest.with_secret(token).with_secret(secret_part),
            bot_id: match id.parse::<u64>() {
                Ok(_) => id.into(),
                // An emulator's token.
                Err(_) => fingerprint(token).into(),
            },
            username: Arc::default(),
            token: Arc::new(token.into()),
        })
    }

    /// Asks Telegram for the bot's username, unless that is known.
    pub(super) async fn learn_username(&self) -> Result<(), SendError> {
        let lookup = self.username.get_or_try_init(|| self.ask_username());
        // Callers take turns at a failing lookup, so each bounds its own wait.
        let late = |_| SendError::new(SendErrorKind::Timeout, "Telegram's getMe did not answer");
        let username = timeout(LOOKUP_TIMEOUT, lookup).await.map_err(late)?;
        username.map(drop)
    }

    pub(super) async fn ask_username(&self) -> Result<Arc<str>, SendError> {
        let me = self
            .call_within("getMe", &json!({}), LOOKUP_TIMEOUT)
            .await?;
        let username = me["username"].as_str().map(Arc::from);
        username.ok_or_else(|| rejected("Telegram's getMe gave no username"))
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
            Err(refusal) if matches!(refusal.detail.code, 404 | 501) => Ok(Value::Null),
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
        let path = format!("/bot{}/{method}", self.token.expose_secret());
        let head = self.rest.request(Method::POST, &path);
        let request = head.header(header::CONTENT_TYPE, content_type).body(body);
        let mut answer = self.rest.send(request, limit).await?;
        if answer.body["ok"] == true && answer.body.get("result").is_some() {
            Ok(answer.body["result"].take())
        } else {
            Err(self.refusal(method, answer))
        }
    }

    pub(super) async fn download(self, file_id: String, cap: usize) -> Result<Bytes, SendError> {
        let file = match self.call("getFile", &json!({ "file_id": file_id })).await {
            Err(refusal) if refusal.detail.says("file is too big") => {
                return Err(too_large(cap.min(LARGEST_DOWNLOAD)));
            }
            answer => answer?,
        };
        if file["file_size"].as_u64() > Some(cap as u64) {
            return Err(too_large(cap));
        }
        let path = file["file_path"].as_str();
        let path = path.ok_or_else(|| rejected("Telegram's getFile gave no usable path"))?;
        let token = self.token.expose_secret();
        let url = format!("{}/file/bot{token}/{path}", self.rest.base_url);
        self.rest.download(&url, &[], cap).await
    }

    fn refusal(&self, method: &str, mut answer: RestResponse) -> ApiError {
        let status = answer.status.as_u16().into();
        let is_described = answer.body["description"].as_str() > Some("");
        if answer.body["ok"] != false || !is_described {
            let message = format!("Telegram's {method} gave {status}: no Bot API answer");
            let detail = Detail {
                code: status,
                ..Detail::default()
            };
            let error = answer.error(None, message).with_bot_wide(false);
            return ApiError { error, detail };
        }
        let (body, parameters) = (&answer.body, &answer.body["parameters"]);
        let detail = Detail {
            description: self.rest.quote([&body["description"]]),
            code: body["error_code"].as_u64().unwrap_or(status),
            migrate_to_chat_id: parameters["migrate_to_chat_id"].as_i64(),
        };
        let exact_wait = parameters["retry_after"].as_f64().and_then(seconds);
        answer.retry_after = exact_wait.or(answer.retry_after);
        let (code, description) = (detail.code, &detail.description);
        let message = format!("Telegram's {method} gave {code}: {description}");
        let kind = kind_of(code, description);
        let error = match code {
            // A stand-in says this of a method that it lacks, which must hold back no other.
            404 => SendError::new(kind, message),
            _ => answer.error(Some(kind), message).with_bot_wide(false),
        };
        ApiError { error, detail }
    }
}

/// Only their wording tells Telegram's 400s apart, so it is read here, once.
fn kind_of(code: u64, description: &str) -> SendErrorKind {
    match code {
        400 if description.contains("can't parse entities") => SendErrorKind::BadMarkup,
        400 if description.contains("ENTITIES_TOO_LONG") => SendErrorKind::BadMarkup,
        400 if description.contains("chat not found") => SendErrorKind::ChatGone,
        404 if description.contains("method not found") => SendErrorKind::Rejected,
        401 | 404 => SendErrorKind::BadCredentials,
        403 => SendErrorKind::ChatGone,
        408 => SendErrorKind::Timeout,
        429 => SendErrorKind::RateLimited,
        200..300 | 500.. => SendErrorKind::Server,
        _ => SendErrorKind::Rejected,
    }
}
