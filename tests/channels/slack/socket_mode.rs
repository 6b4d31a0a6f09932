use std::{io::ErrorKind, time::Duration};

use serde_json::{Value, json};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tower_reply::{
    channel::{Health, Intake, slack::Slack},
    message::{SendError, SendErrorKind},
};

use super::{APP_TOKEN, BOT_TOKEN, TICKET, callback, refusal, slack, success};
use crate::support::{FakeHttp, Peer, Recorder, Reply, Sockets};

const SECOND: Duration = Duration::from_secs(1);

fn listen(http: &FakeHttp, intake: Intake) -> (Sockets, Health, JoinHandle<SendError>) {
    let (client, sockets) = Sockets::over(http);
    let slack = slack(client);
    (sockets, slack.health(), tokio::spawn(slack.listen(intake)))
}

async fn greet(sockets: &mut Sockets) -> Peer {
    let mut peer = sockets.accept().await;
    peer.send(json!({ "type": "hello" })).await;
    peer
}

fn envelope(id: &str, kind: &str, payload: Value) -> Value {
    json!({ "envelope_id": id, "type": kind, "payload": payload })
}

#[tokio::test(start_paused = true)]
async fn events_commands_and_unknown_kinds_are_acknowledged() {
    let (http, bot) = (FakeHttp::new(success), Recorder::default());
    let (mut sockets, health, _) = listen(&http, bot.intake());
    let mut peer = greet(&mut sockets).await;
    let command = json!({ "command": "/new", "channel_id": "C1", "user_id": "U1" });
    for (id, kind, payload) in [
        ("e1", "events_api", callback(json!({}))),
        ("e2", "slash_commands", command),
        ("e3", "interactive", json!({})),
    ] {
        peer.send(envelope(id, kind, payload)).await;
        assert_eq!(peer.next().await, Ok(json!({ "envelope_id": id })));
    }
    let messages = bot.take();
    let texts: Vec<_> = messages.iter().map(|message| message.text()).collect();
    assert_eq!((texts, health.problem()), (vec!["hi", "/new"], None));
    let opened = &http.requests_to("apps.connections.open")[0];
    assert_eq!(
        opened.headers["authorization"],
        format!("Bearer {APP_TOKEN}")
    );
    assert!(peer.url.ends_with(TICKET));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_not_taken_is_not_acknowledged() {
    let full = Recorder::default().intake().with_max_in_flight(0);
    let (mut sockets, ..) = listen(&FakeHttp::new(success), full);
    let mut peer = greet(&mut sockets).await;
    peer.send(envelope("e1", "events_api", callback(json!({}))))
        .await;
    peer.send(envelope("e2", "interactive", json!({}))).await;
    assert_eq!(peer.next().await, Ok(json!({ "envelope_id": "e2" })));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_socket_lasts_while_pings_are_answered_and_no_longer() {
    let (mut sockets, health, _) = listen(&FakeHttp::new(success), Recorder::default().intake());
    let mut peer = greet(&mut sockets).await;
    timeout(3_601 * SECOND, peer.next()).await.unwrap_err();
    assert_eq!(health.problem(), None);

    let silent_since = Instant::now();
    let _next = sockets.accept().await;
    assert!(silent_since.elapsed() <= 30 * SECOND);
    assert!(health.problem().unwrap().contains("ping"));
}

#[tokio::test(start_paused = true)]
async fn a_refresh_reconnects_at_once_and_repeated_hang_ups_back_off() {
    let http = FakeHttp::new(success);
    let (mut sockets, ..) = listen(&http, Recorder::default().intake());
    let mut peer = greet(&mut sockets).await;
    timeout(100 * SECOND, peer.next()).await.unwrap_err();
    let asked = Instant::now();
    peer.send(json!({ "type": "disconnect", "reason": "refresh_requested" }))
        .await;
    greet(&mut sockets).await.close(1001).await;
    assert_eq!(asked.elapsed(), Duration::ZERO);

    for _ in 0..5 {
        drop(greet(&mut sockets).await);
    }
    assert!((27..=35).contains(&asked.elapsed().as_secs()));
    assert_eq!(http.requests_to("apps.connections.open").len(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_failed_handshake_shows_without_its_ticket_and_recovers() {
    let mut fault = Some(Reply::Fail(ErrorKind::ConnectionReset));
    let http = FakeHttp::new(move |request| {
        (fault.take_if(|_| request.is("/link/"))).unwrap_or_else(|| success(request))
    });
    let (mut sockets, health, _) = listen(&http, Recorder::default().intake());
    sleep(SECOND / 2).await;
    let problem = health.problem().unwrap();
    assert!(problem.contains("WebSocket") && !problem.contains(TICKET));
    let _peer = greet(&mut sockets).await;
    sleep(SECOND).await;
    assert_eq!(health.problem(), None);
}

#[tokio::test(start_paused = true)]
async fn a_refused_or_missing_token_ends_it() {
    for method in ["auth.test", "apps.connections.open"] {
        let http = FakeHttp::new(move |request| match request.is(method) {
            true => refusal("invalid_auth"),
            false => success(request),
        });
        let (_sockets, health, task) = listen(&http, Recorder::default().intake());
        assert_eq!(task.await.unwrap().kind(), SendErrorKind::BadCredentials);
        assert!(health.problem().unwrap().contains(method));
    }
    let without = Slack::new(FakeHttp::new(success), BOT_TOKEN).unwrap();
    let error = without.listen(Recorder::default().intake()).await;
    assert!(error.to_string().contains("app token"));
}
