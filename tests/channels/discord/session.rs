//! Plays the gateway's side of a session.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};
use tower_reply::{
    channel::{Health, Intake, discord::Discord},
    message::SendError,
};

use super::{discord, success};
use crate::support::{FakeHttp, Peer, Sockets};

pub const INTERVAL: Duration = Duration::from_secs(40);

pub struct Listening {
    pub sockets: Sockets,
    pub health: Health,
    pub task: JoinHandle<SendError>,
}

impl Listening {
    pub fn start(intake: Intake) -> Self {
        Self::with(&FakeHttp::new(success), intake, |discord| discord)
    }

    pub fn with(http: &FakeHttp, intake: Intake, set_up: impl FnOnce(Discord) -> Discord) -> Self {
        let (client, sockets) = Sockets::over(http);
        let discord = set_up(discord(client));
        Self {
            sockets,
            health: discord.health(),
            task: tokio::spawn(discord.listen(intake)),
        }
    }

    /// The next connection, and the identify or resume that follows the hello.
    pub async fn greet(&mut self) -> (Peer, Value) {
        let mut peer = self.sockets.accept().await;
        let hello = json!({ "heartbeat_interval": INTERVAL.as_millis() });
        peer.send(json!({ "op": 10, "d": hello })).await;
        let introduction = peer.next().await.unwrap();
        (peer, introduction)
    }

    /// The next connection, with a new session at sequence number 1.
    pub async fn ready(&mut self) -> Peer {
        let (mut peer, introduction) = self.greet().await;
        assert_eq!(introduction["op"], 2);
        let ready = json!({
            "session_id": "s1", "resume_gateway_url": "ws://127.0.0.1:3",
            "user": { "id": "99", "username": "My Bot", "bot": true },
        });
        dispatch(&mut peer, 1, "READY", ready).await;
        peer
    }
}

/// Sends an event, and lets the client deal with it.
pub async fn dispatch(peer: &mut Peer, sequence: u64, name: &str, event: Value) {
    peer.send(json!({ "op": 0, "s": sequence, "t": name, "d": event }))
        .await;
    sleep(Duration::from_millis(1)).await;
}

/// Answers heartbeats for a time, and gives their number. The connection must last.
pub async fn keep_alive(peer: &mut Peer, time: Duration) -> usize {
    let mut beats = 0;
    let answer = async {
        loop {
            assert_eq!(peer.next().await.unwrap()["op"], 1);
            peer.send(json!({ "op": 11 })).await;
            beats += 1;
        }
    };
    let _: Result<(), _> = tokio::time::timeout(time, answer).await;
    beats
}
