//! Answers the use of a slash command.
//!
//! It is acknowledged with a message that names the command, which the reply's first piece replaces.
//! A deferral would show "thinking…" until somebody resolved it. This way nothing is left open when
//! no reply comes, or when it comes from a process that lacks the token, which is never stored.

use std::time::Duration;

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{
    api::{Api, ApiError},
    json::{id, words},
};
use crate::{
    channel::{Recent, rest::is_path_safe},
    message::{Action, Address, Delivery, IdempotencyKey, OutboundBuilder, SendErrorKind},
};

/// Discord allows 15 minutes.
const TOKEN_LIFETIME: Duration = Duration::from_secs(14 * 60);
/// Discord allows three seconds.
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(5);

/// The interactions that this process has acknowledged, by the key of their reply's first piece.
#[derive(Clone)]
pub(super) struct Responses(Recent<IdempotencyKey, Response>);

/// The message that acknowledges an interaction.
#[derive(Clone)]
struct Response {
    api: Api,
    /// It holds the token.
    path: String,
    expires: Instant,
    acknowledged: Shared<BoxFuture<'static, ()>>,
}

impl Responses {
    pub(super) fn new() -> Self {
        Self(Recent::new(TOKEN_LIFETIME))
    }

    /// Starts to acknowledge `event`, the use of the command `name` in `chat`.
    pub(super) fn open(&self, api: &Api, chat: Address, name: &str, event: &Value) -> Option<()> {
        let application = id(&event["application_id"])?;
        let is_safe = |token: &&str| token.split('.').all(is_path_safe);
        let (id, token) = (id(&event["id"])?, words(&event["token"]).filter(is_safe)?);
        let reply = Delivery::markdown(chat, "").with_id(id);
        let first_piece = OutboundBuilder::new(&reply).only(Action::Typing);
        self.0.update(first_piece.idempotency_key(), |response| {
            response.get_or_insert_with(|| {
                let api = api.for_interaction(token);
                let callback = format!("/interactions/{id}/{token}/callback");
                let task = tokio::spawn(acknowledge(api.clone(), callback, name.to_owned()));
                Response {
                    api,
                    path: format!("/webhooks/{application}/{token}/messages/@original"),
                    expires: Instant::now() + TOKEN_LIFETIME,
                    acknowledged: task.map(drop).boxed().shared(),
                }
            });
        });
        Some(())
    }

    /// Writes `body` into the response that waits for the piece with this key. `None` if there is none,
    /// or Discord no longer has it, so that the piece must be sent like any other.
    pub(super) async fn respond(
        &self,
        key: IdempotencyKey,
        body: Value,
    ) -> Option<Result<Value, ApiError>> {
        let response = self.0.get(key).filter(|it| Instant::now() < it.expires)?;
        let Response { api, path, .. } = response;
        response.acknowledged.await;
        match api.call(Method::PATCH, &path, Some(&body)).await {
            Err(ApiError { error, .. })
                if error.is_permanent() || error.kind() == SendErrorKind::BadCredentials =>
            {
                tracing::debug!(%error, "a slash command's reply is sent as an ordinary message");
                self.0.set(key, None);
                None
            }
            result => Some(result),
        }
    }
}

/// The arguments are left out, since a sender who is refused must not put words in the bot's mouth.
async fn acknowledge(api: Api, path: String, name: String) {
    const MESSAGE: u64 = 4;
    const ALREADY_ACKNOWLEDGED: u64 = 40060;
    let data = json!({ "content": format!("`/{name}`"), "allowed_mentions": { "parse": [] } });
    let body = json!({ "type": MESSAGE, "data": data });
    let call = api.call(Method::POST, &path, Some(&body));
    let error = match timeout(ACKNOWLEDGE_TIMEOUT, call).await {
        Ok(Ok(_)) => return,
        // A resume has brought it again.
        Ok(Err(refusal)) if refusal.detail == Some(ALREADY_ACKNOWLEDGED) => return,
        Ok(Err(failure)) => failure.error.to_string(),
        Err(_) => "no answer in time".into(),
    };
    tracing::warn!(error, "could not acknowledge a slash command on Discord");
}
