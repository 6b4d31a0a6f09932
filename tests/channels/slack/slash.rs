//! A slash command in a channel that the bot is not in.

use std::{io, time::Duration};

use tower::ServiceExt;
use tower_reply::{
    Delivery,
    channel::Webhook,
    message::{Action, OutboundBuilder, SendErrorKind, Text},
};

use super::{
    SECRET,
    bot::{Bot, workspace},
    refusal, slack,
    webhook::signed,
};
use crate::support::{FakeHttp, Recorded, Recorder, Reply, deliver};

const URL: &str = "https://hooks.slack.com/commands/T1/1/the-secret-key";

async fn command(webhook: &Webhook, url: &str) {
    let body =
        format!("command=%2Fhelp&channel_id=C1&user_id=U1&trigger_id=t.1&response_url={url}");
    let head = signed(SECRET, 0, &body).header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(deliver(webhook, head, body).await.0, 200);
    tokio::time::sleep(Duration::from_secs(20)).await;
}

fn refusing(code: &'static str, hook: Reply) -> impl Fn(&Recorded) -> Reply + Send {
    move |request| match request.uri.path() {
        "/api/chat.postMessage" if !code.is_empty() => refusal(code),
        path if path.starts_with("/commands/") => hook.clone(),
        _ => workspace(request),
    }
}

#[tokio::test(start_paused = true)]
async fn the_answer_goes_through_the_response_url_only_where_the_bot_is_no_member() {
    for (code, answers) in [
        ("not_in_channel", 1),
        ("channel_not_found", 1),
        ("", 0),
        ("is_archived", 0),
    ] {
        let bot = Bot::new(refusing(code, Reply::bytes(200, "ok")));
        command(&bot.webhook, URL).await;
        let requests = bot.http.requests_to("the-secret-key");
        assert_eq!(requests.len(), answers, "{code}");
        for request in requests {
            assert!(request.uri == URL && !request.headers.contains_key("authorization"));
            assert_eq!(request.json()["response_type"], "ephemeral");
            assert!(request.json()["text"].as_str().unwrap().contains("/status"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_url_on_another_host_is_not_called() {
    for url in [
        "https://hooks.slack.com.hooks.example/commands/key",
        "https://hooks.slack.com@hooks.example/commands/key",
        "http://hooks.slack.com/commands/key",
        "http://127.0.0.1:12/commands/key",
    ] {
        let bot = Bot::new(refusing("not_in_channel", Reply::bytes(200, "ok")));
        command(&bot.webhook, url).await;
        assert_eq!(bot.http.requests_to("chat.postMessage").len(), 1);
        assert!(bot.http.requests_to("key").is_empty(), "{url}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_url_serves_only_its_own_command_and_shows_in_no_error() {
    use SendErrorKind::{ChatGone, Connect, Server};
    for (hook, id, kind, calls) in [
        (Reply::bytes(200, "ok"), "t.2", ChatGone, 0),
        (Reply::bytes(404, "used_url"), "t.1", ChatGone, 1),
        (Reply::bytes(500, URL), "t.1/notice", Server, 1),
        (
            Reply::Fail(io::ErrorKind::ConnectionRefused),
            "t.1",
            Connect,
            1,
        ),
    ] {
        let http = FakeHttp::new(refusing("not_in_channel", hook));
        let slack = slack(http.clone());
        command(&slack.webhook(Recorder::default().intake()), URL).await;
        let delivery = Delivery::markdown(slack.address("C1").await.unwrap(), "").with_id(id);
        let piece = OutboundBuilder::new(&delivery).only(Action::Text(Text::new("hi")));
        let error = slack.sink().oneshot(piece).await.unwrap_err();
        assert_eq!(
            (error.kind(), http.requests_to("-key").len()),
            (kind, calls)
        );
        assert!(!format!("{error:?}").contains("secret-key"), "{error:?}");
    }
}
