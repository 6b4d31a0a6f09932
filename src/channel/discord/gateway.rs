//! Keeps a gateway session alive across connections.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Discord,
    backlog::{self, Problems},
    event::{Received, User, is_fresh_edit},
    heartbeat::Heartbeat,
    identify::{self, Pace},
};
use crate::{
    channel::{
        Intake, ListenFuture, Reconnect,
        socket::{Frame, Socket, lost},
    },
    message::{SendError, SendErrorKind},
    util::net::seconds,
};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;

/// Closing with 1000 or 1001 would end the session.
const CLOSE_TO_RESUME: u16 = 4000;
const HELLO_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a session may take to become ready, counted from the last event of a replay.
const READY_TIMEOUT: Duration = Duration::from_secs(60);

impl Discord {
    /// Feeds `bot` from the gateway, until the future is dropped.
    ///
    /// A lost connection is resumed, and Discord then replays what was missed. The future resolves
    /// only when Discord forbids another attempt, as it does for a refused token or intent.
    ///
    /// The gateway has no redelivery, so a message that `bot` cannot take is offered
    /// again until it can. Those that still wait are lost if the future is dropped.
    ///
    /// The socket is an upgraded request, so the HTTP client must leave hyper's `OnUpgrade` in its
    /// responses, as the default one does.
    pub fn listen(&self, bot: impl Into<Intake>) -> ListenFuture {
        Box::pin(run(self.clone(), bot.into()))
    }
}

async fn run(discord: Discord, intake: Intake) -> SendError {
    let problems = Problems::new(discord.health());
    let (sender, receiver) = mpsc::channel(backlog::CAPACITY);
    let gateway = Gateway {
        discord: &discord,
        problems: &problems,
        backlog: sender,
        session: None,
        pace: Pace::new(Instant::now()),
        ready_since: None,
    };
    let feeding = backlog::feed(receiver, &discord, &intake, &problems);
    tokio::join!(gateway.stay_connected(), feeding).0
}

struct Gateway<'a> {
    discord: &'a Discord,
    problems: &'a Problems,
    backlog: mpsc::Sender<Received>,
    session: Option<Session>,
    pace: Pace,
    ready_since: Option<Instant>,
}

struct Session {
    id: String,
    /// `None` once it could not be reached.
    resume_url: Option<String>,
    sequence: Option<u64>,
    bot: Arc<User>,
}

#[derive(Deserialize)]
struct Ready {
    session_id: String,
    resume_gateway_url: Option<String>,
    user: User,
}

impl Gateway<'_> {
    async fn stay_connected(mut self) -> SendError {
        let connecting = "connecting to Discord".to_owned();
        self.problems.set_connection(Some(connecting));
        let mut reconnect = Reconnect::default();
        loop {
            let (error, is_final) = match self.open().await {
                Ok(mut socket) => {
                    let Err(error) = self.converse(&mut socket).await;
                    socket.close(CLOSE_TO_RESUME).await;
                    let is_final = error.is_permanent();
                    (error, is_final)
                }
                Err(error) => {
                    let is_final = error.kind() == SendErrorKind::BadCredentials;
                    (error, is_final)
                }
            };
            self.problems.set_connection(Some(error.to_string()));
            if is_final {
                return error;
            }
            let lasted = self.ready_since.take().map(|since| since.elapsed());
            let wait = reconnect.after_connection(lasted.unwrap_or_default(), error.retry_after());
            tracing::warn!(%error, ?wait, "reconnecting to Discord");
            sleep(wait).await;
        }
    }

    async fn open(&mut self) -> Result<Socket, SendError> {
        let session = self.session.as_ref();
        let url = match session.and_then(|session| session.resume_url.clone()) {
            Some(url) => url,
            None => self.ask_for_url().await?,
        };
        let url = url.split('?').next().unwrap_or_default();
        let url = format!("{}/?v=10&encoding=json", url.trim_end_matches('/'));
        let opened = Socket::open(&self.discord.api.rest, &url).await;
        // The session may outlive its host, so it is tried at the general address next.
        if let (Err(_), Some(session)) = (&opened, &mut self.session) {
            session.resume_url = None;
        }
        opened
    }

    async fn ask_for_url(&self) -> Result<String, SendError> {
        let will_identify = self.session.is_none();
        if will_identify {
            sleep_until(self.pace.earliest).await;
        }
        let api = &self.discord.api;
        let answer = api.call(Method::GET, "/gateway/bot", None).await?;
        let wait = identify::wait_for_allowance(&answer["session_start_limit"]);
        if let Some(wait) = wait.filter(|_| will_identify) {
            let spent = "the bot has nearly used up Discord's daily allowance of sessions";
            return Err(SendError::new(SendErrorKind::RateLimited, spent).with_retry_after(wait));
        }
        let url = answer["url"].as_str().map(str::to_owned);
        url.ok_or_else(|| lost("Discord named no gateway"))
    }

    /// Serves one connection until it ends. After a permanent error no other may be made.
    async fn converse(&mut self, socket: &mut Socket) -> Result<Infallible, SendError> {
        let interval = timeout(HELLO_TIMEOUT, self.hello(socket))
            .await
            .map_err(|_| lost("Discord's gateway did not say hello"))??;
        let mut heartbeat = Heartbeat::new(Instant::now(), interval, fastrand::f64());
        socket.send(&self.introduction()).await?;

        let mut ready_by = Instant::now() + READY_TIMEOUT;
        loop {
            let has_room = self.backlog.capacity() > 0;
            if !has_room {
                heartbeat.settle();
            }
            tokio::select! {
                biased;
                () = sleep_until(heartbeat.due()) => {
                    if !heartbeat.beat(Instant::now()) {
                        return Err(lost("Discord did not answer a heartbeat"));
                    }
                    let sequence = self.session.as_ref().and_then(|session| session.sequence);
                    socket.send(&json!({ "op": HEARTBEAT, "d": sequence })).await?;
                }
                // Only this loop adds to the backlog, so the room stays.
                () = async { drop(self.backlog.reserve().await) }, if !has_room => {}
                frame = socket.next(), if has_room => match frame? {
                    Frame::Json(frame) => {
                        if frame["op"] == DISPATCH {
                            ready_by = Instant::now() + READY_TIMEOUT;
                        }
                        self.handle(&frame, &mut heartbeat)?;
                    }
                    Frame::Close(code) => return Err(self.closed(code)),
                    Frame::Other => {}
                },
                () = sleep_until(ready_by), if has_room && self.ready_since.is_none() => {
                    return Err(lost("Discord did not start the session"));
                }
            }
        }
    }

    /// The heartbeat interval.
    async fn hello(&mut self, socket: &mut Socket) -> Result<Duration, SendError> {
        loop {
            match socket.next().await? {
                Frame::Json(frame) if frame["op"] == HELLO => {
                    let millis = frame["d"]["heartbeat_interval"].as_f64();
                    return millis
                        .and_then(|millis| seconds(millis / 1000.0))
                        .ok_or_else(|| lost("Discord named no heartbeat interval"));
                }
                Frame::Close(code) => return Err(self.closed(code)),
                _ => {}
            }
        }
    }

    fn introduction(&mut self) -> Value {
        let Some(session) = &self.session else {
            self.pace.record(Instant::now());
            return identify::frame(self.discord);
        };
        json!({ "op": RESUME, "d": {
            "token": self.discord.api.token(),
            "session_id": session.id,
            "seq": session.sequence,
        } })
    }

    fn handle(&mut self, frame: &Value, heartbeat: &mut Heartbeat) -> Result<(), SendError> {
        match frame["op"].as_u64() {
            Some(DISPATCH) => self.dispatch(frame)?,
            Some(HEARTBEAT) => heartbeat.request(Instant::now()),
            Some(HEARTBEAT_ACK) => heartbeat.settle(),
            Some(RECONNECT) => return Err(lost("Discord asked for a new connection")),
            Some(INVALID_SESSION) => {
                self.session.take_if(|_| frame["d"] != true);
                return Err(lost("Discord voided the session"));
            }
            _ => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, frame: &Value) -> Result<(), SendError> {
        match (frame["t"].as_str(), &self.session) {
            (Some("READY"), _) => {
                let ready = Ready::deserialize(&frame["d"])
                    .map_err(|_| lost("Discord's READY event is of an unknown shape"))?;
                tracing::info!(username = ready.user.username, "connected to Discord");
                self.session = Some(Session {
                    id: ready.session_id,
                    resume_url: ready.resume_gateway_url,
                    sequence: None,
                    bot: Arc::new(ready.user),
                });
                self.set_ready();
            }
            (Some("RESUMED"), _) => self.set_ready(),
            (Some(name), Some(session)) if self.starts_turn(name, &frame["d"]) => {
                if let Some(message) = Received::read(&frame["d"], &session.bot) {
                    // The sequence number has not moved yet, so a resume would bring it back.
                    self.backlog
                        .try_send(message)
                        .map_err(|_| lost("the backlog is full"))?;
                }
            }
            _ => {}
        }
        if let Some(session) = &mut self.session {
            session.sequence = session.sequence.max(frame["s"].as_u64());
        }
        Ok(())
    }

    fn starts_turn(&self, name: &str, event: &Value) -> bool {
        match name {
            "MESSAGE_UPDATE" => self.discord.answers_edits && is_fresh_edit(event),
            _ => name == "MESSAGE_CREATE",
        }
    }

    fn set_ready(&mut self) {
        self.ready_since = Some(Instant::now());
        self.problems.set_connection(None);
    }

    fn closed(&mut self, code: u16) -> SendError {
        use SendErrorKind::{BadCredentials, Rejected};
        let closed = format!("Discord closed the gateway with code {code}");
        let (kind, reason) = match code {
            4004 => (BadCredentials, "it refuses the bot's token"),
            4010 | 4011 => (Rejected, "the bot is in too many servers for one shard"),
            4012 => (Rejected, "it no longer serves this version of the API"),
            4013 => (Rejected, "it does not know the intents"),
            4014 => (
                Rejected,
                "turn on the Message Content intent in the developer portal, or `message_content` off",
            ),
            // Not authenticated, a wrong sequence number, and a session that has timed out.
            4003 | 4007 | 4009 => {
                self.session = None;
                return lost(closed);
            }
            _ => return lost(closed),
        };
        SendError::new(kind, format!("{closed}: {reason}"))
    }
}
