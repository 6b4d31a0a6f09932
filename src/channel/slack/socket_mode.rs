//! Receives over a WebSocket, for a bot that has no public address.

use std::{convert::Infallible, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{Slack, event, slash};
use crate::{
    channel::{
        Intake, ListenFuture, Reconnect,
        socket::{Frame, Socket, lost},
    },
    message::{SendError, SendErrorKind},
};

/// After this much silence Slack is pinged, and after as much again it counts as gone.
const SILENCE: Duration = Duration::from_secs(15);
const HELLO_TIMEOUT: Duration = Duration::from_secs(20);
const NORMAL_CLOSURE: u16 = 1000;

impl Slack {
    /// Feeds `bot` in Socket Mode, until the future is dropped.
    ///
    /// It backs off and recovers from any failure but a refused token or a missing
    /// [app token](Self::with_app_token), which are the only ways that it resolves.
    ///
    /// The socket is an upgraded request, so the HTTP client must leave hyper's `OnUpgrade` in its
    /// responses, as the default one does.
    pub fn listen(&self, bot: impl Into<Intake>) -> ListenFuture {
        Box::pin(run(self.clone(), bot.into()))
    }
}

async fn run(slack: Slack, intake: Intake) -> SendError {
    slack.health.set_down("connecting to Slack");
    let mut reconnect = Reconnect::default();
    loop {
        let (error, lasted) = match open(&slack).await {
            Ok(mut socket) => {
                tracing::info!("connected to Slack");
                slack.health.set_up();
                let since = Instant::now();
                let Err(error) = converse(&slack, &intake, &mut socket).await;
                socket.close(NORMAL_CLOSURE).await;
                (error, since.elapsed())
            }
            Err(error) => (error, Duration::ZERO),
        };
        slack.health.set_down(error.to_string());
        if error.kind() == SendErrorKind::BadCredentials {
            return error;
        }
        let wait = reconnect.after_connection(lasted, error.retry_after());
        tracing::warn!(%error, ?wait, "reconnecting to Slack");
        sleep(wait).await;
    }
}

/// A socket on which Slack has said hello.
async fn open(slack: &Slack) -> Result<Socket, SendError> {
    let api = &slack.api;
    if slack.app_token.is_none() {
        let problem = "Socket Mode needs an app token";
        return Err(SendError::new(SendErrorKind::BadCredentials, problem));
    }
    api.bot().await?;
    let mut as_app = api.clone();
    as_app.rest.authorization = slack.app_token.clone();
    // Each URL holds a ticket for one connection.
    let answer = as_app.call_with_form("apps.connections.open", &[]).await?;
    let url = answer["url"].as_str();
    let url = url.ok_or_else(|| lost("Slack named no socket"))?;
    let mut socket = Socket::open(&api.rest, url).await?;
    let hello = async {
        loop {
            let frame = next_json(&mut socket).await?;
            if frame["type"] == "hello" {
                return Ok::<_, SendError>(frame);
            }
        }
    };
    let hello = timeout(HELLO_TIMEOUT, hello)
        .await
        .map_err(|_| lost("Slack's socket did not say hello"))??;
    // No reason to refuse: Slack also counts a connection of ours that it has not yet seen end.
    if let Some(connections @ 2..) = hello["num_connections"].as_u64() {
        tracing::warn!(
            connections,
            "Slack shares this app's messages among several connections"
        );
    }
    Ok(socket)
}

async fn converse(
    slack: &Slack,
    intake: &Intake,
    socket: &mut Socket,
) -> Result<Infallible, SendError> {
    loop {
        let envelope = next_json(socket).await?;
        let payload = &envelope["payload"];
        let taken = match envelope["type"].as_str() {
            Some("events_api") => event::dispatch(slack, intake, payload).await,
            Some("slash_commands") => slash::dispatch(slack, intake, payload).await,
            _ => Ok(()),
        };
        match (taken, envelope.get("envelope_id")) {
            (Ok(()), Some(id)) => socket.send(&json!({ "envelope_id": id })).await?,
            (Ok(()), None) => {}
            (Err(error), _) => tracing::warn!(
                error = format_args!("{error:#}"),
                "leaving a message unacknowledged, for Slack to send again"
            ),
        }
    }
}

/// The next envelope, unless the connection has ended or is about to.
async fn next_json(socket: &mut Socket) -> Result<Value, SendError> {
    let mut has_pinged = false;
    loop {
        let Ok(frame) = timeout(SILENCE, socket.next()).await else {
            if has_pinged {
                return Err(lost("Slack did not answer a ping"));
            }
            socket.ping().await?;
            has_pinged = true;
            continue;
        };
        match frame? {
            Frame::Json(frame) if frame["type"] == "disconnect" => {
                return Err(lost(if frame["reason"] == "link_disabled" {
                    "Socket Mode is turned off in the Slack app's settings"
                } else {
                    "Slack asked for a new connection"
                }));
            }
            Frame::Json(frame) => return Ok(frame),
            Frame::Close(code) => {
                return Err(lost(format!("Slack closed the socket with code {code}")));
            }
            Frame::Other => has_pinged = false,
        }
    }
}
