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
    Discord,
    api::{Api, ApiError},
    commands::Commands,
    content::Reader,
    event::{sender, time_of},
    json::{id, words},
};
use crate::{
    channel::{Recent, rest::is_path_safe},
    message::{Action, Delivery, IdempotencyKey, Inbound, OutboundBuilder, SendErrorKind},
};

/// Discord allows 15 minutes.
const TOKEN_LIFETIME: Duration = Duration::from_secs(14 * 60);
/// Discord allows three seconds.
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(5);

/// The interactions that this process has acknowledged, by the key of their reply's first piece.
#[derive(Clone)]
pub(super) struct Interactions(Recent<IdempotencyKey, Response>);

/// The message that acknowledges an interaction.
#[derive(Clone)]
struct Response {
    api: Api,
    /// It holds the token.
    path: String,
    expires: Instant,
    acknowledged: Shared<BoxFuture<'static, ()>>,
}

/// The use of one of the bot's commands.
pub(super) struct Interaction {
    event: Value,
    line: String,
}

impl Interaction {
    /// Starts to acknowledge an `INTERACTION_CREATE`, if it is of one of `commands`. That does not wait
    /// for the bot to take earlier messages.
    pub(super) fn accept(discord: &Discord, commands: &Commands, event: &Value) -> Option<Self> {
        const COMMAND: u64 = 2;
        let used = commands.used_in(&event["data"]);
        let Some((name, arguments)) = used.filter(|_| event["type"] == COMMAND) else {
            tracing::debug!("ignoring a Discord interaction that is not of the bot's commands");
            return None;
        };
        if discord.interactions.open(discord, name, event).is_none() {
            tracing::warn!("ignoring a Discord interaction of an unknown shape");
            return None;
        }
        Some(Self {
            event: event.clone(),
            line: format!("/{name} {}", arguments.trim()),
        })
    }

    pub(super) fn to_inbound(&self, discord: &Discord, reader: Reader) -> Option<Inbound> {
        let Self { event, line } = self;
        let (id, member) = (id(&event["id"])?, &event["member"]);
        let sender = sender(&member["user"], member).or(sender(&event["user"], member))?;
        let address = discord.address(words(&event["channel_id"])?);
        let text = reader.readable(line.trim_end(), &event["data"]);
        // It has no message's id, since there is no message that the reply could quote.
        let inbound = Inbound::new(address, sender, text)
            .with_event_id(id)
            .with_bot_name(reader.name)
            .with_group(event["guild_id"].is_string())
            .with_mention(true);
        Some(match time_of(id) {
            Some(time) => inbound.with_sent_at(time),
            None => inbound,
        })
    }
}

impl Interactions {
    pub(super) fn new() -> Self {
        Self(Recent::new(TOKEN_LIFETIME))
    }

    fn open(&self, discord: &Discord, name: &str, event: &Value) -> Option<()> {
        let (application, channel) = (id(&event["application_id"])?, id(&event["channel_id"])?);
        let is_safe = |token: &&str| token.split('.').all(is_path_safe);
        let (id, token) = (id(&event["id"])?, words(&event["token"]).filter(is_safe)?);
        let reply = Delivery::markdown(discord.address(channel), "").with_id(id);
        let first_piece = OutboundBuilder::new(&reply).only(Action::Typing);
        self.0.update(first_piece.idempotency_key(), |response| {
            response.get_or_insert_with(|| {
                let api = discord.api.for_interaction(token);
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
