//! Keeps a gateway session alive across connections.

use std::{convert::Infallible, future::pending, time::Duration};

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Discord,
    commands::Commands,
    event::Bot,
    heartbeat::Heartbeat,
    identify,
    received::Received,
    session::{self, Progress, Session},
};
use crate::{
    channel::{
        Intake, ListenFuture, Menus, Reconnect,
        backlog::{self, Problems},
        socket::{Frame, Socket, lost},
    },
    message::{SendError, SendErrorKind},
    util::{lock, net::seconds},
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
/// A stored session that Discord neither resumes nor voids would otherwise outlive every restart.
const MOST_RESUMES: u32 = 8;

impl Discord {
    /// Feeds `bot` from the gateway, until the future is dropped.
    ///
    /// A lost connection is resumed, and Discord then replays what was missed. The future resolves
    /// only if Discord refuses the token or an intent before the first session is ready.
    ///
    /// A message that `bot` cannot take is offered again until it can. If the future is dropped, the
    /// next one with the same [cursor](Self::with_cursor) gets those that still wait.
    ///
    /// The socket is an upgraded request, so the HTTP client must leave hyper's `OnUpgrade` in its
    /// responses, as the default one does.
    pub fn listen(&self, bot: impl Into<Intake>) -> ListenFuture {
        Box::pin(run(self.clone(), bot.into(), false))
    }
}

/// If it `is_supervised`, any refusal ends it, so that a replica with other settings can take over.
///
/// Dropping it sends no close frame, which leaves the session open for a resume.
pub(super) async fn run(discord: Discord, intake: Intake, is_supervised: bool) -> SendError {
    let problems = Problems::new(discord.health());
    problems.set_connection(Some("connecting to Discord".into()));
    let (cursor, intents) = (&discord.cursor, identify::intents(discord.message_content));
    let mut progress = Progress::default();
    progress.replace(session::load(cursor, intents, &problems).await);
    let progress = watch::Sender::new(progress);

    let commands = (discord.menus.as_ref()).map(|menus| match discord.slash_commands {
        true => Commands::new(menus),
        false => Commands::new(&Menus::new([])),
    });
    let (backlog, mut waiting) = mpsc::channel(backlog::CAPACITY);
    let gateway = Gateway {
        discord: &discord,
        commands: commands.as_ref(),
        problems: &problems,
        progress: &progress,
        backlog,
        intents,
        ready_since: None,
        resumes: 0,
    };
    let feed = async {
        while let Some(message) = waiting.recv().await {
            Received::offer(&message, &discord, &intake, &problems).await;
            progress.send_modify(Progress::message_taken);
        }
    };
    let register = async {
        let Some(commands) = &commands else {
            return pending().await;
        };
        // A session shows that the token is good.
        let _ = progress
            .subscribe()
            .wait_for(|it| it.session.is_some())
            .await;
        commands.keep_registered(&discord.api).await
    };
    // The backlog is emptied before the end, since its session may not be resumed.
    let receive = async { tokio::join!(gateway.stay_connected(is_supervised), feed).0 };
    let error = tokio::select! {
        biased;
        never = session::keep_stored(cursor, &progress) => match never {},
        error = receive => error,
        never = register => match never {},
    };
    session::store_now(cursor, &progress).await;
    error
}

struct Gateway<'a> {
    discord: &'a Discord,
    commands: Option<&'a Commands>,
    problems: &'a Problems,
    progress: &'a watch::Sender<Progress>,
    /// While it is full, the socket is not read.
    backlog: mpsc::Sender<Received>,
    intents: u32,
    ready_since: Option<Instant>,
    /// How many have been sent since the last event.
    resumes: u32,
}

#[derive(Deserialize)]
struct Ready {
    session_id: String,
    resume_gateway_url: Option<String>,
    user: Bot,
}

impl Gateway<'_> {
    async fn stay_connected(mut self, is_supervised: bool) -> SendError {
        let (mut reconnect, mut ends_if_refused) = (Reconnect::default(), true);
        loop {
            let error = match self.open().await {
                Ok(mut socket) => {
                    let Err(error) = self.converse(&mut socket).await;
                    socket.close(CLOSE_TO_RESUME).await;
                    error
                }
                Err(error) => error,
            };
            self.problems.set_connection(Some(error.to_string()));
            let lasted = self.ready_since.take().map(|since| since.elapsed());
            ends_if_refused &= is_supervised || lasted.is_none();
            let is_refused = error.is_permanent() || error.kind() == SendErrorKind::BadCredentials;
            if is_refused && ends_if_refused {
                return error;
            }
            if self.resumes >= MOST_RESUMES {
                self.forget_session();
            }
            let wait = reconnect.after_connection(lasted.unwrap_or_default(), error.retry_after());
            tracing::warn!(%error, ?wait, "reconnecting to Discord");
            sleep(wait).await;
        }
    }

    fn session(&self) -> Option<Session> {
        self.progress.borrow().session.clone()
    }

    fn update_session(&self, update: impl FnOnce(&mut Session)) {
        self.progress
            .send_if_modified(|progress| progress.session.as_mut().map(update).is_some());
    }

    fn forget_session(&mut self) {
        if self.session().is_some() {
            tracing::warn!(
                "the Discord session has ended, so what is written until the next starts is missed"
            );
        }
        self.progress.send_modify(|progress| progress.replace(None));
        self.resumes = 0;
    }

    async fn open(&mut self) -> Result<Socket, SendError> {
        let url = match self.session().and_then(|session| session.resume_url) {
            Some(url) => url,
            None => self.ask_for_url().await?,
        };
        let url = url.split('?').next().unwrap_or_default();
        let url = format!("{}/?v=10&encoding=json", url.trim_end_matches('/'));
        let opened = Socket::open(&self.discord.api.rest, &url).await;
        // The session may outlive its host, so it is tried at the general address next.
        opened.inspect_err(|_| self.update_session(|session| session.resume_url = None))
    }

    async fn ask_for_url(&self) -> Result<String, SendError> {
        let will_identify = self.session().is_none();
        if will_identify {
            let earliest = lock(&self.discord.pace).earliest;
            sleep_until(earliest).await;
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

    /// Serves one connection until it ends.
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
                    // Discord need not keep the events up to this number, so none may be unstored.
                    let sequence = self.progress.borrow().stored_sequence;
                    let sequence = (sequence > 0).then_some(sequence);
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
        let Some(session) = self.session() else {
            lock(&self.discord.pace).record(Instant::now());
            return identify::frame(self.discord.api.token(), self.intents);
        };
        self.resumes += 1;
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
                if frame["d"] != true {
                    self.forget_session();
                }
                return Err(lost("Discord voided the session"));
            }
            _ => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, frame: &Value) -> Result<(), SendError> {
        let (event, sequence) = (&frame["d"], frame["s"].as_u64().unwrap_or_default());
        self.resumes = 0;
        match frame["t"].as_str().unwrap_or_default() {
            "READY" => {
                let ready = Ready::deserialize(event)
                    .map_err(|_| lost("Discord's READY event is of an unknown shape"))?;
                tracing::info!(username = ready.user.username, "connected to Discord");
                let session = Session {
                    id: ready.session_id,
                    resume_url: ready.resume_gateway_url,
                    sequence,
                    intents: self.intents,
                    bot: ready.user,
                };
                self.progress.send_modify(|it| it.replace(Some(session)));
                self.set_ready();
            }
            "RESUMED" => {
                tracing::info!("resumed the Discord session");
                self.set_ready();
            }
            // A session outlives restarts, so no `READY` would tell of a new name.
            "USER_UPDATE" => self.update_session(|session| match Bot::deserialize(event) {
                Ok(user) if user.id == session.bot.id => session.bot = user,
                _ => {}
            }),
            name => {
                let (discord, commands) = (self.discord, self.commands);
                let read = |it: Session| Received::read(discord, commands, name, event, it.bot);
                if let Some(message) = self.session().and_then(read) {
                    // The sequence number has not moved yet, so a resume would bring it back.
                    self.backlog
                        .try_send(message)
                        .map_err(|_| lost("the backlog is full"))?;
                    self.progress.send_modify(Progress::message_waits);
                }
            }
        }
        self.update_session(|session| session.sequence = session.sequence.max(sequence));
        Ok(())
    }

    fn set_ready(&mut self) {
        self.ready_since = Some(Instant::now());
        self.problems.set_connection(None);
    }

    fn closed(&mut self, code: u16) -> SendError {
        use SendErrorKind::{BadCredentials, Rejected};
        let closed = format!("Discord closed the gateway with code {code}");
        let (kind, reason) = match code {
            4004 => {
                // Asking for the address tries the token, at no cost to the allowance of sessions.
                self.update_session(|session| session.resume_url = None);
                (BadCredentials, "it refuses the bot's token")
            }
            4010 | 4011 => (Rejected, "the bot is in too many servers for one shard"),
            4012 => (Rejected, "it no longer serves this version of the API"),
            4013 => (Rejected, "it does not know the intents"),
            4014 => (
                Rejected,
                "turn on the Message Content intent in the developer portal, or `message_content` off",
            ),
            // Not authenticated, a wrong sequence number, and a session that has timed out.
            4003 | 4007 | 4009 => {
                self.forget_session();
                return lost(closed);
            }
            _ => return lost(closed),
        };
        SendError::new(kind, format!("{closed}: {reason}"))
    }
}
