use bytes::Bytes;
use http::{Method, header};
use serde_json::Value;

use crate::{
    channel::{
        InvalidSetting,
        api::{self, SEND_TIMEOUT},
        rest::{Rest, RestResponse, foreign_file, is_under},
    },
    message::{SendError, SendErrorKind},
    transport::HttpService,
};

const FILE_HOST: &str = "https://files.slack.com";

/// Calls Web API methods with one token.
#[derive(Clone)]
pub(super) struct Api(pub(super) Rest);

/// A call that failed, with Slack's name for the failure.
pub(super) type ApiError = api::ApiError<String>;

impl Api {
    pub(super) fn new(http: impl HttpService, bot_token: &str) -> Result<Self, InvalidSetting> {
        Rest::new(http, "https://slack.com", "Bearer", "bot_token", bot_token).map(Self)
    }

    pub(super) async fn call(&self, method: &str, body: &Value) -> Result<Value, ApiError> {
        let json = "application/json; charset=utf-8";
        self.post(method, json, body.to_string()).await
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
        self.post(method, "application/x-www-form-urlencoded", body)
            .await
    }

    async fn post(
        &self,
        method: &str,
        content_type: &str,
        body: String,
    ) -> Result<Value, ApiError> {
        let request = self
            .0
            .request(Method::POST, &format!("/api/{method}"))
            .header(header::CONTENT_TYPE, content_type)
            .header(header::CONTENT_LENGTH, body.len())
            .body(body.into());
        let answer = self.0.send(request, SEND_TIMEOUT).await?;
        if answer.body["ok"] == true {
            Ok(answer.body)
        } else {
            Err(self.refusal(method, &answer))
        }
    }

    pub(super) async fn download(self, url: String, cap: usize) -> Result<Bytes, SendError> {
        // Whoever shares an external file chooses its URL, and the API's methods also answer a GET.
        let is_in = |folder| is_under(&url, &format!("{}/{folder}", self.0.base_url));
        if !is_under(&url, FILE_HOST) && !is_in("files-pri") && !is_in("files-tmb") {
            return Err(foreign_file());
        }
        self.0.download(&url, &[FILE_HOST], cap).await
    }

    pub(super) fn refusal(&self, method: &str, answer: &RestResponse) -> ApiError {
        let (status, body) = (answer.status.as_u16(), &answer.body);
        let code = body["error"].as_str().unwrap_or_default();
        let reason = self.0.quote([&body["error"], &body["needed"]]);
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

/// Most failures come under status 200, and only their code tells them apart.
fn kind_of(status: u16, code: &str) -> Option<SendErrorKind> {
    Some(match code {
        "ratelimited" | "rate_limited" => SendErrorKind::RateLimited,
        "invalid_auth" | "not_authed" | "not_allowed_token_type" => SendErrorKind::BadCredentials,
        "token_revoked" | "token_expired" | "account_inactive" => SendErrorKind::BadCredentials,
        "channel_not_found" | "not_in_channel" | "is_archived" => SendErrorKind::ChatGone,
        "fatal_error" | "internal_error" | "service_unavailable" => SendErrorKind::Server,
        "request_timeout" => SendErrorKind::Timeout,
        // It is a proxy's, and says nothing of the token.
        _ if status == 403 => SendErrorKind::Rejected,
        _ if status == 200 && !code.is_empty() => SendErrorKind::Rejected,
        _ => return None,
    })
}
