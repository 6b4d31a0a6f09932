//! Answers the use of a slash command, and a tap.
//!
//! A command is acknowledged with a message that names it, which the reply's first piece replaces.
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
    channel::{Recent, buttons::Acknowledgements, rest::is_path_safe},
    message::{
        Action, Address, Delivery, IdempotencyKey, OutboundBuilder, SendError, SendErrorKind,
    },
};

/// Discord allows 15 minutes.
const TOKEN_LIFETIME: Duration = Duration::from_secs(14 * 60);
/// Discord allows three seconds.
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(5);

/// The interactions that this process has acknowledged.
#[derive(Clone)]
pub(super) struct Responses {
    /// By the key of their reply's first piece.
    commands: Recent<IdempotencyKey, Response>,
    taps: Acknowledgements,
}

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
        Self {
            commands: Recent::new(TOKEN_LIFETIME),
            taps: Acknowledgements::default(),
        }
    }

    /// Starts to acknowledge `event`, a tap. That shows nothing and leaves the buttons in place, and
    /// the reply is an ordinary message.
    pub(super) fn acknowledge_tap(&self, api: &Api, event: &Value) -> Option<()> {
        const DEFERRED_UPDATE: u64 = 6;
        let (id, token) = id_and_token(event)?;
        let (api, path) = (api.for_interaction(token), callback_path(id, token));
        let body = json!({ "type": DEFERRED_UPDATE });
        self.taps.start(id, call_back(api, path, body));
        Some(())
    }

    /// Starts to acknowledge `event`, the use of the command `name` in `chat`.
    pub(super) fn open(&self, api: &Api, chat: Address, name: &str, event: &Value) -> Option<()> {
        let application = id(&event["application_id"])?;
        let (id, token) = id_and_token(event)?;
        let reply = Delivery::markdown(chat, "").with_id(id);
        let first_piece = OutboundBuilder::new(&reply).only(Action::Typing);
        self.commands
            .update(first_piece.idempotency_key(), |response| {
                response.get_or_insert_with(|| {
                    let api = api.for_interaction(token);
                    let callback = callback_path(id, token);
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
        let response = self
            .commands
            .get(key)
            .filter(|it| Instant::now() < it.expires)?;
        let Response { api, path, .. } = response;
        response.acknowledged.await;
        match api.call(Method::PATCH, &path, Some(&body)).await {
            Err(ApiError { error, .. })
                if error.is_permanent() || error.kind() == SendErrorKind::BadCredentials =>
            {
                tracing::debug!(%error, "a slash command's reply is sent as an ordinary message");
                self.commands.set(key, None);
                None
            }
            result => Some(result),
        }
    }
}

/// The arguments are left out, since a sender who is refused must not put words in the bot's mouth.
async fn acknowledge(api: Api, path: String, name: String) {
    const MESSAGE: u64 = 4;
    let data = json!({ "content": format!("`/{name}`"), "allowed_mentions": { "parse": [] } });
    let body = json!({ "type": MESSAGE, "data": data });
    let error = match timeout(ACKNOWLEDGE_TIMEOUT, call_back(api, path, body)).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer in time".into(),
    };
    tracing::warn!(error, "could not acknowledge a slash command on Discord");
}

async fn call_back(api: Api, path: String, body: Value) -> Result<(), SendError> {
    const ALREADY_ACKNOWLEDGED: u64 = 40060;
    match api.call(Method::POST, &path, Some(&body)).await {
        // A resume has brought it again.
        Err(refusal) if refusal.detail == Some(ALREADY_ACKNOWLEDGED) => Ok(()),
        result => Ok(result.map(drop)?),
    }
}

fn callback_path(id: &str, token: &str) -> String {
    format!("/interactions/{id}/{token}/callback")
}

/// `None` unless both are safe in a path.
fn id_and_token(event: &Value) -> Option<(&str, &str)> {
    let is_safe = |token: &&str| token.split('.').all(is_path_safe);
    id(&event["id"]).zip(words(&event["token"]).filter(is_safe))
}
