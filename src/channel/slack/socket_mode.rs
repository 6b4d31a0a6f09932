//! Receives over a WebSocket, for a bot that has no public address.

use std::{convert::Infallible, time::Duration};

use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Slack, api::Api, event, slash, tap};
use crate::{
    channel::{
        Intake, ListenFuture, Reconnect,
        backlog::{self, Problems},
        socket::{Frame, Socket, lost},
    },
    message::{SendError, SendErrorKind},
};

/// After this much silence Slack is pinged, and after as much again it counts as gone.
const SILENCE: Duration = Duration::from_secs(15);
const HELLO_TIMEOUT: Duration = Duration::from_secs(20);
const NORMAL_CLOSURE: u16 = 1000;

const EVENT: &str = "events_api";
const SLASH_COMMAND: &str = "slash_commands";
const INTERACTION: &str = "interactive";

impl Slack {
    /// Feeds `bot` in Socket Mode, until the future is dropped.
    ///
    /// It resolves if a token is refused before the first connection, or if there is no
    /// [app token](Self::with_app_token). From any other failure it backs off and recovers.
    ///
    /// A message that `bot` cannot take is offered again, and acknowledged once it is taken. Slack
    /// may have sent it again by then, so the bot needs an inbox or a
    /// [`DedupeLayer`](crate::DedupeLayer). A tap is acknowledged at once, since Slack never repeats one.
    ///
    /// The socket is an upgraded request, so the HTTP client must leave hyper's `OnUpgrade` in its
    /// responses, as the default one does.
    pub fn listen(&self, bot: impl Into<Intake>) -> ListenFuture {
        Box::pin(run(self.clone(), bot.into(), false))
    }
}

/// If it `is_supervised`, any refused token ends it, so that a replica with another can take over.
pub(super) async fn run(slack: Slack, intake: Intake, is_supervised: bool) -> SendError {
    let problems = Problems::new(slack.health());
    let Some(app_token) = slack.app_token.clone() else {
        let problem = "Socket Mode needs an app token";
        problems.set_connection(Some(problem.into()));
        return SendError::new(SendErrorKind::BadCredentials, problem);
    };
    let mut as_app = slack.api.clone();
    as_app.rest = as_app.rest.with_authorization(app_token);
    let (backlog, mut waiting) = mpsc::channel::<Value>(backlog::CAPACITY);
    let (acknowledge, mut taken) = mpsc::channel(backlog::CAPACITY);
    let feed = async {
        while let Some(mut envelope) = waiting.recv().await {
            let (kind, payload) = (envelope["type"].as_str(), &envelope["payload"]);
            let dispatch = || async {
                match kind {
                    Some(EVENT) => event::dispatch(&slack, &intake, payload).await,
                    Some(INTERACTION) => tap::dispatch(&slack, &intake, payload).await,
                    _ => slash::dispatch(&slack, &intake, payload).await,
                }
            };
            backlog::offer(&problems, dispatch).await;
            let _ = acknowledge.send(envelope["envelope_id"].take()).await;
        }
        std::future::pending().await
    };
    let stay_connected = async {
        problems.set_connection(Some("connecting to Slack".into()));
        let (mut reconnect, mut ends_if_refused) = (Reconnect::default(), true);
        loop {
            let (error, lasted) = match open(&slack.api, &as_app).await {
                Ok(mut connection) => {
                    tracing::info!("connected to Slack");
                    problems.set_connection(None);
                    ends_if_refused = is_supervised;
                    let since = Instant::now();
                    let Err(error) = connection.converse(&intake, &backlog, &mut taken).await;
                    connection.socket.close(NORMAL_CLOSURE).await;
                    (error, since.elapsed())
                }
                Err(error) => (error, Duration::ZERO),
            };
            problems.set_connection(Some(error.to_string()));
            if ends_if_refused && error.kind() == SendErrorKind::BadCredentials {
                return error;
            }
            let wait = reconnect.after_connection(lasted, error.retry_after());
            tracing::warn!(%error, ?wait, "reconnecting to Slack");
            sleep(wait).await;
        }
    };
    tokio::select! {
        error = stay_connected => error,
        never = feed => never,
    }
}

/// A socket on which Slack has said hello.
async fn open(api: &Api, as_app: &Api) -> Result<Connection, SendError> {
    api.bot().await?;
    // Each URL holds a ticket for one connection.
    let answer = as_app.call_with_form("apps.connections.open", &[]).await?;
    let url = answer["url"].as_str();
    let url = url.ok_or_else(|| lost("Slack named no socket"))?;
    let mut connection = Connection {
        socket: Socket::open(&api.rest, url).await?,
        silent_since: Instant::now(),
        has_pinged: false,
    };
    let hello = async {
        loop {
            let frame = connection.next().await?;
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
    Ok(connection)
}

struct Connection {
    socket: Socket,
    /// The time of the last frame, or of the ping.
    silent_since: Instant,
    has_pinged: bool,
}

impl Connection {
    /// Puts messages in `backlog`, and acknowledges the ids that are `taken`.
    async fn converse(
        &mut self,
        intake: &Intake,
        backlog: &mpsc::Sender<Value>,
        taken: &mut mpsc::Receiver<Value>,
    ) -> Result<Infallible, SendError> {
        loop {
            let has_room = backlog.capacity() > 0;
            let id = tokio::select! {
                biased;
                Some(id) = taken.recv() => id,
                _ = backlog.reserve(), if !has_room => {
                    // Slack was not silent, but unread.
                    (self.silent_since, self.has_pinged) = (Instant::now(), false);
                    continue;
                }
                envelope = self.next(), if has_room => {
                    let mut envelope = envelope?;
                    let kind = envelope["type"].as_str();
                    let is_for_bot = matches!(kind, Some(EVENT | SLASH_COMMAND | INTERACTION));
                    // Slack tells the sender of a tap that is not acknowledged.
                    let waits = is_for_bot && (kind != Some(INTERACTION) || intake.is_draining());
                    let id = envelope.get_mut("envelope_id").filter(|_| !waits).map(Value::take);
                    if is_for_bot {
                        // Only this loop adds to the backlog, so the room has stayed.
                        backlog.try_send(envelope).map_err(|_| lost("the backlog is full"))?;
                    }
                    id.unwrap_or_default()
                }
            };
            if !id.is_null() {
                self.socket.send(&json!({ "envelope_id": id })).await?;
            }
        }
    }

    /// The next envelope, unless the connection has ended or is about to. Giving up the wait loses
    /// nothing.
    async fn next(&mut self) -> Result<Value, SendError> {
        loop {
            let frame = timeout_at(self.silent_since + SILENCE, self.socket.next()).await;
            self.silent_since = Instant::now();
            let had_pinged = std::mem::replace(&mut self.has_pinged, frame.is_err());
            let Ok(frame) = frame else {
                if had_pinged {
                    return Err(lost("Slack did not answer a ping"));
                }
                self.socket.ping().await?;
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
                Frame::Other => {}
            }
        }
    }
}
