use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tower::Layer;
use tower_reply::{
    BoxError, DedupeLayer, Inbound, Outcome,
    channel::Channel,
    message::{Intent, MediaKind},
};

use super::{BOT_TOKEN, callback, slack, success, webhook::post};
use crate::support::{FakeHttp, Recorder, Reply, spec};

async fn received(reply_in_thread: bool, fields: Value) -> Vec<Inbound> {
    let (slack, bot) = (slack(FakeHttp::new(success)), Recorder::default());
    let slack = slack.with_reply_in_thread(reply_in_thread);
    let status = post(&slack.webhook(bot.intake()), callback(fields)).await;
    assert_eq!(status, 200);
    bot.take()
}

pub async fn inbound(fields: Value) -> Inbound {
    let [message] = (received(true, fields).await.try_into()).expect("exactly one message");
    message
}

#[tokio::test(start_paused = true)]
async fn a_message_has_its_id_sender_and_time() {
    let profile = json!({ "display_name": "", "real_name": "Ann" });
    let message = inbound(json!({ "user_profile": profile, "new_field": [] })).await;
    assert_eq!(message.id(), Some("1700000000.000200"));
    let sender = message.sender();
    assert_eq!((sender.id(), sender.name()), ("U1", Some("Ann")));
    assert!(message.is_group() && !message.mentions_bot() && !sender.is_bot());
    let sent = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    assert_eq!(message.sent_at(), Some(sent));
    assert!(inbound(json!({ "bot_id": "B2" })).await.sender().is_bot());
}

#[tokio::test(start_paused = true)]
async fn the_address_is_the_thread_to_answer_in() {
    let direct = json!({ "channel": "D1", "channel_type": "im" });
    for (in_thread, fields, address) in [
        (true, json!({}), "C1#1700000000.000200"),
        (true, json!({ "thread_ts": "1.000100" }), "C1#1.000100"),
        (true, direct, "D1"),
        (false, json!({}), "C1"),
        (false, json!({ "thread_ts": "1.000100" }), "C1#1.000100"),
    ] {
        let got = received(in_thread, fields).await[0].address().to_string();
        assert_eq!(got, format!("slack@UBOT:{address}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_mention_leads_a_command_and_a_reply_under_the_bots_post_is_a_mention() {
    for text in ["<@UBOT> /new", "<@UBOT|helper> /new"] {
        let message = inbound(json!({ "text": text })).await;
        assert!(message.mentions_bot() && message.with_owner(true).intent() == Intent::Reset);
    }
    let reply = inbound(json!({ "thread_ts": "1.000100", "parent_user_id": "UBOT" })).await;
    assert!(reply.mentions_bot());
}

#[tokio::test(start_paused = true)]
async fn the_two_events_of_one_mention_are_one_turn() {
    let (turns, taken) = std::sync::mpsc::channel();
    let bot = DedupeLayer::default().layer(tower::service_fn(move |message: Inbound| {
        turns.send(message.text().to_owned()).unwrap();
        async { Ok::<_, BoxError>(Outcome::Answered) }
    }));
    let webhook = slack(FakeHttp::new(success)).webhook(bot);
    for fields in [
        json!({ "text": "<@UBOT> one" }),
        json!({ "text": "<@UBOT> one", "type": "app_mention", "channel_type": null }),
        json!({ "text": "<@UBOT> two", "ts": "1700000000.000300" }),
    ] {
        assert_eq!(post(&webhook, callback(fields)).await, 200);
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    let turns: Vec<_> = taken.try_iter().collect();
    assert_eq!(turns, ["@helper one", "@helper two"]);
}

#[tokio::test(start_paused = true)]
async fn own_posts_edits_notices_and_odd_shapes_start_no_turn() {
    for fields in [
        json!({ "user": "UBOT" }),
        json!({ "user": null, "subtype": "bot_message", "bot_id": "B1" }),
        json!({ "subtype": "message_changed", "message": { "text": "new" } }),
        json!({ "type": "app_mention", "edited": { "ts": "2.0" } }),
        json!({ "subtype": "channel_join" }),
        json!({ "type": "reaction_added" }),
        json!({ "text": "" }),
        json!({ "ts": 5 }),
    ] {
        let messages = received(true, fields).await;
        assert!(messages.is_empty(), "{messages:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_one_turn_if_asked_for_and_an_unfurl_is_none() {
    let ts = "1700000000.000200";
    let change = |user, old, new, edited: Value| {
        let message = json!({ "user": user, "ts": ts, "text": new, "edited": edited });
        json!({
            "subtype": "message_changed", "ts": "9.0", "user": null, "text": null,
            "message": message, "previous_message": { "text": old },
        })
    };
    let at = |time| json!({ "ts": time });
    for (answers, expected) in [(false, &["a"][..]), (true, &["a", "b", "c"])] {
        let bot = Recorder::default();
        let slack = slack(FakeHttp::new(success)).with_answer_edits(answers);
        let intake = bot.intake();
        let forward = tower::service_fn(move |message: Inbound| {
            let intake = intake.clone();
            async move { intake.accept(message).await.map(|()| Outcome::Answered) }
        });
        let webhook = slack.webhook(DedupeLayer::default().layer(forward));
        for fields in [
            json!({ "text": "a" }),
            change("U1", "a", "a", Value::Null),
            change("U1", "a", "b", at("2.0")),
            json!({ "type": "app_mention", "text": "b", "edited": at("2.0") }),
            change("U1", "b", "c", at("3.0")),
            change("U1", "c", "c", at("4.0")),
            change("UBOT", "c", "own", at("5.0")),
        ] {
            assert_eq!(post(&webhook, callback(fields)).await, 200);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let turns = bot.take();
        assert_eq!(Vec::from_iter(turns.iter().map(Inbound::text)), expected);
        assert!(turns.iter().all(|turn| turn.address().thread() == Some(ts)));
    }
}

#[tokio::test(start_paused = true)]
async fn all_the_files_of_a_message_are_one_turn() {
    let file = |media_type| json!({ "url_private": "url", "mimetype": media_type });
    let unreadable = json!({ "mimetype": "image/png" });
    let files = [file("image/png"), file("video/mp4"), unreadable];
    let message = inbound(json!({ "subtype": "file_share", "text": "", "files": files })).await;
    let kinds: Vec<_> = (message.attachments().iter().map(|file| file.kind())).collect();
    assert_eq!(kinds, [MediaKind::Image, MediaKind::Video]);
    assert_eq!(message.text(), "[File, not shown to you]");
}

#[tokio::test(start_paused = true)]
async fn the_token_goes_only_to_slacks_files() {
    let http = FakeHttp::new(|_| Reply::bytes(200, "picture"));
    let downloader = slack(http.clone()).downloader();
    for url in [
        "https://files.slack.com.files.example/files-pri/a.png",
        "https://files.slack.com@files.example/files-pri/a.png",
        "http://files.slack.com/files-pri/a.png",
        "http://127.0.0.1:1/api/chat.postMessage?channel=C1&text=hi",
        "http://127.0.0.1:1/files-pri/../api/auth.revoke",
        "http://127.0.0.1:1/files-pri/%2e%2E/api/auth.revoke",
        "http://127.0.0.1:1/files-pri/..%2Fapi/auth.revoke",
        "http://127.0.0.1:1/files-pri/..\\api/auth.revoke",
        "http://127.0.0.1:1/files-pri/..;/api/auth.revoke",
    ] {
        downloader.fetch(url, 100).await.unwrap_err();
    }
    assert!(http.requests().is_empty());

    let url = "https://files.slack.com/files-pri/T1-F1/..a..png";
    assert_eq!(downloader.fetch(url, 7).await.unwrap(), "picture");
    let authorization = &http.requests()[0].headers["authorization"];
    assert_eq!(*authorization, format!("Bearer {BOT_TOKEN}"));
    downloader.fetch(url, 6).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn the_token_follows_a_redirect_only_between_slacks_two_file_hosts() {
    let file = "https://files.slack.com/files-pri/a.png";
    let origin = "https://files-origin.slack.com/files-pri/a.png";
    for (hops, tokens, arrives) in [
        (vec![origin], &[true, true][..], true),
        (
            vec!["http://127.0.0.1:1/api/x", origin],
            &[true, false, false],
            true,
        ),
        (
            vec!["https://files-origin.slack.com.files.example/a"],
            &[true],
            false,
        ),
    ] {
        let mut hops = hops.into_iter();
        let http = FakeHttp::new(move |_| match hops.next() {
            Some(next) => Reply::bytes(302, "").with_header("location", next),
            None => Reply::bytes(200, "picture"),
        });
        let fetched = slack(http.clone()).downloader().fetch(file, 100).await;
        assert_eq!(fetched.is_ok(), arrives);
        let requests = http.requests();
        let sent = requests
            .iter()
            .map(|it| it.headers.contains_key("authorization"));
        assert_eq!(Vec::from_iter(sent), tokens);
    }
}

#[tokio::test(start_paused = true)]
async fn missing_scopes_are_named_where_slack_lists_them() {
    let granted = "chat:write, app_mentions:read,im:history,channels:history,groups:history";
    let http = FakeHttp::new(move |it| success(it).with_header("x-oauth-scopes", granted));
    let [files, users] = slack(http)
        .setup_problems()
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert!(files.contains("`files:read`") && users.contains("`users:read`"));
    let unlisted = slack(FakeHttp::new(success)).setup_problems().await;
    assert!(unlisted.unwrap().is_empty());
}

#[test]
#[ignore = "needs TOWER_REPLY_SPECS"]
fn the_events_of_these_tests_fit_the_spec() {
    let schema = spec::load("slack-event-wrapper.schema.json");
    let schema = json!({ "properties": schema["properties"], "required": schema["required"] });
    spec::assert_fits(&json!({}), &schema, &callback(json!({})));
}

#[tokio::test(start_paused = true)]
async fn an_image_has_its_large_thumbnails_as_smaller_sizes() {
    let file = json!({
        "url_private": "full", "mimetype": "image/heic",
        "thumb_64": "tiny", "thumb_720": "medium", "thumb_1024": "large",
    });
    let message = inbound(json!({ "files": [file] })).await;
    assert_eq!(
        message.attachments()[0].smaller_sizes(),
        ["large", "medium"]
    );
}
