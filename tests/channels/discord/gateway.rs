use std::{future::pending, io::ErrorKind, time::Duration};

use serde_json::json;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep, timeout},
};
use tower_reply::{
    gateway::{Gateway, Loader},
    message::SendErrorKind,
};

use super::{
    TOKEN, gateway_with_sessions, message, refusal,
    session::{INTERVAL, Listening, dispatch, keep_alive},
    success,
};
use crate::outages::foreign_answers;
use crate::support::{FakeHttp, Recorder, Reply, Sockets};

const SECOND: Duration = Duration::from_secs(1);

fn start() -> Listening {
    Listening::start(Recorder::default().intake())
}

fn start_over(http: &FakeHttp) -> Listening {
    Listening::with(http, Recorder::default().intake(), |discord| discord)
}

#[tokio::test(start_paused = true)]
async fn it_identifies_at_the_named_url_and_asks_for_content_only_if_told_to() {
    let (peer, identify) = start().greet().await;
    assert_eq!(peer.url, "http://127.0.0.1:2/?v=10&encoding=json");
    assert_eq!(identify["d"]["token"], TOKEN);
    assert_eq!(identify["d"]["intents"], 1 + 512 + 4096);

    let (http, intake) = (FakeHttp::new(success), Recorder::default().intake());
    let mut bot = Listening::with(&http, intake, |discord| discord.with_message_content(true));
    assert_eq!(bot.greet().await.1["d"]["intents"], 1 + 512 + 4096 + 32_768);
    assert!(bot.health.problem().is_some(), "not ready yet");
}

#[tokio::test(start_paused = true)]
async fn heartbeats_keep_the_interval_and_carry_the_sequence_number() {
    let (mut bot, started) = (start(), Instant::now());
    let mut peer = bot.ready().await;
    keep_alive(&mut peer, SECOND).await;
    dispatch(&mut peer, 7, "AN_EVENT_OF_THE_FUTURE", json!([])).await;
    peer.send_text("not JSON".into()).await;

    let mut times = Vec::new();
    while times.len() < 3 {
        let beat = peer.next().await.unwrap();
        peer.send(json!({ "op": 11 })).await;
        times.extend((beat == json!({ "op": 1, "d": 7 })).then(|| started.elapsed()));
    }
    assert!(times[0] < INTERVAL + 3 * SECOND);
    assert_eq!((times[2] - times[1]).as_secs(), INTERVAL.as_secs());
    assert_eq!(bot.health.problem(), None);
}

#[tokio::test(start_paused = true)]
async fn a_requested_heartbeat_comes_at_once_but_a_flood_stays_under_the_frame_limit() {
    let mut peer = start().ready().await;
    peer.send(json!({ "op": 1 })).await;
    assert!(keep_alive(&mut peer, SECOND * 3 / 2).await >= 1);

    let mut beats = 0;
    for _ in 0..600 {
        peer.send(json!({ "op": 1 })).await;
        beats += keep_alive(&mut peer, SECOND / 10).await;
    }
    assert!((55..=65).contains(&beats), "{beats} in a minute");
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_heartbeat_leads_to_a_resume_and_the_replay_arrives() {
    let recorder = Recorder::default();
    let mut bot = Listening::start(recorder.intake());
    let mut peer = bot.ready().await;
    dispatch(&mut peer, 2, "TYPING_START", json!({})).await;
    assert_eq!(peer.next().await.unwrap()["op"], 1);
    assert_eq!(peer.next().await, Err(4000));

    let (mut peer, resume) = bot.greet().await;
    assert!(bot.health.problem().unwrap().contains("heartbeat"));
    assert_eq!(peer.url, "http://127.0.0.1:3/?v=10&encoding=json");
    let session = json!({ "token": TOKEN, "session_id": "s1", "seq": 2 });
    assert_eq!(resume, json!({ "op": 6, "d": session }));
    dispatch(&mut peer, 3, "MESSAGE_CREATE", message(json!({}))).await;
    dispatch(&mut peer, 4, "RESUMED", json!(null)).await;
    assert_eq!(recorder.take_one().text(), "hi");
    assert_eq!(bot.health.problem(), None);
}

#[tokio::test(start_paused = true)]
async fn each_ending_is_followed_by_a_resume_or_by_a_new_session() {
    let (resume, identify) = (6, 2);
    for (frame, next) in [
        (json!({ "op": 7 }), resume),
        (json!({ "op": 9, "d": true }), resume),
        (json!({ "op": 9, "d": false }), identify),
    ] {
        let mut bot = start();
        let mut peer = bot.ready().await;
        peer.send(frame.clone()).await;
        assert_eq!(bot.greet().await.1["op"], next, "{frame}");
    }
    for (code, next) in [
        (1001, resume),
        (4000, resume),
        (4008, resume),
        (4007, identify),
        (4009, identify),
    ] {
        let mut bot = start();
        bot.ready().await.close(code).await;
        assert_eq!(bot.greet().await.1["op"], next, "{code}");
    }
    let mut bot = start();
    drop(bot.ready().await);
    assert_eq!(bot.greet().await.1["op"], resume);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_before_the_first_session_ends_it() {
    for code in [4004, 4010, 4011, 4012, 4013, 4014] {
        let http = FakeHttp::new(success);
        let mut bot = start_over(&http);
        bot.greet().await.0.close(code).await;
        let error = bot.task.await.unwrap();
        assert_eq!(error.kind() == SendErrorKind::BadCredentials, code == 4004);
        assert!(bot.health.problem().unwrap().contains(&code.to_string()));
        assert_eq!(http.requests().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_ends_it_before_any_socket() {
    let http = FakeHttp::new(|_| refusal(401, 0, "401: Unauthorized"));
    let error = start_over(&http).task.await.unwrap();
    assert_eq!(error.kind(), SendErrorKind::BadCredentials);
    assert_eq!(http.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_day_of_voided_sessions_stays_under_the_identify_limit() {
    // Sessions of a minute are too steady for the back-off to hold them back.
    for lifetime in [Duration::ZERO, 61 * SECOND] {
        let (mut bot, started) = (start(), Instant::now());
        let mut times = Vec::new();
        while started.elapsed() < 86_400 * SECOND {
            let mut peer = bot.ready().await;
            times.push(Instant::now());
            keep_alive(&mut peer, lifetime).await;
            peer.close(4009).await;
        }
        assert!((700..=735).contains(&times.len()), "{}", times.len());
        assert!(times.windows(2).all(|two| two[1] - two[0] >= 5 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn a_nearly_spent_allowance_is_waited_out() {
    let mut spent = Some(gateway_with_sessions(3));
    let http = FakeHttp::new(move |request| spent.take().unwrap_or_else(|| success(request)));
    let (mut bot, started) = (start_over(&http), Instant::now());
    sleep(SECOND).await;
    assert!(bot.health.problem().unwrap().contains("allowance"));
    bot.ready().await;
    assert_eq!(started.elapsed().as_secs(), 3_600);
}

#[tokio::test(start_paused = true)]
async fn failures_to_connect_back_off_and_recover() {
    let mut faults = vec![
        Reply::Hang,
        Reply::bytes(200, "not an upgrade"),
        Reply::Fail(ErrorKind::ConnectionRefused),
        Reply::bytes(403, "<html>"),
    ];
    let http = FakeHttp::new(move |request| {
        let fault = (request.uri.path() == "/").then(|| faults.pop()).flatten();
        fault.unwrap_or_else(|| success(request))
    });
    let mut bot = start_over(&http);
    let _peer = bot.ready().await;
    assert_eq!(bot.health.problem(), None);

    let asked = http.requests_to("/gateway/bot");
    let gaps = asked.windows(2).map(|two| two[1].at - two[0].at);
    assert_eq!(asked.len(), 5);
    for (gap, expected) in gaps.zip([1.0, 2.0, 4.0, 20.0 + 8.0]) {
        assert!((gap.as_secs_f64() / expected - 1.0).abs() < 0.11, "{gap:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_whose_host_is_gone_is_resumed_at_the_general_address() {
    let http = FakeHttp::new(|request| match request.uri.port_u16() {
        Some(3) => Reply::Fail(ErrorKind::ConnectionRefused),
        _ => success(request),
    });
    let mut bot = start_over(&http);
    drop(bot.ready().await);
    let (peer, introduction) = bot.greet().await;
    assert!(peer.url.starts_with("http://127.0.0.1:2/"));
    assert_eq!(introduction["op"], 6);
}

#[tokio::test(start_paused = true)]
async fn a_gateway_that_never_says_hello_or_ready_is_given_up() {
    let mut bot = start();
    let mut mute = bot.sockets.accept().await;
    assert_eq!(timeout(21 * SECOND, mute.next()).await.unwrap(), Err(4000));

    let (mut stalling, _) = bot.greet().await;
    let started = Instant::now();
    while stalling.next().await.is_ok() {
        stalling.send(json!({ "op": 11 })).await;
    }
    assert_eq!(started.elapsed().as_secs(), 60);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_is_refused_later_is_tried_without_a_socket_until_it_works() {
    let mended = Instant::now() + 600 * SECOND;
    let mut is_first = true;
    let http = FakeHttp::new(move |request| {
        let is_tried = request.is("/gateway/bot") && !std::mem::take(&mut is_first);
        match is_tried && request.at < mended {
            true => refusal(401, 0, "401: Unauthorized"),
            false => success(request),
        }
    });
    let mut bot = start_over(&http);
    bot.ready().await.close(4004).await;
    assert_eq!(bot.greet().await.1["op"], 6);
    assert!(Instant::now() >= mended && mended.elapsed() <= 66 * SECOND);
    assert!(http.requests().len() < 25);
}

#[tokio::test(start_paused = true)]
async fn no_answer_of_a_proxy_ends_it() {
    for path in ["/api/v10/gateway/bot", "/"] {
        let mut pages = foreign_answers();
        let http = FakeHttp::new(move |request| {
            let page = (request.uri.path() == path).then(|| pages.pop()).flatten();
            page.map_or_else(|| success(request), |(_, page)| page)
        });
        let mut bot = start_over(&http);
        let _peer = bot.ready().await;
        assert_eq!(bot.health.problem(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_gateway_tries_a_refused_intent_soon_and_then_within_the_daily_allowance() {
    let config = format!(
        "store.url = 'memory'\nproviders.openai.base_url = 'http://127.0.0.1:1'\n\
         channels.discord = {{ bot_token = '{TOKEN}', base_url = 'http://127.0.0.1:1' }}"
    );
    let config = Loader::new().with_environment(|_| None).parse_toml(&config);
    let (client, mut sockets) = Sockets::over(&FakeHttp::new(success));
    let gateway = Gateway::builder(config.unwrap()).with_http(client);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let refuse = async {
        let (started, mut times) = (Instant::now(), Vec::new());
        while started.elapsed() < 86_400 * SECOND {
            let mut peer = sockets.accept().await;
            peer.send(json!({ "op": 10, "d": { "heartbeat_interval": 40_000 } }))
                .await;
            assert_eq!(peer.next().await.unwrap()["op"], 2);
            times.push(started.elapsed());
            peer.close(4014).await;
        }
        times
    };
    tokio::select! {
        ended = gateway.build().unwrap().serve(listener, pending()) => panic!("{ended:?}"),
        times = refuse => {
            assert!(times[3] < 60 * SECOND, "{times:?}");
            assert!((280..=300).contains(&times.len()), "{}", times.len());
        }
    }
}
