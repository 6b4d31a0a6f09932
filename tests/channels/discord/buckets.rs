//! The `X-RateLimit-*` headers.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{
    Outbound, PerRequestRetryLayer, RateLimitLayer,
    channel::discord::Discord,
    message::{Action, SendError, SendErrorKind, Text},
};

use super::{discord, success};
use crate::support::{FakeHttp, Reply};

fn limited(reply: Reply, remaining: u32, reset_after: &str) -> Reply {
    (reply.with_header("x-ratelimit-bucket", "abc"))
        .with_header("x-ratelimit-remaining", &remaining.to_string())
        .with_header("x-ratelimit-reset-after", reset_after)
}

fn text(words: impl ToString) -> Action {
    Action::Text(Text::new(words.to_string()))
}

async fn send(discord: &Discord, channel: u32, action: Action) -> Result<(), SendError> {
    let piece = Outbound::new(discord.address(channel), action);
    discord.sink().oneshot(piece).await.map(drop)
}

fn millis(http: &FakeHttp, start: Instant) -> Vec<u128> {
    let requests = http.requests().into_iter();
    requests.map(|it| (it.at - start).as_millis()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_empty_bucket_holds_its_channel_in_order_and_no_other() {
    let mut remaining = [1, 0, 1, 1, 0, 1].into_iter();
    let http = FakeHttp::new(move |it| limited(success(it), remaining.next().unwrap(), "2.5"));
    let (discord, start) = (discord(http.clone()), Instant::now());
    let held = join_all((0..5).map(|number| send(&discord, 200, text(number))));
    let other = async {
        sleep(Duration::from_secs(1)).await;
        send(&discord, 201, text("other")).await.unwrap();
    };
    assert!(tokio::join!(held, other).0.iter().all(Result::is_ok));
    let sent = http.requests().into_iter();
    let sent: Vec<_> = sent.map(|it| it.json()["content"].take()).collect();
    assert_eq!(sent, ["0", "1", "other", "2", "3", "4"]);
    assert_eq!(millis(&http, start), [0, 0, 1_000, 2_500, 2_500, 5_000]);
}

#[tokio::test(start_paused = true)]
async fn routes_that_share_a_bucket_share_its_hold_and_typing_does_not_wait() {
    let mut remaining = [1, 0, 0].into_iter();
    let http = FakeHttp::new(move |it| limited(success(it), remaining.next().unwrap(), "2"));
    let (discord, start) = (discord(http.clone()), Instant::now());
    send(&discord, 200, Action::Typing).await.unwrap();
    send(&discord, 200, text("a")).await.unwrap();
    let held = send(&discord, 200, Action::Typing).await.unwrap_err();
    assert_eq!(held.retry_after(), Some(Duration::from_secs(2)));
    assert!(!held.is_bot_wide());
    assert_eq!(millis(&http, start), [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_long_hold_is_waited_out_by_the_layers_without_a_request_and_in_order() {
    let mut remaining = [0, 2, 1, 1].into_iter();
    let http = FakeHttp::new(move |it| limited(success(it), remaining.next().unwrap(), "40"));
    let (discord, start) = (discord(http.clone()), Instant::now());
    let sink = ServiceBuilder::new()
        .layer(PerRequestRetryLayer::discord())
        .layer(RateLimitLayer::per_chat())
        .service(discord.sink());
    let post = |number| Outbound::new(discord.address(200), text(number));
    let posts = join_all((0..4).map(|number| sink.clone().oneshot(post(number)))).await;
    assert!(posts.iter().all(Result::is_ok));
    let sent = http.requests().into_iter();
    let sent: Vec<_> = sent.map(|it| it.json()["content"].take()).collect();
    assert_eq!(sent, ["0", "1", "2", "3"]);
    assert!(millis(&http, start)[1] >= 40_000);
}

#[tokio::test(start_paused = true)]
async fn a_global_limit_holds_every_route() {
    let body =
        json!({ "message": "You are being rate limited.", "retry_after": 30, "global": true });
    let mut first = Some(Reply::json(429, body));
    let http = FakeHttp::new(move |it| first.take().unwrap_or_else(|| success(it)));
    let discord = discord(http.clone());
    send(&discord, 200, text("a")).await.unwrap_err();
    let held = discord.identify().await.unwrap_err();
    assert!(held.kind() == SendErrorKind::RateLimited && held.is_bot_wide());
    assert_eq!(http.requests().len(), 1);
    sleep(Duration::from_secs(30)).await;
    send(&discord, 201, text("b")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_no_number_holds_nothing_and_none_lasts_past_an_hour() {
    for (reset_after, wait) in [("-1", None), ("NaN", None), ("1e300", Some(3_600))] {
        let discord = discord(FakeHttp::new(move |it| {
            limited(success(it), 0, reset_after)
        }));
        send(&discord, 200, text("a")).await.unwrap();
        let held = send(&discord, 200, text("b")).await.err();
        let held = held.and_then(|error| error.retry_after());
        assert_eq!(held, wait.map(Duration::from_secs));
    }
}
