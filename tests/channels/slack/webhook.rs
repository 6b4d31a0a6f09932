use std::time::SystemTime;

use hmac::{Hmac, KeyInit, Mac};
use http::{Request, request::Builder};
use serde_json::json;
use tower_reply::{
    channel::{Webhook, slack::Slack},
    message::Intent,
};

use super::{BOT_TOKEN, SECRET, callback, refusal, slack, success};
use crate::support::{FakeHttp, Recorder, deliver};

pub fn signed(secret: &str, seconds_ahead: i64, body: &str) -> Builder {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds_ahead;
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    let signature = mac.chain_update(format!("v0:{time}:{body}")).finalize();
    let signature = format!("v0={}", hex::encode(signature.into_bytes()));
    Request::post("/")
        .header("x-slack-request-timestamp", time)
        .header("x-slack-signature", signature)
}

pub async fn post(webhook: &Webhook, body: impl ToString) -> u16 {
    let body = body.to_string();
    deliver(webhook, signed(SECRET, 0, &body), body).await.0
}

fn webhook() -> (Webhook, Recorder) {
    let (slack, bot) = (slack(FakeHttp::new(success)), Recorder::default());
    (slack.with_slash_command("/bot").webhook(bot.intake()), bot)
}

#[tokio::test(start_paused = true)]
async fn only_a_fresh_signature_of_the_very_bytes_passes() {
    let ((webhook, bot), body) = (webhook(), callback(json!({})).to_string());
    let mut postdated = signed(SECRET, -9, &body);
    let now = signed(SECRET, 0, &body).headers_ref().unwrap()["x-slack-request-timestamp"].clone();
    (postdated.headers_mut().unwrap()).insert("x-slack-request-timestamp", now);
    for head in [
        Request::post("/"),
        signed("another secret", 0, &body),
        signed(SECRET, 0, &format!("{body} ")),
        signed(SECRET, -310, &body),
        signed(SECRET, 310, &body),
        postdated,
    ] {
        assert_eq!(deliver(&webhook, head, body.clone()).await.0, 401);
    }
    assert!(bot.take().is_empty());
    for seconds_ahead in [-290, 290] {
        let head = signed(SECRET, seconds_ahead, &body);
        assert_eq!(deliver(&webhook, head, body.clone()).await.0, 200);
    }
    assert_eq!(bot.take().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn without_a_secret_nothing_passes() {
    let slack = Slack::new(FakeHttp::new(success), BOT_TOKEN).unwrap();
    let webhook = slack.webhook(Recorder::default().intake());
    assert_eq!(deliver(&webhook, signed("", 0, "{}"), "{}").await.0, 401);
    assert!(slack.with_signing_secret(" ").is_err());
}

#[tokio::test(start_paused = true)]
async fn the_challenge_is_echoed_only_when_signed() {
    let (webhook, body) = (
        webhook().0,
        r#"{"type":"url_verification","challenge":"c3"}"#,
    );
    let answer = deliver(&webhook, signed(SECRET, 0, body), body).await;
    assert_eq!(answer, (200, "c3".into()));
    assert_eq!(deliver(&webhook, Request::post("/"), body).await.0, 401);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_body_is_refused_and_an_unknown_kind_acknowledged() {
    let (webhook, bot) = webhook();
    for (body, status) in [
        ("{", 400),
        ("[]", 400),
        (r#"{"type":"url_verification"}"#, 400),
        (r#"{"type":"app_rate_limited"}"#, 200),
    ] {
        assert_eq!(post(&webhook, body).await, status, "{body}");
    }
    assert!(bot.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_not_taken_is_asked_for_again() {
    let mut outage = Some(refusal("service_unavailable"));
    let http = FakeHttp::new(move |request| outage.take().unwrap_or_else(|| success(request)));
    let (slack, bot) = (slack(http.clone()), Recorder::default());
    let (webhook, event) = (slack.webhook(bot.intake()), callback(json!({})));
    assert_eq!(post(&webhook, &event).await, 503);
    assert_eq!(post(&webhook, &event).await, 200);
    let full = slack.webhook(bot.intake().with_max_in_flight(0));
    assert_eq!(post(&full, &event).await, 503);
    assert_eq!((bot.take().len(), http.requests().len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn slash_commands_arrive_as_commands() {
    let (webhook, bot) = webhook();
    let send = async |body: String| {
        let form = "application/x-www-form-urlencoded";
        let head = signed(SECRET, 0, &body).header("content-type", form);
        assert_eq!(deliver(&webhook, head, body).await, (200, "".into()));
    };
    for (fields, text, intent) in [
        ("command=%2Fnew&text=", "/new", Intent::Reset),
        (
            "command=%2Fmodel&text=a%2Fb+c",
            "/model a/b c",
            Intent::Command,
        ),
        ("command=%2Fbot&text=status", "/status", Intent::Status),
        ("command=%2Fbot&text=+%2Fstop", "/stop", Intent::Stop),
        ("command=%2Fbot", "/help", Intent::Command),
    ] {
        send(format!("{fields}&channel_id=D1&user_id=U1&trigger_id=t.1")).await;
        let message = bot.take_one();
        assert_eq!((message.text(), message.intent()), (text, intent));
        assert_eq!(message.address().to_string(), "slack@UBOT:D1");
        assert_eq!(
            (message.event_id(), message.is_group()),
            (Some("t.1"), false)
        );
    }
    send("ssl_check=1".into()).await;
    assert!(bot.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unsigned_header_cannot_turn_a_signed_event_into_a_command() {
    let (webhook, bot) = webhook();
    let text = "&command=/new&channel_id=C1&user_id=UOWNER&";
    let body = callback(json!({ "text": text })).to_string();
    let form = "application/x-www-form-urlencoded";
    let head = signed(SECRET, 0, &body).header("content-type", form);
    assert_eq!(deliver(&webhook, head, body).await.0, 200);
    assert_eq!(bot.take_one().sender().id(), "U1");
}
