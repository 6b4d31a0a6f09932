use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, header};
use serde::Deserialize;
use serde_json::Value;
use tokio::{sync::OnceCell, time::timeout};

use crate::{
    channel::{
        InvalidSetting,
        api::{self, SEND_TIMEOUT, unrecognised},
        rest::{Rest, RestResponse, foreign_file, is_under},
    },
    message::{Address, SendError, SendErrorKind},
    transport::HttpService,
};

/// On Enterprise Grid the first redirects to the second, which needs the token too.
const FILE_HOSTS: [&str; 2] = ["https://files.slack.com", "https://files-origin.slack.com"];

const FORM: &str = "application/x-www-form-urlencoded";

/// A webhook request may be waiting to learn who the bot is.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Calls Web API methods with one token.
#[derive(Clone)]
pub(super) struct Api {
    pub(super) rest: Rest,
    bot: Arc<OnceCell<Bot>>,
}

#[derive(Deserialize)]
pub(super) struct Bot {
    pub(super) user_id: String,
    pub(super) bot_id: Option<String>,
    #[serde(rename = "user")]
    pub(super) name: Arc<str>,
}

impl Bot {
    pub(super) fn address(&self, channel_id: &str) -> Address {
        Address::new("slack", channel_id).with_account(&self.user_id)
    }

    pub(super) fn has_written(&self, message: &Value) -> bool {
        let is_own_id = |id| self.bot_id.as_deref() == Some(id);
        message["user"] == *self.user_id || string(message, "bot_id").is_some_and(is_own_id)
    }
}

/// A field of one of Slack's objects, if it is a string with something in it.
pub(super) fn string<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object[field].as_str().filter(|text| !text.is_empty())
}

/// The items of a field, if it is an array.
pub(super) fn items<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object[field].as_array().map_or(&[], Vec::as_slice)
}

/// A call that failed, with Slack's name for the failure.
pub(super) type ApiError = api::ApiError<String>;

impl Api {
    pub(super) fn new(http: impl HttpService, bot_token: &str) -> Result<Self, InvalidSetting> {
        Ok(Self {
            rest: Rest::new(http, "https://slack.com", "Bearer", "bot_token", bot_token)?,
            bot: Arc::default(),
        })
    }

    /// Who the bot is, asked of Slack when it is first needed.
    pub(super) async fn bot(&self) -> Result<&Bot, SendError> {
        let lookup = self.bot.get_or_try_init(|| self.look_up_bot());
        // Callers take turns at a failing lookup, so each bounds its own wait.
        let late = |_| SendError::new(SendErrorKind::Timeout, "Slack's auth.test did not answer");
        timeout(LOOKUP_TIMEOUT, lookup).await.map_err(late)?
    }

    /// Asks Slack even if the answer is known, which shows that the token still works.
    pub(super) async fn prove_token(&self) -> Result<&Bot, SendError> {
        if self.bot.initialized() {
            self.look_up_bot().await?;
        }
        self.bot().await
    }

    async fn look_up_bot(&self) -> Result<Bot, SendError> {
        let answer = self.call_with_form("auth.test", &[]).await?;
        Bot::deserialize(answer).map_err(|_| unrecognised("Slack's auth.test named no user"))
    }

    pub(super) async fn call(&self, method: &str, body: &Value) -> Result<Value, ApiError> {
        let json = "application/json; charset=utf-8";
        Ok(self.post(method, json, body.to_string()).await?.body)
    }

    /// For the methods that take no JSON.
    pub(super) async fn call_with_form(
        &self,
        method: &str,
        fields: &[(&str, &str)],
    ) -> Result<Value, ApiError> {
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Ok(self.post(method, FORM, body).await?.body)
    }

    /// The token's scopes, with commas between. `None` if the answer does not list them.
    pub(super) async fn scopes(&self) -> Result<Option<String>, SendError> {
        let answer = self.post("auth.test", FORM, String::new()).await?;
        let scopes = answer.headers.get("x-oauth-scopes");
        Ok(scopes.and_then(|it| it.to_str().ok()).map(str::to_owned))
    }

    async fn post(
        &self,
        method: &str,
        content_type: &str,
        body: String,
    ) -> Result<RestResponse, ApiError> {
        let request = self
            .rest
            .request(Method::POST, &format!("/api/{method}"))
            .header(header::CONTENT_TYPE, content_type)
            .header(header::CONTENT_LENGTH, body.len())
            .body(body.into());
        let answer = self.rest.send(request, SEND_TIMEOUT).await?;
        if answer.is_success() && answer.body["ok"] == true {
            Ok(answer)
        } else {
            Err(self.refusal(method, &answer))
        }
    }

    pub(super) async fn download(self, url: String, cap: usize) -> Result<Bytes, SendError> {
        // Whoever shares an external file chooses its URL, and the API's methods also answer a GET.
        let is_in = |folder| is_under(&url, &format!("{}/{folder}", self.rest.base_url));
        let is_slacks = FILE_HOSTS.iter().any(|host| is_under(&url, host));
        if !is_slacks && !is_in("files-pri") && !is_in("files-tmb") {
            return Err(foreign_file());
        }
        self.rest.download_among(&url, &FILE_HOSTS, cap).await
    }

    pub(super) fn refusal(&self, method: &str, answer: &RestResponse) -> ApiError {
        let (status, body) = (answer.status.as_u16(), &answer.body);
        let code = body["error"].as_str().filter(|_| body["ok"] == false);
        let code = code.unwrap_or_default();
        let reason = self.rest.quote([&body["error"], &body["needed"]]);
        let message = format!("Slack's {method} gave {status}: {reason}");
        ApiError {
            // Slack limits each method apart, and posts by channel.
            error: answer
                .error(kind_of(status, code), message)
                .with_bot_wide(false),
            detail: code.to_owned(),
        }
    }
}

/// Most failures come under status 200, and only their code tells them apart. `None` for an
/// answer that may not be Slack's.
fn kind_of(status: u16, code: &str) -> Option<SendErrorKind> {
    Some(match code {
        "ratelimited" | "rate_limited" => SendErrorKind::RateLimited,
        "invalid_auth" | "not_authed" | "not_allowed_token_type" => SendErrorKind::BadCredentials,
        "token_revoked" | "token_expired" | "account_inactive" => SendErrorKind::BadCredentials,
        "channel_not_found" | "not_in_channel" | "is_archived" => SendErrorKind::ChatGone,
        "fatal_error" | "internal_error" | "service_unavailable" => SendErrorKind::Server,
        "request_timeout" => SendErrorKind::Timeout,
        _ if status == 200 && !code.is_empty() => SendErrorKind::Rejected,
        _ => return None,
    })
}
