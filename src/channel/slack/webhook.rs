use std::time::SystemTime;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header, request::Parts};
use serde_json::Value;

use super::{Slack, event, slash, tap::Offers};
use crate::channel::{
    Intake,
    signature::hex_header,
    webhook::{Endpoint, Webhook, json_object, response, unavailable},
};

/// A request that was signed further from now than this may be a replay.
const REPLAY_WINDOW_SECONDS: u64 = 300;

impl Slack {
    /// An endpoint that feeds `bot` with events, slash commands and taps. Without a
    /// [secret](Self::with_signing_secret) it refuses every request.
    pub fn webhook(&self, bot: impl Into<Intake>) -> Webhook {
        if self.signing_key.is_none() {
            tracing::error!("the Slack webhook has no secret, so it will refuse every request");
        }
        Webhook::new(Receiver {
            slack: self.clone(),
            intake: bot.into(),
            taps: Offers::new(),
        })
    }
}

struct Receiver {
    slack: Slack,
    intake: Intake,
    taps: Offers,
}

impl Receiver {
    fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Option<()> {
        let key = self.slack.signing_key.as_ref()?;
        let timestamp = headers.get("x-slack-request-timestamp")?.to_str().ok()?;
        let signature = hex_header(headers, "x-slack-signature", "v0=")?;
        if !key.signed_sha256(&[b"v0:", timestamp.as_bytes(), b":", body], &signature) {
            return None;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
        let seconds_off = now.abs_diff(timestamp.parse().ok()?);
        if seconds_off > REPLAY_WINDOW_SECONDS {
            tracing::warn!(
                seconds_off,
                "refusing a signed Slack request: it is a replay, or this machine's clock is wrong"
            );
            return None;
        }
        Some(())
    }
}

impl Endpoint for Receiver {
    async fn receive(&self, head: Parts, body: Bytes) -> Result<Response<Bytes>, StatusCode> {
        let Self {
            slack,
            intake,
            taps,
        } = self;
        self.verify(&head.headers, &body)
            .ok_or(StatusCode::UNAUTHORIZED)?;
        // The content type is not signed, and an event's text could spell out a form's fields.
        let taken = if is_form(&head.headers) && !body.trim_ascii_start().starts_with(b"{") {
            let fields: Value = form_urlencoded::parse(&body).into_owned().collect();
            match fields["payload"].as_str() {
                Some(json) => taps.add(slack, intake, json_object(json.as_bytes())?).await,
                None => slash::dispatch(slack, intake, &fields).await,
            }
        } else {
            let payload = json_object(&body)?;
            if payload["type"] == "url_verification" {
                let challenge = payload["challenge"].as_str();
                let challenge = challenge.ok_or(StatusCode::BAD_REQUEST)?;
                return Ok(response("text/plain", challenge.to_owned()));
            }
            event::dispatch(slack, intake, &payload).await
        };
        taken.map(|()| Response::default()).map_err(unavailable)
    }
}

fn is_form(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    content_type.is_some_and(|name| name.starts_with(b"application/x-www-form-urlencoded"))
}
