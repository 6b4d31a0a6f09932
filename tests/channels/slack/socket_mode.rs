use std::{io::ErrorKind, time::Duration};

use serde_json::{Value, json};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tower_reply::{
    BoxError, Inbound,
    channel::{Channel, Health, Intake, slack::Slack},
    message::{SendError, SendErrorKind},
};

use super::{APP_TOKEN, BOT_TOKEN, TICKET, callback, refusal, slack, success};
use crate::outages::foreign_answers;
use crate::support::{FakeHttp, Peer, Recorder, Reply, Sockets};

const SECOND: Duration = Duration::from_secs(1);

pub fn listen(http: &FakeHttp, intake: Intake) -> (Sockets, Health, JoinHandle<SendError>) {
    let (client, sockets) = Sockets::over(http);
    let slack = slack(client);
    (sockets, slack.health(), tokio::spawn(slack.listen(intake)))
}

pub async fn greet(sockets: &mut Sockets) -> Peer {
    let mut peer = sockets.accept().await;
    peer.send(json!({ "type": "hello" })).await;
    peer
}

pub fn envelope(id: &str, kind: &str, payload: Value) -> Value {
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
async fn a_token_that_is_refused_from_the_start_or_missing_ends_it() {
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

#[tokio::test(start_paused = true)]
async fn messages_wait_for_the_store_in_order_and_are_acknowledged_once_it_has_them() {
    let back = Instant::now() + 100 * SECOND;
    let (stored, mut texts) = tokio::sync::mpsc::unbounded_channel();
    let bot = tower::service_fn(move |message: Inbound| {
        let result: Result<_, BoxError> = match Instant::now() < back {
            true => Err("the store is away".into()),
            false => stored.send(message.text().to_owned()).map_err(Into::into),
        };
        async { result }
    });
    let (mut sockets, health, _) =
        listen(&FakeHttp::new(success), Intake::new(bot).with_wait(true));
    let mut peer = greet(&mut sockets).await;
    // More than the backlog holds.
    let sent = Vec::from_iter((0..300).map(|number| number.to_string()));
    for text in &sent {
        let event = callback(json!({ "text": text }));
        peer.send(envelope(text, "events_api", event)).await;
    }
    timeout(99 * SECOND, peer.next()).await.unwrap_err();
    assert!(health.problem().unwrap().contains("the store is away"));
    for text in &sent {
        assert_eq!(peer.next().await, Ok(json!({ "envelope_id": text })));
        assert_eq!(texts.try_recv().as_ref(), Ok(text));
    }
    assert_eq!(health.problem(), None);
}

#[tokio::test(start_paused = true)]
async fn it_outlasts_a_proxy_and_a_token_that_is_refused_later() {
    let pages = foreign_answers().into_iter().map(|(_, page)| Some(page));
    let revoked = std::iter::repeat_n(Some(refusal("token_revoked")), 5);
    let mut answers = pages.chain([None]).chain(revoked);
    let http = FakeHttp::new(move |request| match request.is("apps.connections.open") {
        true => answers.next().flatten().unwrap_or_else(|| success(request)),
        false => success(request),
    });
    let (client, mut sockets) = Sockets::over(&http);
    let slack = slack(client);
    tokio::spawn(slack.listen(Recorder::default().intake()));
    greet(&mut sockets).await.close(1001).await;
    sleep(70 * SECOND).await;
    assert!(slack.health().problem().unwrap().contains("token_revoked"));
    // The bot's token is another one.
    assert_eq!(Channel::refused_credentials(&slack), None);

    let _peer = greet(&mut sockets).await;
    sleep(SECOND).await;
    assert_eq!(slack.health().problem(), None);
}
