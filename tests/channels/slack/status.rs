//! The thread status that stands for typing.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, BoxError, ChunkLayer, DeliverLayer, Inbound, lines::Lines, testing::Script,
};

use super::{
    bot::{Bot, workspace},
    refusal, slack,
};
use crate::support::{FakeHttp, Recorded, Reply};

fn mention() -> Value {
    json!({ "text": "<@UBOT> hi" })
}

fn slowly() -> Script {
    Script::new().pause(Duration::from_secs(5))
}

/// Each status that was set, after the first word of its method.
fn statuses(http: &FakeHttp) -> Vec<String> {
    let status = |request: &Recorded| {
        let api = request.uri.path()["/api/".len()..]
            .split('.')
            .next()
            .unwrap();
        format!("{api} {}", request.json()["status"].as_str().unwrap())
    };
    http.requests_to(".setStatus").iter().map(status).collect()
}

#[tokio::test(start_paused = true)]
async fn the_status_is_cleared_however_the_turn_ends() {
    for script in [
        slowly().text("Hi"),
        slowly().text("NO_REPLY"),
        slowly().fail("down"),
        slowly().hang(),
    ] {
        let mut bot = Bot::saying(script, workspace);
        bot.send(json!({ "text": "<@UBOT> hi", "ts": "1.0" }), 8)
            .await;
        bot.send(json!({ "text": "<@UBOT> /stop", "thread_ts": "1.0" }), 60)
            .await;
        assert_eq!(statuses(&bot.http), ["agents processing", "agents active"]);
        let cleared = bot.http.requests_to(".setStatus")[1].json();
        assert_eq!(
            cleared,
            json!({ "channel_id": "C1", "thread_ts": "1.0", "status": "active" })
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_status_is_cleared_when_the_call_is_dropped() {
    let http = FakeHttp::new(workspace);
    let slack = slack(http.clone());
    let never =
        service_fn(|_: Inbound| std::future::pending::<Result<tower_reply::Reply, BoxError>>());
    let bot = DeliverLayer::new(ChunkLayer::new(slack.format()).layer(slack.sink())).layer(never);
    let message = Inbound::new(Address::new("slack", "C1").with_thread("1.0"), "U1", "hi");
    timeout(Duration::from_secs(5), bot.oneshot(message))
        .await
        .unwrap_err();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(statuses(&http), ["agents processing", "agents active"]);
}

#[tokio::test(start_paused = true)]
async fn an_app_that_is_no_agent_falls_back_and_remembers() {
    let mut bot = Bot::saying(slowly().text("NO_REPLY"), |request| {
        match request.is("agents.sessions.setStatus") {
            true => refusal("not_agent_app"),
            false => workspace(request),
        }
    });
    bot.send(mention(), 20).await;
    bot.send(mention(), 20).await;
    let turn = ["assistant is typing…", "assistant is typing…", "assistant "];
    assert_eq!(
        statuses(&bot.http),
        [&["agents processing"][..], &turn, &turn].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn the_status_is_in_the_words_of_the_table() {
    let http = FakeHttp::new(|request| match request.is("agents.sessions.setStatus") {
        true => refusal("not_agent_app"),
        false => workspace(request),
    });
    let slack = slack(http.clone());
    let never =
        service_fn(|_: Inbound| std::future::pending::<Result<tower_reply::Reply, BoxError>>());
    let bot = DeliverLayer::new(ChunkLayer::new(slack.format()).layer(slack.sink()))
        .with_lines(Lines::new().with("slack_typing", "กำลังพิมพ์…"))
        .layer(never);
    let message = Inbound::new(Address::new("slack", "C1").with_thread("1.0"), "U1", "hi");
    _ = timeout(Duration::from_secs(1), bot.oneshot(message)).await;
    assert_eq!(statuses(&http)[1], "assistant กำลังพิมพ์…");
}

#[tokio::test(start_paused = true)]
async fn a_status_that_was_refused_is_neither_renewed_nor_cleared() {
    let mut bot = Bot::saying(slowly().text("Hi"), |request| {
        match request.is(".setStatus") {
            true => refusal("missing_scope"),
            false => workspace(request),
        }
    });
    bot.send(mention(), 20).await;
    assert_eq!(
        statuses(&bot.http),
        ["agents processing", "assistant is typing…"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_clearing_waits_for_a_request_on_its_way_and_outlasts_a_429() {
    let limited = Reply::bytes(429, "").with_header("retry-after", "7");
    let mut failures = [Reply::Hang, limited].into_iter();
    let mut bot = Bot::new(move |request| {
        let failure = request.is(".setStatus").then(|| failures.next());
        failure.flatten().unwrap_or_else(|| workspace(request))
    });
    bot.send(mention(), 60).await;
    assert_eq!(
        statuses(&bot.http),
        ["agents processing", "agents active", "agents active"]
    );
    let requests = bot.http.requests_to(".setStatus");
    let after = |request: &Recorded| (request.at - requests[0].at).as_secs();
    assert_eq!(Vec::from_iter(requests.iter().map(after)), [0, 30, 37]);
    assert_eq!(after(&bot.http.requests_to("chat.postMessage")[0]), 0);
}
